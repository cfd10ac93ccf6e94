//! The next move for one rig, as a pure function of its record, its machine and the time.

use std::time::{Duration, SystemTime};

use rigs_crds::{DesiredState, MACHINE_FINALIZER, Rig, RigSnapshot, RigStatus, is_ready};
use rigs_driver::{Blueprint, Depth, Job, Observation, Owner, Progress, Service, SleepCause, State, Step};

use super::status::Hindrance;
use super::{ending, idle, restart, status};
use crate::budget::Shortage;
use crate::image::{Choice, Readiness};
use crate::records::{holds, is_deleted};
use crate::{id_of, phase_of};

/// Timers stand still while the host sleeps, and the TTL does not, so no rig is left alone for longer than this.
const LONGEST_REST: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_secs(1);
/// A failed hibernation has read all of the guest's memory, so it is not tried again as soon.
const RETRY_SLEEP: Duration = Duration::from_secs(10);
const RECHECK_ROOM: Duration = Duration::from_millis(100);

pub struct Situation<'a> {
    pub rig: &'a Rig,
    pub machine: Option<&'a Observation>,
    pub surroundings: &'a Surroundings,
    pub now: SystemTime,
}

#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// Empty for a rig that has not been placed.
    pub host: String,
    pub allow_emulation: bool,
    pub shutting_down: bool,
    /// It was to live as long as a command that has now gone.
    pub untethered: bool,
    /// The workspace is being deleted, or the rig's opener is no longer a member.
    pub workspace_gone: bool,
    /// The uid of the conversation that now has the name in the spec.
    pub conversation: Option<String>,
    pub snapshot: Option<RigSnapshot>,
    /// Looked up only until there is a machine.
    pub image: Choice,
    /// The memory budget has just refused this rig.
    pub shortage: Option<Shortage>,
    /// The person who holds control.
    pub controller: Option<String>,
    pub last_agent: Option<String>,
    /// Known once a closing rig's machine is gone.
    pub failed_rescue: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Move {
    Take(Step),
    SetDeadline(SystemTime),
    Record(Box<RigStatus>),
    /// Removes the finalizer.
    Release,
    /// Until something changes, or at most this long.
    Rest(Option<Duration>),
}

/// What a live rig needs next.
pub enum Need {
    Step(Step),
    /// It is not as its spec asks, for this reason, and nothing can be done before this time has passed.
    Patience(String, Duration),
    /// As `Patience`, after a failure that whoever waits should hear of.
    Retry(String, Duration),
    /// It is as its spec asks, for at least this long.
    Nothing(Duration),
}

impl Situation<'_> {
    pub fn expires_at(&self) -> SystemTime {
        let created = self.rig.metadata.creation_timestamp.as_ref().map_or(self.now, |time| time.0.into());
        created.checked_add(self.rig.spec.ttl()).unwrap_or(created)
    }
}

pub fn plan(situation: &Situation) -> Move {
    let Situation { rig, machine, now, .. } = *situation;
    if phase_of(rig).is_over() {
        return wind_up(situation);
    }
    // The reason is recorded before the machine is touched, so that it survives a crash and can never be taken back.
    if let Some(ending) = ending::of(situation) {
        return Move::Record(status::closing(situation, ending).into());
    }
    let deadline = situation.expires_at();
    if machine.is_some_and(|machine| machine.deadline != Some(deadline)) {
        return Move::SetDeadline(deadline);
    }
    let (hindrance, rest) = match need(situation) {
        Need::Step(step) => return Move::Take(step),
        Need::Patience(reason, rest) => (Hindrance::Waiting(reason), rest),
        Need::Retry(reason, rest) => (Hindrance::Failed(reason), rest),
        Need::Nothing(rest) => (Hindrance::None, rest),
    };
    match status::live(situation, hindrance) {
        Some(status) if Some(&status) != rig.status.as_ref() => Move::Record(status.into()),
        _ => Move::Rest(Some(rest.min(LONGEST_REST).min(deadline.duration_since(now).unwrap_or_default()))),
    }
}

fn wind_up(situation: &Situation) -> Move {
    let Situation { rig, machine, .. } = *situation;
    match machine {
        Some(machine) if machine.state == State::Destroying => Move::Rest(Some(RETRY)),
        Some(_) => Move::Take(Step::Destroy),
        None => match status::ended(situation) {
            status if Some(&status) != rig.status.as_ref() => Move::Record(status.into()),
            _ if holds(rig, MACHINE_FINALIZER) => Move::Release,
            _ => Move::Rest(None),
        },
    }
}

fn need(situation: &Situation) -> Need {
    if let Some(shortage) = &situation.surroundings.shortage {
        return Need::Patience(shortage.to_string(), RECHECK_ROOM);
    }
    let Some(machine) = situation.machine else { return start(situation) };
    if let Some(progress) = &machine.step {
        return Need::Patience(progress.step.clone(), LONGEST_REST);
    }
    match (next_step(situation.rig, machine), &machine.setback) {
        (Need::Step(step), Some(setback)) => {
            let pause = if matches!(step, Step::Sleep(..)) { RETRY_SLEEP } else { RETRY };
            match pause.checked_sub(setback.ago).filter(|left| !left.is_zero()) {
                Some(left) if matches!(step, Step::Sleep(..) | Step::Wake) => {
                    Need::Retry(setback.message.clone(), left)
                }
                Some(left) => Need::Patience(setback.message.clone(), left),
                None => Need::Step(step),
            }
        }
        (need, _) => need,
    }
}

fn start(situation: &Situation) -> Need {
    let Situation { rig, surroundings, .. } = *situation;
    let ready = |snapshot: &&RigSnapshot| {
        !is_deleted(*snapshot) && snapshot.status.as_ref().is_some_and(|it| is_ready(&it.conditions))
    };
    let snapshot = surroundings.snapshot.as_ref().filter(ready).map(id_of);
    if let (Some(name), None) = (&rig.spec.from_snapshot, &snapshot) {
        return Need::Patience(format!("waiting for the snapshot {name}"), LONGEST_REST);
    }
    let image = match surroundings.image.readiness(rig) {
        Readiness::Ready(id) => id,
        Readiness::Waiting(Progress { step: why, .. }) | Readiness::Failed(why) => {
            // No record tells of a copy's progress.
            return Need::Patience(why, if surroundings.image.copy.is_some() { RETRY } else { LONGEST_REST });
        }
    };
    Need::Step(Step::Start(Box::new(Blueprint {
        owner: Owner::of(rig),
        opener: rig.opener(),
        spec: rig.spec.clone(),
        image,
        snapshot,
        deadline: situation.expires_at(),
        allow_emulation: surroundings.allow_emulation,
    })))
}

fn next_step(rig: &Rig, machine: &Observation) -> Need {
    let job = |command: &String| Job { command: command.clone(), env: rig.spec.env.clone() };
    let services: Vec<_> =
        rig.spec.services.iter().map(|it| Service { name: it.name.clone(), job: job(&it.command) }).collect();
    let wanted = match rig.spec.state() {
        DesiredState::Parked => Some(Depth::Parked),
        DesiredState::Hibernated => Some(Depth::Hibernated),
        DesiredState::Running | DesiredState::Closed => None,
    };
    Need::Step(match (&machine.state, wanted) {
        (State::Exited { cause, ago, streak }, _) => return restart::after_backoff(cause, *ago, *streak),
        (State::Running, _) if !machine.set_up => Step::SetUp(rig.spec.setup.iter().map(job).collect()),
        (State::Running, _) if machine.services != services => Step::RunServices(services),
        (State::Running, Some(depth)) => Step::Sleep(depth, SleepCause::Spec),
        (State::Asleep(..), _) if !machine.set_up => Step::Wake,
        (State::Asleep(depth, SleepCause::Spec), Some(wanted)) if *depth == wanted => {
            return Need::Nothing(LONGEST_REST);
        }
        (State::Asleep(Depth::Hibernated, _), Some(Depth::Parked)) => Step::Wake,
        (State::Asleep(..), Some(depth)) => Step::Sleep(depth, SleepCause::Spec),
        (State::Asleep(_, cause), None) if *cause == SleepCause::Spec || machine.users > 0 => Step::Wake,
        (State::Running, None) if let Some(trouble) = &machine.trouble => {
            return Need::Patience(trouble.clone(), RETRY);
        }
        (State::Running | State::Asleep(..), None) => return idle::ladder(rig, machine),
        (State::Starting | State::Evicted | State::Failed(_) | State::Destroying, _) => return Need::Nothing(RETRY),
    })
}
