//! Running the peer, through e2e/peers/quicksand_peer.py.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use rigs_e2e::bench::{Samples, proportional_memory};
use rigs_e2e::machines::with_descendants;
use rigs_e2e::repository;
use serde_json::Value;

pub struct Quicksand {
    pub open: Samples,
    pub exec: Samples,
    pub output: Samples,
    /// For each idle sandbox, without the Python process that holds them.
    pub memory: u64,
}

pub fn measure(prepare: &str, output: &str, output_length: u64) -> Quicksand {
    let mut python = Command::new(repository().join("target/tools/quicksand/bin/python"));
    python.arg(repository().join("e2e/peers/quicksand_peer.py")).args([prepare, output, &output_length.to_string()]);
    let mut peer =
        python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("`make bench` installs Quicksand");
    let mut lines = BufReader::new(peer.stdout.take().unwrap()).lines().map(Result::unwrap);

    assert_eq!(lines.next().as_deref(), Some("idle"));
    let memory = proportional_memory(with_descendants(peer.id()).into_iter().skip(1));
    writeln!(peer.stdin.take().unwrap()).unwrap();
    let times: Value = serde_json::from_str(&lines.next().unwrap()).unwrap();
    assert!(peer.wait().unwrap().success());

    let samples = |name: &str| {
        Samples(
            times[name].as_array().unwrap().iter().map(|it| Duration::from_secs_f64(it.as_f64().unwrap())).collect(),
        )
    };
    let open = samples("open");
    Quicksand { memory: memory / open.0.len() as u64, open, exec: samples("exec"), output: samples("output") }
}
