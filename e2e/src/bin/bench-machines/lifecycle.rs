//! Restart, sleep, fork and adoption beside the bare QEMU steps, and what many rigs cost.

use std::fs;
use std::time::Duration;

use rigs_e2e::bench::{Figure, Report, Samples, proportional_memory, timed};
use rigs_e2e::machines::cpu_time;
use rigs_e2e::{Home, Signal, eventually, is_alive, kill};
use serde_json::json;

use crate::terminal::close_all;
use crate::{open_and_exec, rigctl, store_version, warm_home};
use rigs_e2e::bare::{Kit, Start};

const RUNS: usize = 9;
const WITHIN_TWICE: Option<f64> = Some(0.5);
const IDLE_TIME: Duration = Duration::from_secs(45);

pub fn run() {
    let (home, mut report) = (warm_home(), Report::beside("Bare QEMU"));
    home.configure_host(json!({"spares": 0}));
    steps(&home, &mut report);
    memory(&home, &mut report);
    home.configure_host(json!({"spares": null}));
    let idle = crowd(&home, &mut report);
    report.print();
    println!("\n{idle}\n");
}

fn steps(home: &Home, report: &mut Report) {
    let kit = Kit::copy_from(home);
    let mut rows: [(Samples, Samples); 5] = Default::default();
    for number in 0..RUNS {
        let [restart, unpark, hibernate, wake, fork] = &mut rows;
        let name = format!("rig-{number}");
        let run = |verb: &str| _ = rigctl(home, &format!("{verb} {name}"));
        let exec = || _ = rigctl(home, &format!("exec {name} -- true"));
        open_and_exec(home, &name);
        run("park");
        unpark.0.0.push(timed(|| (run("wake"), exec()).1));
        hibernate.0.0.push(timed(|| run("hibernate")));
        wake.0.0.push(timed(|| (run("wake"), exec()).1));
        fork.0.0.push(timed(|| {
            rigctl(home, &format!("fork {name} --name copy-{number}"));
            rigctl(home, &format!("exec copy-{number} -- true"));
        }));
        let pid = home.hypervisor(&name);
        restart.0.0.push(timed(|| {
            kill(pid, Signal::KILL);
            eventually("it has died", || (!is_alive(pid)).then_some(()));
            exec();
        }));
        close_all(home);

        kit.fresh_disk();
        let mut vm = kit.start(Start::Template);
        vm.exec_true();
        vm.command("stop", json!({}));
        unpark.1.0.push(timed(|| (vm.command("cont", json!({})), vm.exec_true()).1));
        let saving = timed(|| vm.hibernate());
        let mut vm = None;
        let loading = timed(|| vm.insert(kit.start(Start::Wake)).exec_true());
        hibernate.1.0.push(saving);
        wake.1.0.push(loading);
        fork.1.0.push(saving + loading);
        vm = None;
        kit.fresh_disk();
        restart.1.0.push(timed(|| vm.insert(kit.start(Start::Boot)).exec_true()));
    }
    let names = [
        "From the hypervisor's death to a finished exec (a cold boot)",
        "Wake from parked, and exec",
        "Hibernate",
        "Wake from hibernated, and exec",
        "Fork, and exec (a save and a load)",
    ];
    for (name, (ours, bare)) in names.into_iter().zip(&rows) {
        report.compare(name, ours, bare, WITHIN_TWICE);
    }
}

fn memory(home: &Home, report: &mut Report) {
    let of_machines = |count: u64| Figure::bytes(proportional_memory(home.machine_processes()) / count);
    open_and_exec(home, "dev");
    report.note("Memory of one terminal alone (Pss, with its template)", of_machines(1));
    home.rigctl("hibernate dev").ok();
    home.rigctl("wake dev").ok();
    home.sh("dev", "true").ok();
    report.note("The same after a wake", of_machines(1));
    let source =
        "seq 300 | sed 's/.*/int f&(int x) { return x * & + 1; }/' > a.c; echo 'int main() { return f1(-1); }' >> a.c";
    home.sh("dev", &format!("{source}; cc -O2 a.c && ./a.out")).ok();
    report.note("The same after building a C program", of_machines(1));

    home.rigctl("snapshot dev --name built").ok();
    for number in 0..20 {
        rigctl(home, &format!("fork dev --name fork-{number}"));
        rigctl(home, &format!("exec fork-{number} -- ./a.out"));
    }
    home.rigctl("close dev").ok();
    report.note("Each of 20 separate forks of it", of_machines(20));
    close_all(home);
    for number in 0..20 {
        rigctl(home, &format!("open terminal --from-snapshot built --name clone-{number}"));
        rigctl(home, &format!("exec clone-{number} -- ./a.out"));
    }
    report.note("Each of 20 rigs from one snapshot of it", of_machines(20));
    close_all(home);
}

fn crowd(home: &Home, report: &mut Report) -> String {
    let names: Vec<_> = (0..100).map(|number| format!("crowd-{number}")).collect();
    report.note(
        "Open 100 terminals in a row, with an exec in each",
        timed(|| names.iter().for_each(|name| open_and_exec(home, name))),
    );
    assert!(names.iter().all(|name| home.status(name)["phase"] == "ready"), "the default budget holds 100 terminals");
    let everything = || home.machine_processes().into_iter().chain([home.daemon_pid()]);
    report.note("Their memory in all (Pss)", Figure::bytes(proportional_memory(everything())));

    let (kept, closed) = names.split_at(50);
    closed.iter().for_each(|name| _ = rigctl(home, &format!("close {name}")));
    let daemon = home.daemon_pid();
    kill(daemon, Signal::KILL);
    eventually("the daemon has died", || (!is_alive(daemon)).then_some(()));
    let adoption = timed(|| kept.iter().for_each(|name| _ = rigctl(home, &format!("exec {name} -- true"))));
    report.note("Start a daemon, adopt 50 rigs and exec in each", adoption);

    kept.iter().for_each(|name| _ = rigctl(home, &format!("park {name}")));
    let (daemon, version) = (home.daemon_pid(), store_version(home));
    let written = || {
        let io = fs::read_to_string(format!("/proc/{daemon}/io")).unwrap();
        io.lines().find_map(|line| line.strip_prefix("write_bytes: ")?.parse::<u64>().ok()).unwrap()
    };
    let machines = home.machine_processes();
    let read = || (cpu_time(daemon), machines.iter().copied().map(cpu_time).sum::<Duration>(), written());
    let before = read();
    std::thread::sleep(IDLE_TIME);
    let after = read();
    let share = |before: Duration, after: Duration| {
        100.0 * after.saturating_sub(before).as_secs_f64() / IDLE_TIME.as_secs_f64()
    };
    let (own, others, bytes) = (share(before.0, after.0), share(before.1, after.1), after.2 - before.2);
    let commits = store_version(home) - version;
    let result = if own < 1.0 && commits == 0 && bytes == 0 { "met" } else { "MISSED" };
    format!(
        "With 50 parked rigs, over {IDLE_TIME:?}, the daemon used {own:.2}% of a core, made {commits} commits and wrote \
         {bytes} bytes (under 1%, and none: {result}). Keepers and hypervisors used {others:.2}%."
    )
}
