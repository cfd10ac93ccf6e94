//! Restarting a machine that has died: at once the first time, then ever more slowly, and at last not at all.

use std::time::Duration;

use rigs_crds::{RestartPolicy, Rig};
use rigs_driver::Step;

use super::plan::Need;

/// This many deaths in a row, each soon after a start, are a crash loop.
pub const CRASH_LOOP: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);

/// Why the rig fails, if it is not to be restarted.
pub fn refusal(rig: &Rig, cause: &str, streak: u32) -> Option<String> {
    match rig.spec.restart_policy() {
        RestartPolicy::Never => Some(cause.to_owned()),
        RestartPolicy::OnFailure => (streak >= CRASH_LOOP).then(|| format!("it died {streak} times in a row: {cause}")),
    }
}

pub fn after_backoff(cause: &str, ago: Duration, streak: u32) -> Need {
    let backoff = streak.checked_sub(2).map_or(Duration::ZERO, |doublings| FIRST_BACKOFF * (1 << doublings.min(8)));
    match ago < backoff {
        true => Need::Patience(format!("waiting {backoff:?} to restart: {cause}"), backoff - ago),
        false => Need::Step(Step::Restart),
    }
}
