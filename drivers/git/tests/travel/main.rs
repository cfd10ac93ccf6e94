//! Both ends of a worktree with real git, the guest's end running in a folder of this host.

mod coming_home;
mod copying_in;
mod syncing;

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use rigs_git::{Arrival, Project, Work};
use rigs_worktree::guest;
use tempfile::TempDir;

const ID: &str = "0123456789ab";
const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nTOPSECRETaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\n-----END OPENSSH PRIVATE KEY-----";

struct World {
    folder: TempDir,
    work: Work,
}

impl World {
    /// The script starts in an empty folder.
    fn of_folder(script: &str) -> Self {
        let folder = TempDir::new().unwrap();
        ["host", "rig", "data"].iter().for_each(|name| fs::create_dir(folder.path().join(name)).unwrap());
        let world = Self { work: Work(folder.path().join("data/work")), folder };
        world.host(script);
        world
    }

    /// The script starts in a repository with `a`, `b` and `dir/c` committed on `main`.
    fn new(script: &str) -> Self {
        Self::of_folder(&format!(
            "git init -q; mkdir dir; for f in a b dir/c; do echo $f >$f; done; save first; {script}"
        ))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    #[track_caller]
    fn sh(&self, side: &str, script: &str) -> String {
        let config =
            "[user]\nname=Ann\nemail=ann@example.com\n[init]\ndefaultBranch=main\n[protocol \"file\"]\nallow=always\n";
        fs::write(self.path("gitconfig"), config).unwrap();
        let script = format!("save() {{ git add -A; git commit -qm \"$1\"; }}; {script}");
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", &script])
            .current_dir(self.path(side))
            .env("GIT_CONFIG_GLOBAL", self.path("gitconfig"))
            .env("KEY", KEY);
        let output = shell.output().unwrap();
        assert!(
            output.status.success(),
            "{script}\n{}",
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        );
        String::from_utf8_lossy(output.stdout.trim_ascii_end()).into_owned()
    }

    #[track_caller]
    fn host(&self, script: &str) -> String {
        self.sh("host", script)
    }

    #[track_caller]
    fn rig(&self, script: &str) -> String {
        self.sh("rig", script)
    }

    #[track_caller]
    fn assert_same(&self, script: &str) {
        assert_eq!(self.rig(script), self.host(script), "{script}");
    }

    fn talk<T>(
        &self,
        guest: fn(&std::path::Path, &UnixStream) -> Result<()>,
        host: impl FnOnce(UnixStream) -> Result<T>,
    ) -> Result<T> {
        let ((ours, theirs), rig) = (UnixStream::pair()?, self.path("rig"));
        let guest = std::thread::spawn(move || guest(&rig, &theirs));
        let outcome = host(ours);
        guest.join().unwrap().inspect_err(|error| eprintln!("guest: {error:#}")).ok();
        outcome
    }

    #[track_caller]
    fn deliver(&self, new: Option<Project>) -> String {
        let private = [self.path("data"), self.path("host/rigs-home")];
        self.talk(|rig, line| guest::receive(rig, line, line), |line| self.work.deliver(new, &private, line))
            .unwrap()
            .to_string()
    }

    #[track_caller]
    fn copy_in_from(&self, folder: &str) -> String {
        self.deliver(Some(Project::of(&self.path(folder), &self.path("data"), None).unwrap()))
    }

    #[track_caller]
    fn copy_in(&self) -> String {
        self.copy_in_from("host")
    }

    #[track_caller]
    fn sync(&self) -> String {
        self.deliver(None)
    }

    fn fetch(&self) -> Result<Vec<Arrival>> {
        self.talk(|rig, line| guest::collect(rig, line, line), |line| self.work.fetch(ID, line))
    }

    /// In any file of the rig's, or any object of its repository.
    #[track_caller]
    fn assert_no_secret_arrived(&self) {
        assert_eq!(
            self.rig(
                "grep -rl TOPSECRET . || true; git cat-file --batch-all-objects --batch | grep -a TOPSECRET || true"
            ),
            ""
        );
    }
}

#[track_caller]
fn assert_mentions(text: &str, pieces: &[&str]) {
    pieces.iter().for_each(|piece| assert!(text.contains(piece), "{piece:?} is not in: {text}"));
}

const STATE: &str = "git status --porcelain; git rev-parse -q --verify HEAD || true; git branch --show-current; git for-each-ref --format='%(refname) %(objectname) %(symref)' refs/heads refs/tags refs/remotes";
const FILES: &str =
    "find . -name .git -prune -o -type f -printf '%p %m ' -exec cksum {} ';' -o -type l -printf '%p %l\n' | sort";
