//! Measures the record store beside kube-apiserver and etcd, with the same client, records and TLS, in one run.

use std::{
    process::{Command, Stdio},
    sync::Barrier,
    thread,
    time::Duration,
};

use rigs_e2e::{
    Home,
    api::{Api, JSON, collection, record, version_of},
    bench::{Figure, Report, Samples, proportional_memory, sync_time, timed},
    kubernetes::Cluster,
};
use serde_json::json;

const FEW: usize = 2000;
const MANY: usize = 20_000;
const WATCHERS: usize = 200;
const WATCHED_CREATES: usize = 500;
/// The two servers take turns at this many creates, so that a busy moment of the machine falls on both.
const TURN: usize = 250;

/// One of the two servers.
struct Side {
    api: Api,
    pids: Vec<u32>,
    forwards: String,
    created: usize,
}

impl Side {
    fn new(api: Api, pids: Vec<u32>) -> Self {
        Self { api, pids, forwards: collection("default", "portforwards"), created: 0 }
    }

    fn create(&mut self, count: usize) -> Samples {
        let bodies: Vec<_> = (self.created..self.created + count).map(forward).collect();
        self.created += count;
        Samples::of(count, |index| self.exchange("POST", &self.forwards, bodies[index].as_bytes()))
    }

    /// Reads the whole answer, and parses none of it.
    fn exchange(&self, method: &str, path: &str, body: &[u8]) {
        let response = self.api.send(method, path, JSON, body).unwrap();
        assert!(response.status().is_success(), "{method} {path}: {}", response.status());
        std::io::copy(&mut response.into_body().into_reader(), &mut std::io::sink()).unwrap();
    }

    fn list(&self, runs: usize) -> Samples {
        assert_eq!(self.api.get(&self.forwards).expect(200)["items"].as_array().unwrap().len(), self.created);
        Samples::of(runs, |_| self.exchange("GET", &self.forwards, &[]))
    }

    fn memory(&self) -> Figure {
        Figure::bytes(proportional_memory(self.pids.iter().copied()))
    }

    /// The creates' own times, the time until every watcher has every event, and the memory in use at that point.
    fn create_under_watch(&mut self) -> (Samples, Duration, Figure) {
        let (api, forwards) = (self.api.clone(), self.forwards.clone());
        let query = format!("resourceVersion={}", version_of(&api.get(&format!("{forwards}?limit=1")).expect(200)));
        let watches: Vec<_> = (0..WATCHERS).map(|_| api.watch(&forwards, &query)).collect();
        let start = &Barrier::new(WATCHERS + 1);
        thread::scope(|scope| {
            let follow = |mut events: rigs_e2e::api::Events| {
                scope.spawn(move || {
                    start.wait();
                    let lines = events.0.by_ref().take(WATCHED_CREATES).map(Result::unwrap);
                    assert_eq!(lines.filter(|line| line.starts_with(r#"{"type":"ADDED""#)).count(), WATCHED_CREATES);
                    events
                })
            };
            let watchers: Vec<_> = watches.into_iter().map(follow).collect();
            start.wait();
            let (mut creates, mut still_open) = (Samples::default(), Vec::new());
            let delivered = timed(|| {
                creates = self.create(WATCHED_CREATES);
                still_open.extend(watchers.into_iter().map(|watcher| watcher.join().unwrap()));
            });
            (creates, delivered, self.memory())
        })
    }
}

fn forward(index: usize) -> String {
    let mut forward = record("PortForward", &format!("web-{index:05}"), json!({"rig": "dev", "port": 3000}));
    forward["metadata"]["labels"] = json!({"app": "shop", "shard": (index % 10).to_string()});
    forward.to_string()
}

/// Fills both stores up to `count` records, and compares creating, listing and memory there.
fn compare_at(count: usize, sides: &mut [Side; 2], targets: [Option<f64>; 3], report: &mut Report) {
    let mut creates = [Samples::default(), Samples::default()];
    while sides[0].created < count {
        sides.iter_mut().zip(&mut creates).for_each(|(side, samples)| samples.0.extend(side.create(TURN).0));
    }
    let [ours, peer] = &*sides;
    let runs = if count > FEW { 7 } else { 30 };
    report.compare(&format!("Create a record, up to {count}"), &creates[0], &creates[1], targets[0]);
    report.compare(&format!("List {count} records"), &ours.list(runs), &peer.list(runs), targets[1]);
    report.compare(&format!("Memory with {count} records"), ours.memory(), peer.memory(), targets[2]);
}

fn run_times(mut command: Command, runs: usize) -> Samples {
    let mut run = |_| assert!(command.stdout(Stdio::null()).status().unwrap().success());
    // The first run fills kubectl's cache of discovery.
    run(0);
    Samples::of(runs, run)
}

fn main() {
    let (home, cluster) = (Home::new(), Cluster::start());
    let peer_pids = cluster.processes.iter().map(|process| process.pid()).collect();
    let mut sides = [Side::new(home.api(), vec![home.daemon_pid()]), Side::new(cluster.api.clone(), peer_pids)];
    let mut report = Report::beside("kube-apiserver, etcd, kubectl");

    compare_at(FEW, &mut sides, [Some(2.0), Some(10.0), Some(10.0)], &mut report);
    for (work, arguments) in [("one record", "get portforward web-00001"), ("2000 records", "get portforwards")] {
        let ours = run_times(home.command(&arguments.split(' ').collect::<Vec<_>>()), 30);
        report.compare(&format!("`get` of {work}"), &ours, &run_times(cluster.kubectl(arguments), 15), Some(5.0));
        report.compare("The same, kubectl on our daemon", &ours, &run_times(home.kubectl(arguments), 15), Some(5.0));
    }
    let [ours, peer] = sides.each_mut().map(Side::create_under_watch);
    report.compare(&format!("Create with {WATCHERS} watchers"), &ours.0, &peer.0, None);
    report.compare(&format!("{WATCHED_CREATES} creates, until all watchers have them"), ours.1, peer.1, None);
    report.compare(&format!("Memory with {WATCHERS} watchers"), ours.2, peer.2, None);
    compare_at(MANY, &mut sides, [None; 3], &mut report);
    report.note("Sync of one page on this disk; one for each create", &sync_time());
    report.print();
}
