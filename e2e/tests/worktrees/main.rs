//! Worktrees, their rescue and the credential broker, on real guests. `drivers/git/tests` has the states of a
//! repository that need none.

mod broker;
mod forge;
mod github;
mod rescue;
mod travel;

use std::fs;
use std::ops::Deref;

use rigs_e2e::mcp::Mcp;
use rigs_e2e::{Home, Outcome, Run};
use serde_json::Value;

/// A home with the repository `app` beside it, and a git configuration of its own.
struct Desk(Home);

impl Deref for Desk {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.0
    }
}

impl Desk {
    fn new() -> Self {
        let home = Home::with_guests();
        let config =
            home.write("gitconfig", "[user]\nname = Ann Lee\nemail = ann@example.com\n[init]\ndefaultBranch = main\n");
        home.write("app/Makefile", "test:\n\t@cat file\n");
        let desk = Self(home.with_env("GIT_CONFIG_GLOBAL", config.display().to_string()));
        desk.host("git init -q; echo one >file; git add -A; git commit -qm first");
        desk
    }

    /// Runs a script in `app`.
    #[track_caller]
    fn host(&self, script: &str) -> String {
        self.program("sh").args(["-ec", script]).current_dir(self.folder().join("app")).run().ok().trim_end().to_owned()
    }

    #[track_caller]
    fn rig(&self, rig: &str, script: &str) -> String {
        self.sh(rig, &format!("set -e; {script}")).ok().trim_end().to_owned()
    }

    /// With `app` as its worktree. Returns its id.
    #[track_caller]
    fn open_app(&self, name: &str, flags: &str) -> String {
        self.open(name, &format!("--worktree app {flags}"));
        self.status(name)["id"].as_str().unwrap().to_owned()
    }

    /// Started in `app`, in the conversation `talk`.
    fn agent(&self) -> Mcp {
        Mcp::start(self.command(&["mcp", "--conversation", "talk"]).current_dir(self.folder().join("app")))
    }

    /// Runs `rigctl` as a member of the workspace, who is made at first use.
    fn member(&self, name: &str, arguments: &[&str]) -> Outcome {
        let file = self.folder().join(format!("{name}.token"));
        if !file.exists() {
            fs::write(&file, self.rigctl(&format!("token create {name} --role member")).ok()).unwrap();
        }
        self.command(arguments).env("RIG_TOKEN", fs::read_to_string(file).unwrap()).run()
    }

    fn allow_root(&self, folder: &str) {
        let spec = serde_json::json!({"worktreeRoots": [self.folder().join(folder)]});
        self.apply(&rigs_e2e::api::record("RigPolicy", "roots", spec).to_string()).ok();
    }

    /// The broker's rows, as `ACTION:OUTCOME`.
    fn operations(&self, rig: &str) -> Vec<String> {
        let rows = self.rigctl(&format!("audit {rig} -o json")).ok();
        let rows = rows.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let named = rows.map(|row| format!("{}:{}", row["action"].as_str().unwrap(), row["outcome"].as_str().unwrap()));
        named.filter(|row| row.starts_with("git_") || row.starts_with("lfs_")).collect()
    }

    /// Searches all that the rig has written to its memory and its disk. It is left hibernated.
    #[track_caller]
    fn assert_holds_none_of(&self, rig: &str, secrets: &[&str]) {
        self.rig(rig, "echo canary-$((6 * 7))-sings >~/canary; sync");
        self.rigctl(&format!("hibernate {rig}")).ok();
        let holding = |texts: &[&str]| {
            let mut grep = self.program("grep");
            grep.current_dir(self.machine_folder(rig))
                .args(["-laF", "-e", &texts.join("\n"), "state", "disk.1"])
                .run()
                .stdout
        };
        assert_eq!((holding(&["canary-42-sings"]), holding(secrets)), ("state\ndisk.1\n".to_owned(), String::new()));
    }
}
