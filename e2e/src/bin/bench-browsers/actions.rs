//! Four actions through the daemon, beside the least that the engine's protocol needs for them, on the same guest.

use rigs_e2e::bench::{Report, Samples, timed};
use rigs_e2e::browser::{Browser, engines};
use rigs_e2e::opening::await_rest;
use serde_json::json;

use crate::bare::Bare;
use crate::{PAGE, home_with};

const WORK: [&str; 4] = ["navigate", "click", "extract", "screenshot"];
const TURNS: usize = 2;
/// In each turn. The first is not counted.
const ROUNDS: usize = 5;

fn take_turn(samples: &mut [Samples; 4], mut work: impl FnMut(&str)) {
    for round in 0..ROUNDS {
        for (verb, samples) in WORK.into_iter().zip(&mut *samples) {
            let time = timed(|| work(verb));
            samples.0.extend((round > 0).then_some(time));
        }
    }
}

pub fn run() {
    let mut report = Report::beside("Bare protocol");
    for engine in engines() {
        let (home, [mut ours, mut theirs]) = (home_with(engine), <[[Samples; 4]; 2]>::default());
        let folder = home.machine_folder("browser");
        crate::first_look(&home, "browser");
        await_rest(&home);
        for _ in 0..TURNS {
            let browser = Browser::new(&home, "browser");
            take_turn(&mut ours, |verb| {
                let fields = match verb {
                    "navigate" => json!({"url": PAGE}),
                    "click" => json!({"selector": "h1"}),
                    _ => json!({}),
                };
                browser.act(verb, fields);
            });
            home.rigctl("stop --keep").ok();
            let mut bare = Bare::attach(&folder, engine);
            take_turn(&mut theirs, |verb| bare.act(verb));
        }
        home.rigctl("close browser").ok();
        for ((verb, ours), theirs) in WORK.into_iter().zip(&ours).zip(&theirs) {
            report.compare(&format!("{engine}: {verb}"), ours, theirs, Some(0.67));
        }
    }
    report.print();
}
