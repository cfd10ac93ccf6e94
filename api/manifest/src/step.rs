//! What applying one document does to its record.

use rigs_crds::{DesiredState, Kind, Phase, Rig};
use serde_json::Value;

use crate::{Document, Faults, diff::declared_part, merge_patch};

pub struct Step {
    pub kind: &'static Kind,
    pub action: Action,
    /// Null if there is none.
    pub live: Value,
    /// Null if there is to be none.
    pub desired: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Create,
    Update,
    /// At most the note of what was applied changes.
    Keep,
    /// Delete a record that has ended, and create it anew.
    Replace,
    Prune,
}

impl Document {
    /// `live` is null if there is no such record. When `watching`, a rig that has ended stays so until its document changes.
    pub fn step(&self, live: Value, workspace: &str, watching: bool) -> Result<Step, Faults> {
        let kind = self.kind;
        let is_going = live["metadata"]["deletionTimestamp"].is_string();
        let has_ended = phase_of(&live).is_some_and(Phase::is_over) || state_of(&live) == DesiredState::Closed;
        // With another spec it is built again anyway, and keeps its digest.
        let is_failed_image = has_failed_to_build(&live) && self.merged_into(&live)["spec"] == live["spec"];
        let revives = has_ended && state_of(&self.record) != DesiredState::Closed || is_failed_image;
        if revives && !is_going && watching && !self.differs_from_last_applied(&live) {
            return Ok(Step { kind, action: Action::Keep, desired: live.clone(), live });
        }
        let starts_afresh = live.is_null() || is_going || revives;
        let mut desired = self.merged_into(if starts_afresh { &Value::Null } else { &live });
        let action = match starts_afresh {
            true if live.is_null() => Action::Create,
            true => Action::Replace,
            false if desired == live => Action::Keep,
            false => Action::Update,
        };
        // An export that changes nothing does not take the record over from the file that declared it.
        if action != Action::Keep || !self.exported {
            self.sign(&mut desired, workspace);
        }
        self.checked(Step { kind, action, live, desired })
    }

    /// For an editor that started from `base`: what was taken out of the text is removed, and no apply is noted.
    pub fn step_of_edit(&self, base: &Value, live: Value) -> Result<Step, Faults> {
        let desired = self.merged_over(&declared_part(base), &live);
        let action = if desired == live { Action::Keep } else { Action::Update };
        self.checked(Step { kind: self.kind, action, live, desired })
    }

    fn checked(&self, mut step: Step) -> Result<Step, Faults> {
        let mut faults = self.kind.check(&mut step.desired);
        if matches!(step.action, Action::Update | Action::Keep) {
            faults.extend(self.kind.check_change(&step.live, &step.desired));
        }
        if faults.is_empty() { Ok(step) } else { Err(Faults(faults.iter().map(|fault| self.locate(fault)).collect())) }
    }
}

fn has_failed_to_build(record: &Value) -> bool {
    record["kind"] == "RigImage"
        && <rigs_crds::RigImage as serde::Deserialize>::deserialize(record).is_ok_and(|it| it.failure().is_some())
}

pub fn phase_of(rig: &Value) -> Option<Phase> {
    rig["status"]["phase"].as_str()?.parse().ok()
}

fn state_of(rig: &Value) -> DesiredState {
    rig["spec"]["state"].as_str().and_then(|state| state.parse().ok()).unwrap_or_default()
}

impl Step {
    fn record(&self) -> &Value {
        if self.desired.is_null() { &self.live } else { &self.desired }
    }

    pub fn name(&self) -> &str {
        self.record()["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn workspace(&self) -> Option<&str> {
        self.record()["metadata"]["namespace"].as_str()
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.kind.nouns().0, self.name())
    }

    pub fn outcome(&self) -> &'static str {
        match (self.action, phase_of(&self.live)) {
            (Action::Create, _) => "created",
            (Action::Update, _) => "configured",
            (Action::Keep, _) => "unchanged",
            (Action::Prune, _) => "pruned",
            (Action::Replace, Some(Phase::Failed)) => "replaced, since it had failed",
            (Action::Replace, _) if has_failed_to_build(&self.live) => "replaced, since it had failed",
            (Action::Replace, _) if self.kind == Kind::of::<Rig>() => "replaced, since it was closed",
            (Action::Replace, _) => "replaced, since it was being deleted",
        }
    }

    /// Names only what changes, so that it does not conflict with a controller's writes.
    pub fn patch(&self) -> Value {
        let mut patch = merge_patch(&self.live, &self.desired);
        // A list is replaced whole, so a finalizer that was added meanwhile would be lost.
        let guard = if patch["metadata"].get("finalizers").is_some() { "resourceVersion" } else { "uid" };
        patch["metadata"][guard] = self.live["metadata"][guard].clone();
        patch
    }

    /// `None` for the kinds that no controller acts on yet. The others but Rig have no state, and become `ready`.
    pub fn phase_to_wait_for(&self) -> Option<Phase> {
        let is_reconciled =
            ["Rig", "RigImage", "RigSnapshot", "Conversation", "EgressAllowlist", "PortForward", "DevDomain"]
                .contains(&self.kind.name);
        if !is_reconciled || self.action == Action::Prune {
            return None;
        }
        // A rig that idleness put to sleep wakes when it is used, and one that has ended is not waited for in vain.
        let resting =
            phase_of(&self.live).filter(|phase| matches!(phase, Phase::Parked | Phase::Hibernated) || phase.is_final());
        let stays =
            matches!(self.action, Action::Keep | Action::Update) && state_of(&self.live) == state_of(&self.desired);
        Some(match state_of(&self.desired) {
            DesiredState::Running => resting.filter(|_| stays).unwrap_or(Phase::Ready),
            DesiredState::Parked => Phase::Parked,
            DesiredState::Hibernated => Phase::Hibernated,
            DesiredState::Closed => resting.filter(|phase| phase.is_final()).unwrap_or(Phase::Closed),
        })
    }
}
