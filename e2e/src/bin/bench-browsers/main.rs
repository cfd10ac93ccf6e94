//! Measures browser rigs. Pass `open`, `actions` or `snapshots` for one part; `RIG_ENGINES=webkit` picks engines.

mod actions;
mod bare;
mod snapshots;

use std::fs;

use rigs_e2e::bench::{Report, Samples, timed};
use rigs_e2e::browser::{Browser, PATIENCE, engines};
use rigs_e2e::machines::cpu_time;
use rigs_e2e::{Home, Signal, eventually_within, kill};
use serde_json::json;

/// The guest's own start page under another address. So no network is timed, and the bare protocol needs no gate.
const PAGE: &str = "http://127.0.0.3/";
const OPENS: usize = 3;

fn main() {
    let wanted = |part: &str| std::env::args().nth(1).is_none_or(|only| only == part);
    if wanted("open") {
        let mut report = Report::beside("Cold boot");
        engines().into_iter().for_each(|engine| open(engine, &mut report));
        report.print();
    }
    if wanted("actions") {
        actions::run();
    }
    if wanted("snapshots") {
        snapshots::run();
    }
}

/// With the rig `browser` open, and no spare.
fn home_with(engine: &str) -> Home {
    let home = Home::with_guests();
    home.configure_host(json!({"spares": 0}));
    home.rigctl(&format!("open browser --engine {engine} --name browser --conversation bench")).ok();
    home
}

fn first_look(home: &Home, rig: &str) {
    let browser = Browser::new(home, rig);
    browser.go(PAGE);
    browser.act("screenshot", json!({}));
}

/// Until the machines together use less than a fifth of a core.
fn await_rest(home: &Home) {
    let used = || home.machine_processes().into_iter().map(cpu_time).sum::<std::time::Duration>();
    let mut last = (std::time::Instant::now(), used());
    eventually_within(PATIENCE, "the machines are at rest", || {
        let (since, before) = Some(last).filter(|(since, _)| since.elapsed().as_secs() >= 2)?;
        last = (std::time::Instant::now(), used());
        (last.1.saturating_sub(before) < since.elapsed() / 5).then_some(())
    });
}

fn open(engine: &str, report: &mut Report) {
    let home = home_with(engine);
    home.rigctl("close browser").ok();
    let [mut cold, mut restored, mut spare] = <[Samples; 3]>::default();
    let open_and_look = |name: &str| {
        home.rigctl(&format!("open browser --engine {engine} --name {name}")).ok();
        first_look(&home, name);
    };
    for _ in 0..OPENS {
        restored.0.push(timed(|| open_and_look("restored")));
        // A rig whose hypervisor dies boots cold, on the disk that it has.
        let (pid, template) = (home.hypervisor("restored"), home.machine_folder("restored").join("memory"));
        cold.0.push(timed(|| {
            kill(pid, Signal::KILL);
            eventually_within(PATIENCE, "it boots", || fs::metadata(&template).err());
            first_look(&home, "restored");
        }));
        home.rigctl("close restored").ok();

        home.configure_host(json!({"spares": 1}));
        await_rest(&home);
        spare.0.push(timed(|| open_and_look("spare")));
        home.configure_host(json!({"spares": 0}));
        home.rigctl("close spare").ok();
        eventually_within(PATIENCE, "no machine runs", || home.machine_processes().is_empty().then_some(()));
    }
    report.compare(
        &format!("{engine}: open, navigate and screenshot, from the template"),
        &restored,
        &cold,
        Some(20.0),
    );
    report.compare(&format!("{engine}: the same from a warm spare"), &spare, &cold, Some(20.0));
}
