//! Timing the opening of a browser or a desktop, beside its cold boot.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::bench::{Report, Samples, timed};
use crate::browser::PATIENCE;
use crate::machines::cpu_time;
use crate::{Home, Signal, eventually_within, kill};

const OPENS: usize = 3;

/// Until the machines together use less than a fifth of a core.
pub fn await_rest(home: &Home) {
    let used = || home.machine_processes().into_iter().map(cpu_time).sum::<Duration>();
    let mut last = (Instant::now(), used());
    eventually_within(PATIENCE, "the machines are at rest", || {
        let (since, before) = Some(last).filter(|(since, _)| since.elapsed().as_secs() >= 2)?;
        last = (Instant::now(), used());
        (last.1.saturating_sub(before) < since.elapsed() / 5).then_some(())
    });
}

/// `what` follows `rigctl open`, and `first_look` is timed with it.
pub fn time_opening(work: &str, what: &str, first_look: fn(&Home, &str), report: &mut Report) {
    let home = Home::with_guests();
    home.configure_host(json!({"spares": 0}));
    home.rigctl(&format!("open {what} --name first")).ok();
    home.rigctl("close first").ok();
    let [mut cold, mut restored, mut spare] = <[Samples; 3]>::default();
    let open_and_look = |name: &str| {
        home.rigctl(&format!("open {what} --name {name}")).ok();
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
        eventually_within(PATIENCE, "a spare starts", || home.machine_processes().pop());
        await_rest(&home);
        spare.0.push(timed(|| open_and_look("spare")));
        home.configure_host(json!({"spares": 0}));
        home.rigctl("close spare").ok();
        eventually_within(PATIENCE, "no machine runs", || home.machine_processes().is_empty().then_some(()));
    }
    report.compare(&format!("{work}, from the template"), &restored, &cold, Some(20.0));
    report.compare(&format!("{work}, from a spare"), &spare, &cold, Some(20.0));
}
