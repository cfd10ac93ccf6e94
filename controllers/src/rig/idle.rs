//! The idle ladder: parked after the timeout, closed after twice that.

use std::time::Duration;

use rigs_crds::{DesiredState, Rig};
use rigs_driver::{Depth, Observation, SleepCause, State, Step};

use super::plan::Need;

/// `None` while idle time does not count.
fn timeout(rig: &Rig, machine: &Observation) -> Option<Duration> {
    let left_alone = match machine.state {
        State::Running => true,
        State::Asleep(_, cause) => cause != SleepCause::Spec,
        _ => false,
    };
    let counts = left_alone && machine.set_up && machine.step.is_none() && rig.spec.state() == DesiredState::Running;
    rig.spec.idle_timeout().filter(|_| counts)
}

/// How long it has been idle, if that is too long to keep it.
pub fn overdue(rig: &Rig, machine: &Observation) -> Option<Duration> {
    timeout(rig, machine).map(|timeout| timeout.saturating_mul(2)).filter(|limit| machine.idle_for >= *limit)
}

pub fn ladder(rig: &Rig, machine: &Observation) -> Need {
    match timeout(rig, machine) {
        None => Need::Nothing(Duration::MAX),
        // A phone cannot be parked, and stays ready until it is closed.
        Some(timeout) if machine.state != State::Running || !rig.spec.surface.is_vm() => {
            Need::Nothing(timeout.saturating_mul(2).saturating_sub(machine.idle_for))
        }
        Some(timeout) if machine.idle_for < timeout => Need::Nothing(timeout - machine.idle_for),
        Some(_) => Need::Step(Step::Sleep(Depth::Parked, SleepCause::Idle)),
    }
}
