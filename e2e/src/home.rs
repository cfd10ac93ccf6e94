//! A throwaway `RIG_HOME`, with a folder beside it in which commands run.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Outcome, Run, api::Api, kubernetes};

/// Dropping it stops its daemon and removes its files.
pub struct Home {
    folder: TempDir,
    /// `RIG_HOME`. It does not exist until a command makes it.
    pub data: PathBuf,
    /// Further variables for every command.
    pub env: Vec<(&'static str, String)>,
}

impl Default for Home {
    fn default() -> Self {
        let folder = TempDir::with_prefix("rigs-").unwrap();
        Self { data: folder.path().join("home"), folder, env: Vec::new() }
    }
}

impl Home {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with_env(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.env.push((name, value.into()));
        self
    }

    /// Where commands run, and where [`Self::write`] puts files.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Any program, in this home's environment, in which `$RIGCTL` is the binary under test.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder()).env("RIGCTL", crate::rigctl());
        command.env("RIG_HOME", &self.data).env("RIG_CACHE", crate::cache());
        command.env_remove("RIG_TOKEN").env_remove("RIG_ALLOW_EMULATION").env_remove("CLICOLOR_FORCE");
        // Tests of the store use PortForwards as plain records, as the peer that they are compared with does. Their
        // RigImages name public registries.
        command.env("RIG_CONTROLLERS", "-network,-images");
        command.envs(self.env.iter().cloned());
        command
    }

    /// `rigctl` with these arguments, not yet started.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(crate::rigctl());
        command.args(arguments);
        command
    }

    /// Runs `rigctl`, with arguments that hold no spaces.
    pub fn rigctl(&self, arguments: &str) -> Outcome {
        self.command(&[]).args(arguments.split_whitespace()).run()
    }

    pub fn apply(&self, manifest: &str) -> Outcome {
        self.command(&["apply", "-f", "-"]).run_with_input(manifest)
    }

    /// A record such as `rig dev`.
    #[track_caller]
    pub fn get(&self, kind_and_name: &str) -> Value {
        self.rigctl(&format!("get {kind_and_name} -o json")).json()
    }

    pub fn daemon_pid(&self) -> u32 {
        self.rigctl("status -o json").json()["pid"].as_u64().unwrap() as u32
    }

    /// An HTTPS client of the daemon, which is started if need be.
    pub fn api(&self) -> Api {
        let url = self.rigctl("status -o json").json()["url"].take();
        let read = |name| fs::read_to_string(self.data.join(name)).unwrap();
        Api::new(url.as_str().unwrap(), &read("tls.crt"), read("admin.token").trim())
    }

    /// Stock kubectl, with the output of `rigctl kubeconfig`.
    pub fn kubectl(&self, arguments: &str) -> Command {
        let kubeconfig = self.folder().join("kubeconfig");
        if !kubeconfig.exists() {
            fs::write(&kubeconfig, self.rigctl("kubeconfig").ok()).unwrap();
        }
        kubernetes::kubectl(&kubeconfig, arguments)
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.command(&["stop"]).env_remove("RIG_TOKEN").run();
        if std::thread::panicking() {
            eprintln!("daemon.log:\n{}", fs::read_to_string(self.data.join("daemon.log")).unwrap_or_default());
        }
    }
}
