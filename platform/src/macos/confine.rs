//! What a hypervisor is left with if a guest breaks into it: its open descriptors, and libraries to read.
//!
//! `sandbox-exec` enters the profile in `qemu.sb`, and then becomes QEMU.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail, ensure};
use rustix::process::{self, Pid};
use serde::{Deserialize, Serialize};

use crate::host;

/// What to give a confined QEMU as the path of its RAM file. It gets its standard input.
pub const RAM_PATH: &str = "/dev/fd/0";
/// What else QEMU needs to map a template that is open only for reading. Before 8.2 it cannot, and rigs boot cold.
pub const READ_ONLY_RAM: &str = ",readonly=on,rom=off";
/// Whether each `open` of a descriptor's path reads from the file's start. Here they all share one position.
pub const REOPENS_DESCRIPTORS: bool = false;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Confinement {
    Seatbelt,
}

impl fmt::Display for Confinement {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("seatbelt")
    }
}

impl Confinement {
    /// There is no "none".
    pub fn choose() -> Result<Self> {
        ensure!(!process::geteuid().is_root(), "QEMU never runs as root; run rigctl without sudo");
        match std::env::var("RIG_CONFINEMENT").ok().as_deref() {
            None | Some("seatbelt") => Ok(Self::Seatbelt),
            Some(other) => bail!("RIG_CONFINEMENT is {other:?}; on a Mac it can only be seatbelt"),
        }
    }

    /// What this QEMU does for its own confinement. Nothing else can tie its life to the keeper's.
    pub fn qemu_options(self, program: &Path) -> &'static str {
        let help = Command::new(program).arg("-help").output().map(|it| it.stdout).unwrap_or_default();
        if String::from_utf8_lossy(&help).contains("exit-with-parent") { "-run-with exit-with-parent=on" } else { "" }
    }

    /// Its child must [`enter`](Self::enter). No path has a link in it, since the sandbox matches real ones.
    pub fn command(self, program: &Path, readable: &[PathBuf]) -> Command {
        // Homebrew keeps each library in a keg of its own. Never the whole prefix: `etc` and `var` are the user's.
        let cellar = program.ancestors().find(|folder| folder.ends_with("Cellar")).map(Path::to_owned);
        let prefix = program.ancestors().nth(2).unwrap_or(program);
        let installed = ["lib", "share/qemu"].map(|part| prefix.join(part)).into_iter().chain(cellar);

        let (mut command, mut profile) = (Command::new("/usr/bin/sandbox-exec"), include_str!("qemu.sb").to_owned());
        // As parameters, paths need no quoting.
        let mut define = |name: &str, path: &Path| {
            command.arg("-D").arg(OsString::from_iter([name.as_ref(), "=".as_ref(), path.as_os_str()]));
        };
        define("PROGRAM", program);
        for (number, path) in installed.chain(readable.iter().cloned()).enumerate() {
            define(&format!("READABLE_{number}"), &path);
            profile += &format!("(allow file-read* file-map-executable (subpath (param \"READABLE_{number}\")))\n");
        }
        command.arg("-p").arg(profile).arg(program);
        command
    }

    /// Prepares this process, which is about to run the [`command`](Self::command).
    pub fn enter(self, _program: &Path, _accelerated: bool, parent: Pid) -> Result<()> {
        host::forbid_core_dumps()?;
        ensure!(process::getppid() == Some(parent), "the keeper is gone");
        Ok(())
    }
}
