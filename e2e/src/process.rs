//! Running commands to their end, and keeping others running in the background.

use std::{
    fs,
    io::Write,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::eventually;

#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Outcome {
    /// Asserts success, and returns standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{} failed:\n{}{}", self.command, self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).expect("the output is JSON")
    }

    /// Asserts this exit status, and returns standard error.
    #[track_caller]
    pub fn fails_with(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{} printed:\n{}{}", self.command, self.stdout, self.stderr);
        self.stderr
    }
}

pub trait Run {
    fn run(&mut self) -> Outcome;
    fn run_with_input(&mut self, input: impl AsRef<[u8]> + Sync) -> Outcome;
    fn start(&mut self) -> Running;
}

impl Run for Command {
    fn run(&mut self) -> Outcome {
        self.run_with_input("")
    }

    fn run_with_input(&mut self, input: impl AsRef<[u8]> + Sync) -> Outcome {
        let mut child = spawn(self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        let output = std::thread::scope(|scope| {
            if input.is_empty() {
                drop(stdin);
            } else {
                // The command may well end without reading it all.
                scope.spawn(move || drop(stdin.write_all(input)));
            }
            child.wait_with_output().unwrap()
        });
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        let command = format!("{:?}", self.get_args().collect::<Vec<_>>());
        Outcome { code: output.status.code(), stdout, stderr, command }
    }

    fn start(&mut self) -> Running {
        let log = NamedTempFile::new().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        Running { child: spawn(self.stdin(Stdio::null()).stdout(output()).stderr(output())), log }
    }
}

fn spawn(command: &mut Command) -> Child {
    command.spawn().unwrap_or_else(|cause| panic!("cannot run {:?}: {cause}", command.get_program()))
}

/// A command in the background, with both its outputs in one log. Dropping it kills it.
pub struct Running {
    child: Child,
    log: NamedTempFile,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn wait_for_output(&self, text: &str) {
        eventually(&format!("it printed {text:?}"), || self.output().contains(text).then_some(()));
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> Option<i32> {
        eventually("it ended", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
        if std::thread::panicking() {
            let output = self.output();
            let last: Vec<_> = output.lines().rev().take(20).collect();
            last.iter().rev().for_each(|line| eprintln!("[{}] {line}", self.pid()));
        }
    }
}

pub fn kill(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// A zombie is not alive.
pub fn is_alive(pid: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, state)| !state.starts_with(['Z', 'X']))
}
