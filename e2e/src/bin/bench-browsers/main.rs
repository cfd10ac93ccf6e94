//! Measures browser rigs. Pass `open`, `actions` or `snapshots` for one part; `RIG_ENGINES=webkit` picks engines.

mod actions;
mod bare;
mod snapshots;

use rigs_e2e::Home;
use rigs_e2e::bench::Report;
use rigs_e2e::browser::{Browser, engines};
use rigs_e2e::opening::time_opening;
use serde_json::json;

/// The guest's own start page under another address. So no network is timed, and the bare protocol needs no gate.
const PAGE: &str = "http://127.0.0.3/";

fn main() {
    let wanted = |part: &str| std::env::args().nth(1).is_none_or(|only| only == part);
    if wanted("open") {
        let mut report = Report::beside("Cold boot");
        for engine in engines() {
            let work = format!("{engine}: open, navigate and screenshot");
            time_opening(&work, &format!("browser --engine {engine}"), first_look, &mut report);
        }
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
