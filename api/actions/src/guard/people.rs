//! A person's change to a rig, or end to it, by way of its record. No guardrail applies, but the control lock does, and
//! whoever did not open the rig gets a row in its audit log.

use rigs_controllers::host_of;
use rigs_crds::Role;
use rigs_verbs::Effect;
use serde_json::Value;
use tokio::sync::OwnedRwLockReadGuard;

use super::{Visit, agents};
use crate::chokepoint::{Intent, check_live};
use crate::refusal::Refusal;

impl Visit {
    pub(super) fn is_about_rigs(&self) -> bool {
        ["Rig", "Conversation"].contains(&self.subject.kind.name)
    }

    /// The result keeps a takeover waiting, and must be kept until the record has been written.
    pub(super) async fn admit_person(
        &self,
        old: &Value,
        new: Option<&Value>,
    ) -> Result<Vec<OwnedRwLockReadGuard<()>>, Refusal> {
        let Self { chokepoint, who, subject, .. } = self;
        if who.is_agent() || subject.dry_run || !self.is_about_rigs() || new.is_some_and(|it| it["spec"] == old["spec"])
        {
            return Ok(Vec::new());
        }
        let mut rigs = self.rigs_behind(old).await?;
        rigs.retain(|rig| check_live(rig).is_ok());
        // The rig of a host that is lost must still be closable. Its lock is then taken from its status.
        let is_lost = |host| chokepoint.controllers.fleet().is_some_and(|fleet| fleet.is_lost(host));
        let of_others = rigs.iter().filter(|rig| !who.has_opened(rig) && !host_of(rig).is_some_and(is_lost));
        of_others.clone().try_for_each(|rig| self.refer_to_host_of(rig))?;

        // Only a change of commands marks the rig as one that others have acted in, and vetting has seen to that.
        let intent = Intent { effect: Effect::Observes, ..agents::intent(subject.kind.name, Some(old), new) };
        let mut leaves = Vec::new();
        // An admin could release the lock anyway.
        for rig in rigs.iter().filter(|_| who.role != Role::Admin) {
            match chokepoint.controllers.seat(rig).leave_to_start(Some(&who.name)).await {
                Ok(leave) => leaves.push(leave),
                Err(holder) => {
                    self.refer_to_host_of(rig)?;
                    return Err(chokepoint.record_refusal(who, rig, &intent, Refusal::control_held(holder)).await);
                }
            }
        }
        for rig in of_others {
            let written = chokepoint.write_row(who, rig, &intent, "ok").await;
            // Closing a rig is the way out of a full disk.
            if intent.verb == "change" {
                written?;
            }
        }
        Ok(leaves)
    }
}
