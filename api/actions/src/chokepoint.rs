//! The one function that every action passes, whatever interface it came from: [`Chokepoint::pass`].

use std::sync::Arc;
use std::time::Duration;

use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use rigs_access::Principal;
use rigs_audit::{Audit, Row};
use rigs_controllers::{Controllers, id_of};
use rigs_crds::{ActionClass, DesiredState, Phase, Rig, RigPolicy};
use rigs_driver::{Id, LeaseError, Owner};
use rigs_mobile::Phones;
use rigs_qemu::Qemu;
use rigs_verbs::{Effect, Verbs};
use ring::hmac;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use crate::pass::{Hold, Pass, person};
use crate::refusal::{Code, Refusal};
use crate::target::{Named, Target};

/// What the chokepoint needs to know of an action.
#[derive(Clone)]
pub struct Intent {
    pub verb: String,
    pub classes: &'static [ActionClass],
    pub effect: Effect,
    /// For the audit log and for whoever is asked to approve.
    pub redacted: Value,
    /// Everything that an approval is for, secrets included. Only a keyed hash of it is kept.
    pub exact: String,
}

impl Intent {
    pub fn of<V: Verbs>(action: &V, as_sent: &Value) -> Self {
        let (verb, redacted) = action.redacted();
        Self { verb, classes: V::CLASSES, effect: action.effect(), redacted, exact: as_sent.to_string() }
    }

    /// For what has no fields and needs no class.
    pub fn plain(verb: &str, effect: Effect) -> Self {
        Self { verb: verb.to_owned(), classes: &[], effect, redacted: Value::Null, exact: String::new() }
    }
}

#[derive(Clone)]
pub struct Chokepoint {
    pub(crate) records: Client,
    pub(crate) driver: Qemu,
    pub(crate) phones: Phones,
    pub(crate) controllers: Arc<Controllers>,
    pub(crate) audit: Audit,
    pub(crate) key: hmac::Key,
    /// Held from counting records to making one, so that a limit holds for requests that race.
    pub(crate) creating: Arc<tokio::sync::Mutex<()>>,
}

impl Chokepoint {
    /// `secret` keys the hashes of what must not be stored.
    pub fn new(
        records: Client,
        driver: Qemu,
        phones: Phones,
        controllers: Arc<Controllers>,
        audit: Audit,
        secret: &[u8],
    ) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
        Self { records, driver, phones, controllers, audit, key, creating: Arc::default() }
    }

    /// The caller has been authenticated. This applies the policy, checks the control lock, wakes the rig and writes
    /// the audit row, for a refusal too. Only a [`Pass`] can reach a guest.
    ///
    /// `patience` is how long the rig may take to start or to wake.
    pub(crate) async fn pass(
        &self,
        who: &Principal,
        target: &Target,
        intent: &Intent,
        patience: Duration,
    ) -> Result<Pass, Refusal> {
        let mut rig = self.locate(who, target).await?;
        let is_new = rig.is_none();
        let outcome = async {
            let clearance = self.clear(who, target.workspace(), rig.as_ref(), intent).await?;
            let found = match (&rig, target) {
                (None, Target::Reused(place, wish)) => {
                    rig.insert(self.open(who, place, place.spec(wish)).await?).clone()
                }
                _ => rig.clone().expect("a named rig has been found"),
            };
            let (found, lease) = self.hold_awake(found, Instant::now() + patience).await?;
            let seat = self.controllers.seat(&found);
            // Waking and asking take time, in which somebody may have taken over.
            let leave = match intent.effect {
                Effect::Mutates => Some(seat.leave_to_start(person(who)).await.map_err(Refusal::control_held)?),
                Effect::Observes => None,
            };
            let intent = self.spend(clearance, intent).await?;
            let seq = self.write_row(who, &found, &intent, "ok").await?;
            let mut pass = Pass::new(who, found, lease, seat, intent.effect, leave, seq);
            pass.succession = is_new.then(|| self.succession(who, &pass.rig)).flatten();
            Ok(pass)
        };
        match (outcome.await, &rig) {
            (Err(refusal), Some(rig)) => Err(self.record_refusal(who, rig, intent, refusal).await),
            (outcome, _) => outcome,
        }
    }

    /// A conversation's rig is opened without being asked for, so an agent could take it for the one that it has lost.
    fn succession(&self, who: &Principal, new: &Rig) -> Option<String> {
        let kind = |rig: &Rig| (rig.spec.conversation.clone(), rig.spec.surface, rig.spec.engine());
        let rigs = self.controllers.rigs_in(&new.namespace()?);
        let earlier = rigs.iter().filter(|rig| rig.uid() != new.uid() && kind(rig) == kind(new) && who.reaches(rig));
        let last = earlier.max_by_key(|rig| rig.creation_timestamp())?;
        let (name, reason) = (last.name_any(), last.status.as_ref()?.close_reason?);
        let work =
            last.spec.worktree.as_ref().map(|_| format!("; the action fetch with rig={name} brings its work home"));
        Some(format!(
            "{name} has closed ({reason}). This is a new rig, with none of its files or state{}",
            work.unwrap_or_default()
        ))
    }

    /// Applies the host's retention to the audit log, for ever.
    pub async fn forget_old_rows(self) {
        loop {
            sleep(Duration::from_secs(60)).await;
            let both = rigs_mobile::WithPhones { vms: self.driver.clone(), phones: self.phones.clone() };
            let live = rigs_driver::Driver::machines(&both).iter().map(|machine| machine.id.to_string()).collect();
            self.controllers.log_retention().into_iter().for_each(|age| self.audit.forget(age, Vec::clone(&live)));
        }
    }

    pub(crate) async fn policies(&self, workspace: &str) -> Result<Vec<RigPolicy>, Refusal> {
        Ok(Api::namespaced(self.records.clone(), workspace).list(&ListParams::default()).await?.items)
    }

    pub(crate) async fn record_refusal(
        &self,
        who: &Principal,
        rig: &Rig,
        intent: &Intent,
        refusal: Refusal,
    ) -> Refusal {
        // These only mean "ask again", and the action gets its row when it does.
        if matches!(refusal.code, Code::Provisioning | Code::NotReady) {
            return refusal;
        }
        Refusal { seq: self.write_row(who, rig, intent, refusal.code.describe().0).await.ok(), ..refusal }
    }

    pub(crate) async fn write_row(
        &self,
        who: &Principal,
        rig: &Rig,
        intent: &Intent,
        outcome: &'static str,
    ) -> Result<u64, Refusal> {
        if outcome == "ok" && intent.effect == Effect::Mutates && !who.has_opened(rig) {
            self.mark(rig)?;
        }
        let owner = Owner::of(rig);
        self.write_row_of(who, &id_of(rig), owner, intent, outcome).await
    }

    /// From now on, each of the rig's pushes needs its opener's approval.
    pub(crate) fn mark(&self, rig: &Rig) -> Result<(), Refusal> {
        let marked = self.driver.work(&id_of(rig)).mark();
        marked.map_err(|cause| {
            Code::Unavailable.because(format!("nothing was done, since the data directory cannot be written: {cause}"))
        })
    }

    pub(crate) async fn write_row_of(
        &self,
        who: &Principal,
        id: &Id,
        owner: Owner,
        intent: &Intent,
        outcome: &'static str,
    ) -> Result<u64, Refusal> {
        let holder = who.token.as_ref().and_then(|mark| mark.split('/').next()).unwrap_or(rigs_crds::OWNER_NAME);
        let row = Row {
            id: id.to_string(),
            workspace: owner.workspace,
            rig: owner.name,
            principal: who.name.clone(),
            role: who.role.to_string(),
            token: holder.to_owned(),
            action: intent.verb.clone(),
            outcome,
            detail: intent.redacted.clone(),
        };
        let written = self.audit.append(row).await;
        written.map_err(|cause| {
            Code::Unavailable.because(format!("nothing was done, since the audit log cannot be written: {cause}"))
        })
    }

    async fn hold_awake(&self, mut rig: Rig, give_up: Instant) -> Result<(Rig, Hold), Refusal> {
        loop {
            check_open(&rig)?;
            if Instant::now() >= give_up {
                return Err(not_ready(&rig));
            }
            let lease = async {
                match rig.spec.surface.is_vm() {
                    true => self.driver.lease(&id_of(&rig)).await.map(|lease| Hold::Vm(lease.into())),
                    false => self.phones.lease(&id_of(&rig)).await.map(Hold::Phone),
                }
            };
            match timeout_at(give_up, lease).await {
                Ok(Ok(lease)) => return Ok((rig, lease)),
                Ok(Err(LeaseError::Unavailable(cause))) => {
                    return Err(Code::Unavailable.because("the rig cannot run").quoting(cause));
                }
                // The controller has yet to catch up with the record, or the record with the machine.
                Ok(Err(LeaseError::Gone | LeaseError::HeldAsleep)) => sleep(Duration::from_millis(2)).await,
                Err(_) => {}
            }
            let named = Named::of(&rig);
            rig = self.find(&named).await?.filter(|now| now.uid() == rig.uid()).ok_or_else(|| named.not_found())?;
        }
    }
}

pub fn check_live(rig: &Rig) -> Result<(), Refusal> {
    let (name, status) = (rig.name_any(), rig.status.as_ref());
    match status.map(|status| status.phase) {
        Some(phase) if phase.is_over() => {
            let end = if phase == Phase::Failed { "has failed" } else { "is closed" };
            Err(Code::RigClosed
                .because(format!("the rig {name} {end}"))
                .quoting(status.map_or("", |status| &status.message)))
        }
        _ if rig.spec.state() == DesiredState::Closed || rig.metadata.deletion_timestamp.is_some() => {
            Err(Code::RigClosed.because(format!("the rig {name} is closed")))
        }
        _ => Ok(()),
    }
}

fn check_open(rig: &Rig) -> Result<(), Refusal> {
    let (name, state) = (rig.name_any(), check_live(rig).map(|()| rig.spec.state())?);
    match state {
        DesiredState::Running => Ok(()),
        _ => Err(Code::RigAsleep
            .because(format!("the rig {name} is {state}, as its spec asks; `rigctl wake {name}` wakes it"))),
    }
}

fn not_ready(rig: &Rig) -> Refusal {
    let status = rig.status.clone().unwrap_or_default();
    let (code, otherwise) = match status.phase {
        Phase::Provisioning => (Code::Provisioning, "starting"),
        Phase::Ready => (Code::NotReady, "waiting for its guest to answer"),
        _ => (Code::NotReady, "waking"),
    };
    let is_ready = rigs_crds::is_ready(&status.conditions);
    let message = if status.message.is_empty() || is_ready { otherwise } else { &status.message };
    code.because(format!("rig/{}", rig.name_any())).quoting(message)
}
