//! `bench-fleet [HOSTS [RIGS]]`: what a large fleet costs a real kube-apiserver and etcd.
//!
//! The hosts are the real controllers, all in this process, each over a fake driver. The actions at the end go through
//! two real daemons that join the same cluster, to a real guest.

mod driver;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rigs_controllers::{Controllers, Enrolment, Fleet};
use rigs_crds::Peer;
use rigs_driver::Driver;
use rigs_e2e::api::{collection, record};
use rigs_e2e::bench::{Figure, Samples, proportional_memory};
use rigs_e2e::kubernetes::Cluster;
use rigs_e2e::machines::cpu_time;
use rigs_e2e::{Home, Run, eventually, eventually_within};
use serde_json::json;

use crate::driver::Fake;

const PATIENCE: Duration = Duration::from_mins(20);
const CLIENTS: usize = 8;
const ACTIONS: usize = 1000;
/// Longer than any loop rests.
const AT_REST: Duration = Duration::from_secs(30);

fn row(what: &str, result: impl std::fmt::Display) {
    println!("| {what} | {result} |");
}

/// The reads and the writes of our kinds since `before`. A watch is counted when it ends, so those are left out.
fn since(cluster: &Cluster, before: &BTreeMap<String, u64>) -> [u64; 2] {
    let now = cluster.requests();
    let count = |verb: &&str| now.get(*verb).unwrap_or(&0) - before.get(*verb).unwrap_or(&0);
    [&["GET", "LIST"][..], &["POST", "PUT", "PATCH", "DELETE"]].map(|verbs| verbs.iter().map(count).sum())
}

async fn fake_host(cluster: &Cluster, number: usize, home: &std::path::Path) -> (Arc<Fake>, Controllers) {
    let client =
        rigs_fleet::cluster::client(rigs_fleet::cluster::config(&cluster.kubeconfig()).await.unwrap()).unwrap();
    let name = format!("fake-{number}");
    let peer = Peer { address: String::new(), fingerprint: name.clone() };
    let enrolment = Enrolment { name, peer, allow_emulation: false, lease: Enrolment::USUAL_LEASE };
    let (fleet, driver) = (Fleet::join(client, enrolment).await.unwrap(), Arc::new(Fake::default()));
    (driver.clone(), Controllers::start_in(&fleet, driver, home))
}

fn main() {
    let mut sizes = std::env::args().skip(1).map(|text| text.parse().expect("usage: bench-fleet [HOSTS [RIGS]]"));
    let (hosts, rigs): (usize, usize) = (sizes.next().unwrap_or(100), sizes.next().unwrap_or(5000));
    rigs_platform::host::raise_descriptor_limit();
    let (cluster, runtime) = (Cluster::start(), tokio::runtime::Runtime::new().unwrap());
    let home = tempfile::tempdir().unwrap();
    let fakes: Vec<_> = (0..hosts).map(|number| runtime.block_on(fake_host(&cluster, number, home.path()))).collect();
    eventually("every host has said what it offers", || {
        let all = cluster.api.get("/apis/rigs.dev/v1alpha1/righosts").expect(200);
        all["items"].as_array()?.iter().all(|host| host["status"]["capacityBytes"].is_u64()).then_some(())
    });
    println!("| Fleet of {hosts} hosts with a FAKE driver, and {rigs} rigs | Result |\n|---|---|");
    open(&cluster, &fakes.iter().map(|(driver, _)| &**driver).collect::<Vec<_>>(), rigs);
    rest(&cluster);
    act(&cluster);
}

fn open(cluster: &Cluster, drivers: &[&Fake], rigs: usize) {
    let (path, server) = (collection("default", "rigs"), cluster.processes[0].pid());
    let (before, began, cpu) = (cluster.requests(), Instant::now(), [server, std::process::id()].map(cpu_time));
    let create = |number| {
        cluster.api.post(&path, &record("Rig", &format!("rig-{number}"), json!({"surface": "terminal"}))).expect(201);
    };
    std::thread::scope(|scope| {
        (0..CLIENTS).for_each(|first| _ = scope.spawn(move || (first..rigs).step_by(CLIENTS).for_each(create)))
    });
    let counts = || drivers.iter().map(|driver| driver.machines().len());
    eventually_within(PATIENCE, "every rig has a machine", || (counts().sum::<usize>() >= rigs).then_some(()));
    let mut lists = 0;
    eventually_within(PATIENCE, "every rig is ready", || {
        lists += 1;
        let others = cluster.api.get(&format!("{path}?fieldSelector=status.phase!%3Dready")).expect(200);
        others["items"].as_array()?.is_empty().then_some(())
    });
    let (took, [reads, writes]) = (began.elapsed(), since(cluster, &before));
    let distinct: BTreeSet<_> = drivers.iter().flat_map(|driver| driver.machines()).map(|machine| machine.id).collect();
    assert_eq!([distinct.len(), counts().sum()], [rigs; 2], "each rig has exactly one machine");

    let each = |count: u64| format!("{:.2}", count as f64 / rigs as f64);
    row("Placements a second, each from its creation to `ready`", format!("{:.0}", rigs as f64 / took.as_secs_f64()));
    row("API writes for each rig, with its creation and the hosts' own status", each(writes));
    row("API reads for each rig", each(reads - lists));
    row(
        "Rigs on the emptiest and the fullest host",
        format!("{} and {}", counts().min().unwrap(), counts().max().unwrap()),
    );
    for (name, pid, before) in
        [("kube-apiserver", server, cpu[0]), ("all hosts and the clients", std::process::id(), cpu[1])]
    {
        row(
            &format!("CPU time for each rig, {name}"),
            Figure::from(cpu_time(pid).saturating_sub(before) / rigs as u32).shown,
        );
    }
    row("Memory of kube-apiserver", Figure::bytes(proportional_memory([server])).shown);
}

fn rest(cluster: &Cluster) {
    // The hosts' last reports of their free memory are part of the opening.
    std::thread::sleep(Duration::from_secs(5));
    let (before, server) = (cluster.requests(), cluster.processes[0].pid());
    let cpu = cpu_time(server);
    std::thread::sleep(AT_REST);
    let share = cpu_time(server).saturating_sub(cpu).div_duration_f64(AT_REST);
    let [reads, writes] = since(cluster, &before);
    row(&format!("At rest for {AT_REST:?}: reads and writes of records"), format!("{reads} and {writes}"));
    row("At rest, with the Leases: kube-apiserver's share of a core", format!("{:.0}%", share * 100.0));
}

fn act(cluster: &Cluster) {
    let [owner, entry] = ["owner", "entry"].map(|name| {
        let home = Home::with_guests();
        let daemon = home.command(&["serve", "--host-name", name, "--kubeconfig"]).arg(cluster.kubeconfig()).start();
        daemon.wait_for_output("listening");
        (home, daemon)
    });
    let spec = json!({"surface": "terminal", "conversation": "bot", "hostSelector": {"rigs.dev/host": "owner"}});
    entry.0.command(&["apply", "--wait", "-f", "-"]).run_with_input(record("Rig", "real", spec).to_string()).ok();
    let token = entry.0.rigctl("token create bot --role agent").ok();
    for (place, (home, _)) in [("the rig's host", &owner), ("another host", &entry)] {
        let mut api = home.api();
        api.token = token.trim().to_owned();
        let exec = |_| {
            api.post("/v1/workspaces/default/rigs/real/actions", &json!({"action": "exec", "command": "true"}))
                .expect(200);
        };
        (0..10).for_each(exec);
        let before = cluster.requests();
        let (times, [reads, writes]) = (Samples::of(ACTIONS, exec), since(cluster, &before));
        let result = format!("{}; {reads} API reads and {writes} writes in all", Figure::from(&times).shown);
        row(&format!("An agent's `exec true` on a real guest, {ACTIONS} times, through {place}"), result);
    }
}
