//! The events that a change of status stands for. They are published first, under names that make a repeat harmless.

use rigs_crds::{CloseReason, DEFAULT_IMAGE_CONDITION, Phase, Rig, RigStatus};

use super::ending::EVICTED;

#[derive(Debug, PartialEq)]
pub struct DomainEvent {
    /// Unique among the events of one rig.
    pub key: String,
    pub reason: &'static str,
    pub message: String,
    pub is_warning: bool,
}

pub fn between(rig: &Rig, after: &RigStatus, last_agent: Option<&str>) -> Vec<DomainEvent> {
    let (nothing, mut events) = (RigStatus::default(), Vec::new());
    let before = rig.status.as_ref().unwrap_or(&nothing);
    let mut add = |key: &str, reason, message, is_warning| {
        events.push(DomainEvent { key: key.to_owned(), reason, message, is_warning })
    };

    let ignored = |status: &RigStatus| status.conditions.iter().find(|it| it.type_ == DEFAULT_IMAGE_CONDITION).cloned();
    if let (None, Some(condition)) = (ignored(before), ignored(after)) {
        add("default-image", "DefaultImageIgnored", condition.message, true);
    }
    if after.restarts > before.restarts {
        let message = format!("restart {}: the disk was kept, and the processes were lost", after.restarts);
        add(&format!("restarted-{}", after.restarts), "RigRestarted", message, true);
    }
    if after.controlled_by != before.controlled_by {
        let taken = after.controlled_by.as_ref().map(|person| format!("taken by {person}"));
        let key = format!("control-{}", rig.metadata.resource_version.as_deref().unwrap_or_default());
        add(&key, "RigControlChanged", taken.unwrap_or_else(|| "released".to_owned()), false);
    }
    if let Some(reason) = after.close_reason.filter(|_| after.phase.is_final() && !before.phase.is_final()) {
        let reaper = match reason {
            CloseReason::TtlExpired => Some("ttl"),
            CloseReason::IdleTimeout if after.message == EVICTED => Some("memory"),
            CloseReason::IdleTimeout => Some("idle"),
            _ => None,
        };
        if let Some(reaper) = reaper {
            let driver = last_agent.map(|agent| format!(", while {agent} was driving")).unwrap_or_default();
            add("reaped", "RigReaped", format!("{reaper}: {}{driver}", after.message), false);
        }
        let first_line = after.message.lines().next().map(|line| format!(": {line}")).unwrap_or_default();
        add("closed", "RigClosed", format!("{reason}{first_line}"), after.phase == Phase::Failed);
    }
    events
}
