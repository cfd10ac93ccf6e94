//! What a rig's status should say.

use rigs_crds::{
    Backend, CloseReason, DEFAULT_IMAGE_CONDITION, FAILED, Phase, READY, RESCUED_CONDITION, RigStatus, set_condition,
    whole_seconds,
};
use rigs_driver::{Depth, Observation, SleepCause, State};

use super::Situation;
use super::ending::Ending;
use crate::id_of;
use crate::image::Readiness;

/// `residentBytes` is written again only when it has moved by this much and by an eighth.
const NOTABLE_BYTES: u64 = 4 << 20;

/// Why a live rig is not as its spec asks.
pub enum Hindrance {
    None,
    Waiting(String),
    Failed(String),
}

fn base(situation: &Situation) -> RigStatus {
    let Situation { rig, surroundings, .. } = *situation;
    let recorded = rig.status.clone().unwrap_or_default();
    RigStatus {
        id: Some(id_of(rig).to_string()),
        host: Some(surroundings.host.clone()).filter(|host| !host.is_empty()),
        conversation_uid: recorded.conversation_uid.clone().or(surroundings.conversation.clone()),
        image: surroundings.image.name.clone().or(recorded.image.clone()),
        observed_generation: rig.metadata.generation,
        progress: None,
        ..recorded
    }
}

fn with_ready(mut status: RigStatus, ready: bool) -> RigStatus {
    let phase = status.phase.to_string();
    let reason = [&phase[..1].to_uppercase(), &phase[1..]].concat();
    set_condition(&mut status.conditions, READY, ready, &reason, &status.message, status.observed_generation);
    status
}

/// `None` while a step is between two phases, or a machine is being taken over: the old status stands until then.
pub fn live(situation: &Situation, hindrance: Hindrance) -> Option<RigStatus> {
    let mut status = base(situation);
    status.expires_at = whole_seconds(situation.expires_at());
    status.controlled_by.clone_from(&situation.surroundings.controller);
    let (image, mut note) = (&situation.surroundings.image, "");
    if let Readiness::Waiting(progress) = image.readiness(situation.rig) {
        status.progress = progress.percent;
    }
    if let Some(why) = &image.ignored {
        set_condition(
            &mut status.conditions,
            DEFAULT_IMAGE_CONDITION,
            false,
            "Ignored",
            why,
            status.observed_generation,
        );
    }
    if let Some(machine) = situation.machine {
        let phase = match machine.state {
            State::Exited { .. } => Phase::Provisioning,
            _ if machine.step.is_some() => Some(status.phase).filter(|phase| *phase == Phase::Provisioning)?,
            State::Running if machine.set_up => Phase::Ready,
            State::Asleep(Depth::Parked, _) => Phase::Parked,
            State::Asleep(Depth::Hibernated, _) => Phase::Hibernated,
            _ => Phase::Provisioning,
        };
        note = match machine.state {
            State::Asleep(_, SleepCause::Idle) => "idle; any action wakes it",
            State::Asleep(_, SleepCause::Memory) => "its memory was needed; any action wakes it",
            State::Asleep(_, SleepCause::HostDiskFull) => {
                "the host's disk is full; free some space, and any action wakes it"
            }
            _ => "",
        };
        describe(machine, phase, &mut status);
    }
    let ready = status.phase != Phase::Provisioning;
    Some(match hindrance {
        Hindrance::None => with_ready(RigStatus { message: note.to_owned(), ..status }, ready),
        Hindrance::Waiting(message) => with_ready(RigStatus { message, ..status }, false),
        Hindrance::Failed(message) => {
            set_condition(&mut status.conditions, READY, false, FAILED, &message, status.observed_generation);
            RigStatus { message, ..status }
        }
    })
}

fn describe(machine: &Observation, phase: Phase, status: &mut RigStatus) {
    status.progress = machine.step.as_ref().and_then(|step| step.percent);
    if let Some(hypervisor) = &machine.hypervisor {
        status.backend = Some(hypervisor.backend);
        status.emulated = hypervisor.backend == Backend::QemuTcg;
        status.confinement = Some(hypervisor.confinement.clone());
        status.restarts = machine.restarts;
        status.worktree.clone_from(&machine.worktree);
    }
    let notable = |recorded: u64| recorded.abs_diff(machine.resident) > NOTABLE_BYTES.max(recorded / 8);
    if status.phase != phase || status.pid != machine.pid || status.resident_bytes.is_none_or(notable) {
        status.resident_bytes = Some(machine.resident);
    }
    (status.phase, status.pid) = (phase, machine.pid);
}

pub fn closing(situation: &Situation, Ending { reason, message }: Ending) -> RigStatus {
    let expires_at = whole_seconds(situation.expires_at());
    with_ready(
        RigStatus { phase: Phase::Closing, close_reason: Some(reason), message, expires_at, ..base(situation) },
        false,
    )
}

/// The end of a rig that no host has, in one step.
pub fn without_machine(situation: &Situation, ending: Ending) -> RigStatus {
    let closing = rigs_crds::Rig { status: Some(closing(situation, ending)), ..situation.rig.clone() };
    ended(&Situation { rig: &closing, ..*situation })
}

/// Once the machine is gone.
pub fn ended(situation: &Situation) -> RigStatus {
    let mut status = base(situation);
    if let Some(why) = &situation.surroundings.failed_rescue {
        set_condition(&mut status.conditions, RESCUED_CONDITION, false, "DiskKept", why, status.observed_generation);
        status.message = if status.message.is_empty() { why.clone() } else { format!("{why}; {}", status.message) };
    }
    let failed = status.phase == Phase::Failed || status.close_reason == Some(CloseReason::BackendFailure);
    let (phase, closed_at) =
        (if failed { Phase::Failed } else { Phase::Closed }, status.closed_at.clone().or(whole_seconds(situation.now)));
    with_ready(RigStatus { phase, closed_at, pid: None, resident_bytes: None, controlled_by: None, ..status }, false)
}
