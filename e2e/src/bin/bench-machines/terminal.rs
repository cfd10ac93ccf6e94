//! Opening, exec, output, memory and copies.

use std::fs;

use rigs_e2e::bench::{Figure, Report, Samples, proportional_memory, timed};
use rigs_e2e::{Home, Run};
use serde_json::json;

use crate::{open_and_exec, quicksand, rigctl, store_version, warm_home};
use rigs_e2e::bare::{Kit, Start};

const OUTPUT_LENGTH: u64 = 8_000_000;
const PREPARE: &str = "yes 'A line of a build log, of about the usual length.' | head -c 8000000 > /tmp/output";
const OUTPUT: &str = "cat /tmp/output";
const OPENS: usize = 20;

pub fn run() {
    let peer = quicksand::measure(PREPARE, OUTPUT, OUTPUT_LENGTH);
    let (home, mut report) = (warm_home(), Report::beside("Peer"));

    let (mut from_spare, before) = (Samples::default(), store_version(&home));
    for number in 0..OPENS {
        home.await_spare();
        from_spare.0.push(timed(|| open_and_exec(&home, &format!("idle-{number}"))));
    }
    let commits = (store_version(&home) - before) as f64 / OPENS as f64;
    home.await_spare();
    let memory = proportional_memory(home.machine_processes().into_iter().chain([home.daemon_pid()])) / OPENS as u64;
    close_all(&home);
    report.compare("Open and exec, from a spare (Quicksand)", &from_spare, &peer.open, Some(400.0));

    let (from_template, bare) = without_spares(&home);
    report.compare("Open and exec, from the template (Quicksand)", &from_template, &peer.open, Some(50.0));
    report.compare("The same (a bare QEMU restore)", &from_template, &bare, Some(0.67));

    home.open("dev", "");
    home.sh("dev", PREPARE).ok();
    home.await_spare();
    let (api, before) = (home.api(), store_version(&home));
    let over_http = |command: &str| {
        let answer = api
            .post("/v1/workspaces/default/rigs/dev/actions", &json!({"action": "exec", "command": command}))
            .expect(200);
        assert_eq!(answer["exitCode"], 0);
        answer["stdout"].as_str().unwrap().len() as u64
    };
    report.compare(
        "Exec, on a held HTTPS connection (Quicksand)",
        &Samples::of(200, |_| _ = over_http("true")),
        &peer.exec,
        Some(5.0),
    );
    report.compare(
        "Exec, from a new rigctl (Quicksand)",
        &Samples::of(200, |_| _ = rigctl(&home, "exec dev -- true")),
        &peer.exec,
        Some(3.0),
    );
    let commits_of_execs = store_version(&home) - before;
    let output = Samples::of(21, |_| assert_eq!(rigctl(&home, &format!("exec dev -- {OUTPUT}")), OUTPUT_LENGTH));
    report.compare("8 MB of output, through rigctl (Quicksand)", &output, &peer.output, Some(8.0));
    let output = Samples::of(21, |_| assert_eq!(over_http(OUTPUT), OUTPUT_LENGTH));
    report.compare("8 MB of output, as JSON over HTTPS (Quicksand)", &output, &peer.output, None);
    report.compare(
        "Memory for each idle terminal (Quicksand)",
        Figure::bytes(memory),
        Figure::bytes(peer.memory),
        Some(10.0),
    );

    copies(&home, &mut report);
    close_all(&home);
    crowds(&home, &mut report);
    report.print();
    println!(
        "\nAn open makes {commits:.1} commits to the store, and 400 execs made {commits_of_execs}. Each is one sync.\n"
    );
}

pub fn close_all(home: &Home) {
    let rigs = home.rigctl("get rigs -o json").json();
    home.command(&["close"]).args(rigs["items"].as_array().unwrap().iter().map(rigs_e2e::api::name_of)).run().ok();
}

/// Ours and the bare one take turns, so that a busy moment of the machine falls on both.
fn without_spares(home: &Home) -> (Samples, Samples) {
    home.configure_host(json!({"spares": 0}));
    let (kit, mut ours, mut bare) = (Kit::copy_from(home), Samples::default(), Samples::default());
    for number in 0..OPENS {
        let name = format!("restored-{number}");
        ours.0.push(timed(|| open_and_exec(home, &name)));
        home.rigctl(&format!("close {name}")).ok();
        kit.fresh_disk();
        let mut vm = None;
        bare.0.push(timed(|| vm.insert(kit.start(Start::Template)).exec_true()));
    }
    home.configure_host(json!({"spares": null}));
    (ours, bare)
}

fn copies(home: &Home, report: &mut Report) {
    let (mut bytes, mut dice) = (vec![0; 500_000_000], fastrand::Rng::with_seed(1));
    dice.fill(&mut bytes);
    home.write("large", &bytes);
    for number in 0..20_000 {
        home.write(&format!("small/{}/{number}.txt", number % 200), &bytes[..dice.usize(100..4000)]);
    }
    for (name, what) in [("large", "one 500 MB file"), ("small", "20,000 small files")] {
        report.note(&format!("cp of {what}, in"), timed(|| _ = rigctl(home, &format!("cp {name} dev:"))));
        report.note(&format!("cp of {what}, out"), timed(|| _ = rigctl(home, &format!("cp dev:{name} {name}.back"))));
        home.program("diff").args(["-r", name, &format!("{name}.back")]).run().ok();
    }
    fs::remove_file(home.folder().join("large.back")).unwrap();
    home.program("sync").run().ok();
}

fn crowds(home: &Home, report: &mut Report) {
    let mut runs = Samples::default();
    for _ in 0..OPENS {
        home.await_spare();
        runs.0.push(timed(|| _ = rigctl(home, "run -- true")));
    }
    report.note("rigctl run: open, exec and close, from a spare", &runs);
    home.await_spare();
    report.note(
        "Ten opens and execs in a row, in all",
        timed(|| (0..10).for_each(|number| open_and_exec(home, &format!("row-{number}")))),
    );
    close_all(home);
    home.await_spare();
    let time = timed(|| {
        std::thread::scope(|scope| {
            (0..OPENS).for_each(|number| _ = scope.spawn(move || open_and_exec(home, &format!("crowd-{number}"))))
        })
    });
    report.note("Twenty opens and execs at once, in all", time);
}
