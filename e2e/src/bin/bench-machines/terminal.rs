//! Opening, exec, output, memory and copies.

use std::fs;
use std::time::Duration;

use rigs_e2e::bench::{Figure, Report, Samples, proportional_memory, timed};
use rigs_e2e::mcp::Mcp;
use rigs_e2e::{Home, Run};
use serde_json::json;

use crate::quicksand::Quicksand;
use crate::{open_and_exec, rigctl, store_version, warm_home};
use rigs_e2e::bare::{Kit, Start};

const OUTPUT_LENGTH: u64 = 8_000_000;
const PREPARE: &str = "yes 'A line of a build log, of about the usual length.' | head -c 8000000 > /tmp/output";
const OUTPUT: &str = "cat /tmp/output";
const OPENS: usize = 20;

pub fn run() {
    let mut peer = Quicksand::start();
    let peer_opens = Samples((0..3).map(|_| peer.open_and_exec()).collect());
    let peer_memory = peer.memory_of_each();
    peer.close_all_but(1);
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
    report.compare("Open and exec, from a spare (Quicksand)", &from_spare, &peer_opens, Some(400.0));

    let (from_template, bare) = without_spares(&home);
    report.compare("Open and exec, from the template (Quicksand)", &from_template, &peer_opens, Some(50.0));
    report.compare("The same (a bare QEMU restore)", &from_template, &bare, Some(0.67));

    let commits_of_execs = execs(&home, peer, &mut report);
    report.compare(
        "Memory for each idle terminal (Quicksand)",
        Figure::bytes(memory),
        Figure::bytes(peer_memory),
        Some(10.0),
    );

    copies(&home, &mut report);
    close_all(&home);
    crowds(&home, &mut report);
    report.print();
    println!(
        "
An open makes {commits:.1} commits to the store, each of which is one sync."
    );
    println!(
        "An exec makes one sync, of the audit log. All the execs together made {commits_of_execs} commits to the store.
"
    );
}

/// Each side takes its turn at a tenth of the runs, so that a slow spell of the machine falls on all.
fn in_turns<const N: usize>(runs: usize, mut sides: [&mut dyn FnMut() -> Duration; N]) -> [Samples; N] {
    let mut samples = std::array::from_fn(|_| Samples::default());
    for _ in 0..10 {
        for (side, samples) in sides.iter_mut().zip(&mut samples) {
            samples.0.extend((0..runs / 10).map(|_| side()));
        }
    }
    samples
}

/// Returns how many commits to the store they made.
fn execs(home: &Home, mut peer: Quicksand, report: &mut Report) -> u64 {
    home.open("dev", "--conversation bench");
    home.sh("dev", PREPARE).ok();
    peer.exec(PREPARE, 0);
    home.await_spare();
    let mut agent = Mcp::start(&mut home.command(&["mcp", "--conversation", "bench"]));
    let (api, before) = (home.api(), store_version(home));
    let over_http = |command: &str, length: u64| {
        let action = json!({"action": "exec", "command": command});
        timed(|| {
            let answer = api.post("/v1/workspaces/default/rigs/dev/actions", &action).expect(200);
            assert_eq!((&answer["exitCode"], answer["stdout"].as_str().unwrap().len() as u64), (&json!(0), length));
        })
    };
    let from_rigctl =
        |command: &str, length| timed(|| assert_eq!(rigctl(home, &format!("exec dev -- {command}")), length));

    let mut over_mcp = || timed(|| assert_eq!(agent.exec("true").unwrap(), "Exit code 0, no output"));
    let [theirs, http, mcp, cli] = in_turns(
        400,
        [&mut || peer.exec("true", 0), &mut || over_http("true", 0), &mut over_mcp, &mut || from_rigctl("true", 0)],
    );
    report.compare("Exec, on a held HTTPS connection (Quicksand)", &http, &theirs, Some(5.0));
    report.compare("Exec, through MCP (Quicksand)", &mcp, &theirs, Some(5.0));
    report.compare("Exec, from a new rigctl (Quicksand)", &cli, &theirs, Some(3.0));
    let commits = store_version(home) - before;

    let [theirs, cli, http] = in_turns(
        30,
        [&mut || peer.exec(OUTPUT, OUTPUT_LENGTH), &mut || from_rigctl(OUTPUT, OUTPUT_LENGTH), &mut || {
            over_http(OUTPUT, OUTPUT_LENGTH)
        }],
    );
    report.compare("8 MB of output, through rigctl (Quicksand)", &cli, &theirs, Some(8.0));
    report.compare("8 MB of output, as JSON over HTTPS (Quicksand)", &http, &theirs, None);

    let schemas = agent.request("tools/list", json!({}))["result"]["tools"].to_string().len();
    let size = |bytes: usize| Figure { amount: bytes as f64, shown: format!("{bytes} bytes") };
    report.compare("MCP schemas (Playwright MCP 0.0.88, as recorded)", size(schemas), size(21_857), Some(2.0));
    commits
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
