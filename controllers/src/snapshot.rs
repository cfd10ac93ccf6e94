//! The RigSnapshot loop: take it once, when its rig can be saved, and delete its files with its record.

use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::controller::Action;
use kube::{ResourceExt, Result};
use rigs_crds::{FAILED, Phase, READY, RIG_UID_ANNOTATION, Rig, RigSnapshot, is_ready, set_condition};

use crate::mirror::{self, Mirror};
use crate::records::{holds, is_deleted};
use crate::{Context, id_of, phase_of};

pub const FINALIZER: &str = "rigs.dev/snapshot";

#[derive(Debug, PartialEq)]
enum Verdict {
    Take,
    Ready,
    Waiting(String),
    /// For good: a later try would save another moment than was asked for.
    Failed(String),
}

fn plan(snapshot: &RigSnapshot, saved: bool, rig: Option<Phase>) -> Verdict {
    let conditions = snapshot.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let name = &snapshot.spec.rig;
    match (conditions.iter().find(|condition| condition.reason == FAILED), rig) {
        _ if saved => Verdict::Ready,
        (Some(failed), _) => Verdict::Failed(failed.message.clone()),
        _ if is_ready(conditions) => Verdict::Failed("its files are no longer in the data directory".to_owned()),
        (_, None) => Verdict::Waiting(crate::fleet::waiting_for(name, None)),
        (_, Some(Phase::Provisioning)) => Verdict::Waiting(format!("waiting for the rig {name} to be ready")),
        (_, Some(Phase::Ready | Phase::Parked | Phase::Hibernated)) => Verdict::Take,
        (_, Some(phase)) => Verdict::Failed(format!("the rig {name} is {phase}")),
    }
}

pub async fn run(context: Arc<Context>, snapshots: Mirror<RigSnapshot>, rigs: Mirror<Rig>) {
    let sources = snapshots.naming(&rigs, |snapshot| {
        snapshot.status.as_ref().is_none_or(|it| it.id.is_none()).then_some(&snapshot.spec.rig)
    });
    let reconcile = |snapshot: Arc<RigSnapshot>, context: Arc<Context>| {
        let is_here = match snapshot.status.as_ref().and_then(|status| status.host.as_ref()) {
            _ if context.fleet.is_none() => true,
            Some(host) => *host == context.host_name,
            None => rigs.beside(&*snapshot, &snapshot.spec.rig).is_some(),
        };
        async move { if is_here { reconcile(snapshot, context).await } else { Ok(Action::await_change()) } }
    };
    snapshots.controller().reconcile_on(sources).run(reconcile, mirror::retry, context).for_each(async |_| {}).await;
}

async fn reconcile(snapshot: Arc<RigSnapshot>, context: Arc<Context>) -> Result<Action> {
    let (Context { records, driver, .. }, id) = (&*context, id_of(&*snapshot));
    if is_deleted(&*snapshot) {
        if let Err(error) = driver.stock().delete_snapshot(&id).await {
            tracing::warn!(%id, "cannot delete a snapshot, so the sweep will: {error}");
        }
        if holds(&*snapshot, FINALIZER) {
            records.set_finalizer(&*snapshot, FINALIZER, false).await?;
        }
        return Ok(Action::await_change());
    }
    // As with a rig, the write also proves that this copy is not stale. It costs nothing when it changes nothing.
    let snapshot = records.set_finalizer(&*snapshot, FINALIZER, true).await?;
    let rig = records.beside::<Rig>(&snapshot).get_opt(&snapshot.spec.rig).await?;
    let is_meant = |rig: &Rig| {
        snapshot.annotations().get(RIG_UID_ANNOTATION).is_none_or(|uid| rig.metadata.uid.as_ref() == Some(uid))
    };
    let rig = rig.filter(is_meant);
    let mut verdict = plan(&snapshot, driver.stock().saved_snapshot(&id).is_some(), rig.as_ref().map(phase_of));
    if let (Verdict::Take, Some(rig)) = (&verdict, &rig) {
        verdict = driver.snapshot(&id_of(rig), &id).await.map_or_else(Verdict::Failed, |()| Verdict::Ready);
    }

    let mut status = snapshot.status.clone().unwrap_or_default();
    status.observed_generation = snapshot.metadata.generation;
    if let Some(saved) = driver.stock().saved_snapshot(&id).filter(|_| status.id.is_none()) {
        (status.id, status.host) = (Some(id.to_string()), Some(context.host_name.clone()));
        (status.surface, status.size_bytes) = (Some(saved.surface), Some(saved.bytes));
        status.conversation = rig.and_then(|rig| rig.spec.conversation);
        status.taken_at = Some(Time(Timestamp::now()));
    }
    let (reason, message) = match &verdict {
        Verdict::Ready | Verdict::Take => ("Saved", ""),
        Verdict::Waiting(message) => ("Waiting", &**message),
        Verdict::Failed(message) => (FAILED, &**message),
    };
    set_condition(
        &mut status.conditions,
        READY,
        verdict == Verdict::Ready,
        reason,
        message,
        status.observed_generation,
    );
    if snapshot.status.as_ref() != Some(&status) {
        records.set_status(&snapshot, &status).await?;
    }
    Ok(Action::await_change())
}
