//! Whether a rig's life is over, and why.

use rigs_crds::{CloseReason, Condition, DesiredState, Phase, READY, Rig, Span};
use rigs_driver::State;

use super::{Situation, Surroundings, idle, restart};
use crate::image::Readiness;
use crate::phase_of;
use crate::records::is_deleted;

/// The message of a rig that was closed for its memory. Its close reason is that of an idle one.
pub const EVICTED: &str = "its memory was needed, and it could not be hibernated";

#[derive(Debug, PartialEq)]
pub struct Ending {
    pub reason: CloseReason,
    pub message: String,
}

/// Where several reasons hold, the first wins.
pub fn of(situation: &Situation) -> Option<Ending> {
    let Situation { rig, surroundings, now, .. } = *situation;
    let known_conversation = rig.status.as_ref().and_then(|status| status.conversation_uid.as_ref());
    let conversation_ended =
        surroundings.conversation.as_ref().is_none_or(|now| known_conversation.is_some_and(|it| it != now));
    let (reason, message) = if surroundings.workspace_gone {
        (CloseReason::WorkspaceGone, "its workspace is gone, or its opener's token was revoked".to_owned())
    } else if is_deleted(rig) || rig.spec.state() == DesiredState::Closed {
        (CloseReason::Requested, String::new())
    } else if surroundings.untethered && surroundings.controller.is_none() {
        (CloseReason::Requested, "the command that opened it has ended".to_owned())
    } else if now >= situation.expires_at() {
        (CloseReason::TtlExpired, format!("its TTL of {} ran out", Span(rig.spec.ttl())))
    } else if let Some(name) = rig.spec.conversation.as_ref().filter(|_| conversation_ended) {
        (CloseReason::ConversationEnded, format!("the conversation {name} ended"))
    } else if surroundings.shutting_down {
        (CloseReason::ServerShutdown, "the daemon was stopped".to_owned())
    } else if let Some(message) = failure(situation) {
        (CloseReason::BackendFailure, message)
    } else {
        let machine = situation.machine?;
        let idle = || Some(format!("it was idle for {}", Span(idle::overdue(rig, machine)?)));
        (CloseReason::IdleTimeout, if machine.state == State::Evicted { EVICTED.to_owned() } else { idle()? })
    };
    Some(Ending { reason, message })
}

fn failure(&Situation { rig, machine, surroundings, .. }: &Situation) -> Option<String> {
    let has_run = phase_of(rig) != Phase::Provisioning || rig.status.as_ref().is_some_and(|it| it.backend.is_some());
    match machine.map(|machine| (&machine.state, &machine.step)) {
        Some((State::Failed(cause), _)) => Some(cause.clone()),
        Some((State::Exited { cause, streak, .. }, None)) => restart::refusal(rig, cause, *streak),
        Some(_) => None,
        // A new machine in its place would look like the old one with all its files lost.
        None if has_run => Some("its machine is no longer in the data directory".to_owned()),
        None if opens_a_foreign_snapshot(rig, surroundings) => {
            Some("another conversation's snapshot needs a person".to_owned())
        }
        None if let Readiness::Failed(cause) = surroundings.image.readiness(rig) => Some(cause),
        None => {
            let conditions = &surroundings.snapshot.as_ref()?.status.as_ref()?.conditions;
            let failed = |it: &&Condition| it.type_ == READY && it.reason == rigs_crds::FAILED;
            Some(format!("its snapshot failed: {}", conditions.iter().find(failed)?.message))
        }
    }
}

fn opens_a_foreign_snapshot(rig: &Rig, surroundings: &Surroundings) -> bool {
    let saved = surroundings
        .snapshot
        .as_ref()
        .and_then(|snapshot| snapshot.status.as_ref())
        .filter(|status| status.id.is_some());
    !rig.opened_by_person() && saved.is_some_and(|status| status.conversation != rig.spec.conversation)
}
