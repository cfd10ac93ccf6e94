//! The peer, through e2e/peers/quicksand_peer.py, which does its own timing.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use rigs_e2e::bench::proportional_memory;
use rigs_e2e::machines::with_descendants;
use rigs_e2e::repository;
use serde_json::{Value, json};

pub struct Quicksand {
    python: Child,
    times: Lines<BufReader<ChildStdout>>,
    open: u64,
}

impl Quicksand {
    pub fn start() -> Self {
        let mut python = Command::new(repository().join("target/tools/quicksand/bin/python"));
        python.arg(repository().join("e2e/peers/quicksand_peer.py")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut python = python.spawn().expect("`make bench` installs Quicksand");
        Self { times: BufReader::new(python.stdout.take().unwrap()).lines(), python, open: 0 }
    }

    fn ask(&mut self, request: Value) -> Duration {
        self.python.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
        Duration::from_secs_f64(self.times.next().expect("the peer is alive").unwrap().parse().unwrap())
    }

    pub fn open_and_exec(&mut self) -> Duration {
        self.open += 1;
        self.ask(json!("open"))
    }

    pub fn exec(&mut self, command: &str, output_length: u64) -> Duration {
        self.ask(json!([command, output_length]))
    }

    /// Without the Python process that holds them.
    pub fn memory_of_each(&self) -> u64 {
        proportional_memory(with_descendants(self.python.id()).into_iter().skip(1)) / self.open
    }

    pub fn close_all_but(&mut self, kept: u64) {
        while self.open > kept {
            self.open -= 1;
            self.ask(json!("close"));
        }
    }
}

impl Drop for Quicksand {
    fn drop(&mut self) {
        self.close_all_but(0);
        drop(self.python.stdin.take());
        let _ = self.python.wait();
    }
}
