//! The harness's part for real guests.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Home, Outcome, Run, Running, eventually, is_alive};

impl Home {
    /// With consent to emulation, which is used only where no accelerator works.
    pub fn with_guests() -> Self {
        Self::new().with_env("RIG_ALLOW_EMULATION", "1").with_env("RIG_CONTROLLERS", "")
    }

    /// Opens a terminal. The flags may hold no spaces.
    #[track_caller]
    pub fn open(&self, name: &str, flags: &str) {
        assert_eq!(self.rigctl(&format!("open terminal --name {name} {flags}")).ok(), format!("{name}\n"));
    }

    pub fn sh(&self, rig: &str, script: &str) -> Outcome {
        self.command(&["exec", rig, "--", "sh", "-c", script]).run()
    }

    #[track_caller]
    pub fn status(&self, rig: &str) -> Value {
        self.get(&format!("rig {rig}"))["status"].take()
    }

    #[track_caller]
    pub fn hypervisor(&self, rig: &str) -> u32 {
        self.status(rig)["pid"].as_u64().expect("the rig has a process") as u32
    }

    #[track_caller]
    pub fn machine_folder(&self, rig: &str) -> PathBuf {
        self.data.join("machines").join(self.status(rig)["id"].as_str().unwrap())
    }

    /// Polls, and returns the status.
    #[track_caller]
    pub fn await_phase(&self, rig: &str, phase: &str) -> Value {
        eventually(&format!("{rig} is {phase}"), || Some(self.status(rig)).filter(|status| status["phase"] == phase))
    }

    #[track_caller]
    pub fn configure_host(&self, spec: Value) {
        self.command(&["patch", "righost", "local", "-p", &serde_json::json!({"spec": spec}).to_string()]).run().ok();
    }

    /// The keepers of this data directory, and their hypervisors.
    pub fn machine_processes(&self) -> Vec<u32> {
        let mark = [b"rigs-keeper\0", self.data.join("machines").as_os_str().as_bytes(), b"\0"].concat();
        let is_keeper = |pid: &u32| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line == mark);
        all_processes().into_iter().filter(is_keeper).flat_map(with_descendants).filter(|pid| is_alive(*pid)).collect()
    }

    /// The names in the folder of machines, scratch folders included.
    pub fn machine_folders(&self) -> Vec<String> {
        names_in(&self.data.join("machines"))
    }

    /// A spare runs once it has done its first command, and from then on uses next to no CPU.
    #[track_caller]
    pub fn await_spare(&self) {
        let mut last = None;
        eventually("a spare is at rest", || {
            let is_spare = |pid: &u32| {
                fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|it| it.to_string_lossy().contains("/scratch-"))
            };
            let keeper = self.machine_processes().into_iter().find(is_spare)?;
            let now = with_descendants(keeper).into_iter().map(cpu_time).sum::<std::time::Duration>();
            let (since, before) = *last.get_or_insert((std::time::Instant::now(), now));
            if since.elapsed().as_millis() < 100 {
                return None;
            }
            last = None;
            ((now - before.min(now)).as_millis() < 5).then_some(())
        });
    }

    /// Starts the daemon in a user and a mount namespace of its own, as an ordinary user, after running `as_root` there.
    pub fn serve_in_namespace(&self, as_root: &str) -> Running {
        let script = format!("{as_root} && exec unshare --map-user=1000 --map-group=1000 \"$RIGCTL\" serve");
        let daemon = self.program("unshare").args(["--map-root-user", "--mount", "sh", "-c", &script]).start();
        daemon.wait_for_output("listening");
        daemon
    }
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

fn all_processes() -> Vec<u32> {
    names_in(Path::new("/proc")).iter().filter_map(|name| name.parse().ok()).collect()
}

fn threads(pid: u32) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().map(|thread| thread.path())
}

pub fn with_descendants(pid: u32) -> Vec<u32> {
    let children: String = threads(pid).filter_map(|thread| fs::read_to_string(thread.join("children")).ok()).collect();
    let descendants = children.split_whitespace().flat_map(|child| with_descendants(child.parse().unwrap()));
    [pid].into_iter().chain(descendants).collect()
}

/// Of the threads that are still there, to the nanosecond.
pub fn cpu_time(pid: u32) -> std::time::Duration {
    let of_thread =
        |thread: PathBuf| fs::read_to_string(thread.join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok();
    std::time::Duration::from_nanos(threads(pid).filter_map(of_thread).sum())
}
