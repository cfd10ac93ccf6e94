//! The EgressAllowlist loop, and the part of a Rig's status that tells of its gate.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use futures::StreamExt;
use kube::api::ListParams;
use kube::runtime::controller::Action;
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Client, ResourceExt, Result};
use rigs_crds::{EgressAllowlist, EgressStatus, Phase, Refusal, Rig, Surface};
use rigs_driver::{Driver, Id, Owner};
use rigs_gate::{Gate, Host, Reason};
use rigs_ports::Portal;
use serde_json::json;

use super::neighbours::OfBrowser;
use super::{Verdict, is_open, machine_changes, rules};
use crate::mirror::{self, Mirror};
use crate::records::Records;
use crate::rig::DomainEvent;
use crate::{Context, id_of, phase_of};

/// A rig's refusals become events until it has this many in its status.
const MAX_EVENTS: usize = 16;
const WRITE_PAUSE: Duration = Duration::from_secs(1);

pub struct Enforcer {
    client: Client,
    driver: Arc<dyn Driver>,
    rigs: Mirror<Rig>,
    lists: Mirror<EgressAllowlist>,
    /// Held from reading the mirrors to setting a policy, so that an older one never replaces a newer.
    turn: Mutex<()>,
    /// The rigs whose status was written within the last [`WRITE_PAUSE`].
    written: Mutex<HashMap<Id, Instant>>,
    pub(super) portal: Arc<OnceLock<Portal>>,
}

impl Enforcer {
    pub fn new(client: Client, driver: Arc<dyn Driver>, rigs: Mirror<Rig>, lists: Mirror<EgressAllowlist>) -> Self {
        Self { client, driver, rigs, lists, turn: Mutex::default(), written: Mutex::default(), portal: Arc::default() }
    }

    /// Gives the rig's gate its rules. Until the first time, the gate lets connections wait.
    async fn enforce(&self, rig: &Rig) -> Option<Gate> {
        let network = self.driver.network(&id_of(rig))?;
        let (gate, registries) = (network.gate, network.registries?);
        if gate.policy().is_none() {
            self.catch_up(rig).await;
        }
        let _turn = self.turn.lock().unwrap();
        let newest = self.rigs.get(rig.namespace().as_deref(), &rig.name_any()).filter(|it| it.uid() == rig.uid());
        if gate.policy().is_none() {
            let recorded = rig.status.iter().flat_map(|status| &status.egress).flat_map(|egress| &egress.refused);
            gate.refusals().recall(recorded.filter_map(recalled));
            if matches!(rig.spec.surface, Surface::Browser | Surface::Computer) {
                let (rigs, driver, portal) = (self.rigs.clone(), Arc::downgrade(&self.driver), self.portal.clone());
                gate.introduce(OfBrowser { browser: rig.clone(), rigs, driver, portal });
            }
        }
        let mut lists = self.lists.all();
        lists.retain(|list| list.metadata.namespace == rig.metadata.namespace);
        lists.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        let rig = newest.as_deref().unwrap_or(rig);
        let mut policy = rules::policy(rig, lists.iter().map(|list| &**list), &registries);
        policy.0.extend(rules::of_worktree(rig, &network.forges));
        gate.enforce(policy);
        Some(gate)
    }

    /// A rig that runs commands by itself must not outrun the watch of the lists that were written before it.
    async fn catch_up(&self, rig: &Rig) {
        self.lists.ready().await;
        if rig.spec.setup.is_empty() && rig.spec.services.is_empty() && rig.spec.from_snapshot.is_none() {
            return;
        }
        let (mut changes, workspace) = (self.lists.changes(), rig.namespace().unwrap_or_default());
        let stored =
            Api::<EgressAllowlist>::namespaced(self.client.clone(), &workspace).list(&ListParams::default()).await;
        let is_seen = |list: &EgressAllowlist| {
            let seen = self.lists.get(Some(&workspace), &list.name_any());
            seen.is_some_and(|seen| seen.uid() == list.uid() && seen.metadata.generation >= list.metadata.generation)
        };
        let all_seen = async { while !stored.iter().flatten().all(is_seen) && changes.recv().await.is_some() {} };
        let _ = tokio::time::timeout(Duration::from_secs(1), all_seen).await;
    }

    /// How long the rig's next report of refusals must wait.
    fn throttle(&self, rig: &Rig) -> Option<Duration> {
        let mut written = self.written.lock().unwrap();
        written.retain(|_, at| at.elapsed() < WRITE_PAUSE);
        written.get(&id_of(rig)).map(|at| WRITE_PAUSE.saturating_sub(at.elapsed()))
    }

    /// Enforces the rig's rules, and returns what its status should say of them.
    pub async fn report(&self, rig: &Rig) -> Option<EgressStatus> {
        if !rig.spec.surface.is_vm() {
            return Some(EgressStatus::default());
        }
        let gate = self.enforce(rig).await?;
        let refused = gate.refusals().all().iter().map(recorded).collect();
        Some(EgressStatus { enforced: true, rules: rules::describe(&*gate.policy()?), refused })
    }
}

fn recorded(refusal: &rigs_gate::Refusal) -> Refusal {
    let (host, reason) = (refusal.host.to_string(), Some(refusal.reason.name().to_owned()));
    Refusal { host, port: refusal.port, count: refusal.count, reason, time: rigs_crds::whole_seconds(refusal.last) }
}

fn recalled(refusal: &Refusal) -> Option<rigs_gate::Refusal> {
    let (host, reason) = (Host::parse(&refusal.host)?, Reason::named(refusal.reason.as_deref()?)?);
    let last = SystemTime::from(refusal.time.as_ref()?.0);
    Some(rigs_gate::Refusal { host, port: refusal.port, reason, count: refusal.count, last })
}

pub async fn run(context: Arc<Context>, rigs: Mirror<Rig>, lists: Mirror<EgressAllowlist>) {
    // A list that has changed or gone may have applied to any rig of its workspace.
    let all = rigs.clone();
    let neighbours = mirror::stream(lists.changes()).flat_map(move |list| {
        let beside = all.all().into_iter().filter(move |rig| rig.metadata.namespace == list.metadata.namespace);
        futures::stream::iter(beside.filter(|rig| is_open(rig)).map(|rig| ObjectRef::from_obj(&*rig)))
    });
    let all = lists.clone();
    let of_phones = mirror::stream(rigs.changes()).flat_map(move |rig| {
        let aimed = if rig.spec.surface.is_vm() { Vec::new() } else { all.matching(|list| list.applies_to(&rig)) };
        futures::stream::iter(aimed.into_iter().map(|list| ObjectRef::from_obj(&*list)))
    });
    let of_rigs = rigs.controller().reconcile_on(machine_changes(&context)).reconcile_on(neighbours);
    tokio::join!(
        of_rigs.run(reconcile_rig, mirror::retry, context.clone()).for_each(async |_| {}),
        lists.controller().reconcile_on(of_phones).run(reconcile_list, mirror::retry, context).for_each(async |_| {}),
    );
}

async fn reconcile_rig(rig: Arc<Rig>, context: Arc<Context>) -> Result<Action> {
    let Some(enforcer) = context.egress.get() else { return Ok(Action::await_change()) };
    let Some(now) = enforcer.report(&rig).await else { return Ok(Action::await_change()) };
    let before = rig.status.as_ref().and_then(|status| status.egress.as_ref());
    // The Rig loop writes the first report along with `ready`, which spares the opening a write.
    let is_opening = phase_of(&rig) == Phase::Provisioning && now.refused.is_empty();
    if is_opening || before == Some(&now) {
        return Ok(Action::await_change());
    }
    // A guest that is refused without pause would otherwise have each write set off the next.
    let counts_only = before.is_some_and(|before| before.rules == now.rules);
    if let Some(wait) = enforcer.throttle(&rig).filter(|_| counts_only) {
        return Ok(Action::requeue(wait));
    }
    let known = before.map_or(&[][..], |before| &before.refused);
    let is_new = |it: &&Refusal| !known.iter().any(|old| (&old.host, old.port) == (&it.host, it.port));
    let owner = Owner::of(&rig);
    for refusal in now.refused.iter().filter(is_new).take(MAX_EVENTS.saturating_sub(known.len())).filter_map(recalled) {
        let key =
            format!("refused-{}", &rigs_images::key(&[format!("{}:{}", refusal.host, refusal.port).as_bytes()])[..8]);
        let message = refusal.explain(&owner.as_arguments());
        context.records.publish(&rig, &DomainEvent { key, reason: "EgressRefused", message, is_warning: true }).await?;
    }
    context.records.set_status(&*rig, &json!({"egress": now})).await?;
    enforcer.written.lock().unwrap().insert(id_of(&*rig), Instant::now());
    Ok(Action::await_change())
}

/// A list is ready once the gates that it applies to have it.
async fn reconcile_list(list: Arc<EgressAllowlist>, context: Arc<Context>) -> Result<Action> {
    let Some(enforcer) = context.egress.get() else { return Ok(Action::await_change()) };
    enforcer.rigs.ready().await;
    let mut phones = Vec::new();
    for rig in enforcer.rigs.all().iter().filter(|rig| list.applies_to(rig)) {
        enforcer.enforce(rig).await;
        phones.extend((!rig.spec.surface.is_vm() && is_open(rig)).then(|| rig.name_any()));
    }
    phones.sort();
    let no_effect =
        format!("it has no effect on {}: Android and iOS rigs are not isolated, and have no gate", phones.join(", "));
    let verdict = match (phones.is_empty(), &list.spec.rig) {
        (true, _) => Verdict(true, "InForce", String::new()),
        (false, None) => Verdict(true, "InForce", no_effect),
        (false, Some(_)) => Verdict(false, rigs_crds::FAILED, no_effect),
    };
    // The leader speaks for a list that names no rig of any host.
    if context.fleet.is_some() && list.spec.rig.as_ref().is_none_or(|rig| enforcer.rigs.beside(&*list, rig).is_none()) {
        return Ok(Action::await_change());
    }
    let mut status = list.status.clone().unwrap_or_default();
    status.observed_generation = list.metadata.generation;
    verdict.record(&mut status.conditions, &*list);
    if list.status.as_ref() != Some(&status) {
        context.records.set_status(&*list, &status).await?;
    }
    Ok(Action::await_change())
}
