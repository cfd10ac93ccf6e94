//! The Rig loop. [`plan`] decides the next move from plain data; this module only looks and acts.

mod ending;
mod events;
mod idle;
mod plan;
mod restart;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::runtime::controller::Action;
use kube::runtime::reflector::ObjectRef;
use kube::{ResourceExt, Result};
use rigs_crds::{EgressStatus, Phase, Rig, RigStatus, opening_token};
use rigs_driver::Step;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

pub use self::ending::{Ending, of as ending_of};
pub use self::events::DomainEvent;
pub use self::plan::{Move, Situation, Surroundings, plan};
pub use self::status::without_machine;
use crate::mirror::{self, Mirror, Record};
use crate::records::{Records, is_deleted};
use crate::{Context, id_of, phase_of};

/// A step that ends within this time is never seen in the status, which saves a write and a round of the watch.
const QUICK_STEP: Duration = Duration::from_millis(250);
/// More than any real sequence of moves takes.
const MAX_MOVES: usize = 16;

/// `triggers` names the rigs whose surroundings have changed.
pub async fn run(
    context: Arc<Context>,
    rigs: Mirror<Rig>,
    triggers: impl Stream<Item = ObjectRef<Rig>> + Send + 'static,
    everything: mpsc::UnboundedReceiver<()>,
) {
    let reconcile = async |rig: Arc<Rig>, context: Arc<Context>| {
        // It was given to an earlier host of this name. The leader fails it, and only then may it be cleared away.
        if !context.owns(&rig) && !phase_of(&rig).is_final() {
            return Ok(Action::await_change());
        }
        // The watch is about to bring the version after it. Acting on this one would only cost a write that fails.
        if context.superseded.lock().unwrap().remove(&id_of(&*rig)).is_some_and(|it| Some(it) == rig.resource_version())
        {
            return Ok(Action::requeue(QUICK_STEP));
        }
        let started = Instant::now();
        let outcome = reconcile(&context, Rig::clone(&rig), plan).await;
        context.metrics.reconciled(started.elapsed());
        Ok(outcome?.map_or_else(Action::await_change, Action::requeue))
    };
    rigs.controller()
        .reconcile_on(crate::network::machine_changes(&context))
        .reconcile_on(triggers)
        .reconcile_all_on(mirror::stream(everything))
        .run(reconcile, mirror::retry, context)
        .for_each(async |_| {})
        .await;
}

/// Makes moves until there is none to make, and returns when to look again.
pub async fn reconcile(
    context: &Context<impl Records>,
    mut rig: Rig,
    plan: fn(&Situation) -> Move,
) -> Result<Option<Duration>> {
    let (Context { records, driver, ledger, metrics, .. }, id) = (context, id_of(&rig));
    let mut surroundings = look_around(context, &rig).await?;
    for _ in 0..MAX_MOVES {
        let machine = driver.observe(&id);
        if machine.is_none() && phase_of(&rig) == Phase::Closing {
            surroundings.failed_rescue = driver.failed_rescue(&id);
        }
        match plan(&Situation {
            rig: &rig,
            machine: machine.as_ref(),
            surroundings: &surroundings,
            now: (context.clock)(),
        }) {
            Move::Rest(recheck) => return Ok(recheck),
            Move::SetDeadline(deadline) => driver.set_deadline(&id, deadline),
            Move::Release => {
                context.seats.forget(&rig);
                return records.hold(&rig, false).await.map(|_| None);
            }
            Move::Record(mut status) => {
                if let Some(egress) = context.egress.get().filter(|_| status.phase == Phase::Ready) {
                    // Refusals are the egress loop's to write: it takes those in the status to have had their event.
                    let refused = status.egress.as_ref().map(|it| it.refused.clone()).unwrap_or_default();
                    status.egress =
                        egress.report(&rig).await.map(|it| EgressStatus { refused, ..it }).or(status.egress);
                }
                let opening = rig.resource_version().filter(|_| phase_of(&rig) == Phase::Provisioning);
                rig = record(records, &rig, &status, surroundings.last_agent.as_deref()).await?;
                if let Some(version) = opening.filter(|_| context.fleet.is_some() && status.phase == Phase::Ready) {
                    context.superseded.lock().unwrap().insert(id.clone(), version);
                }
                if status.phase != Phase::Provisioning {
                    metrics.opened(&id, status.phase == Phase::Ready);
                }
            }
            Move::Take(step) => {
                let memory = match &step {
                    Step::Start(blueprint) => {
                        // The finalizer comes before the machine. The write also proves that this copy is not stale.
                        metrics.opening(&id);
                        rig = records.hold(&rig, true).await?;
                        Some(blueprint.spec.memory().bytes())
                    }
                    Step::Wake | Step::Restart => machine.filter(|it| it.pid.is_none()).map(|it| it.memory),
                    _ => None,
                };
                match memory {
                    Some(memory) => {
                        let host = match &context.fleet {
                            // So that a host that is cut off can still wake its rigs.
                            Some(fleet) => fleet.mirrors.hosts.spec_of(&context.host_name),
                            None => records.host().await?,
                        };
                        surroundings.shortage = ledger.admit(&**driver, &host, &id, memory, step).err()
                    }
                    None => driver.submit(&id, step),
                }
                let _ = timeout(QUICK_STEP, driver.settled(&id)).await;
            }
        }
    }
    Ok(Some(Duration::from_secs(1)))
}

pub async fn record(records: &impl Records, rig: &Rig, status: &RigStatus, last_agent: Option<&str>) -> Result<Rig> {
    for event in events::between(rig, status, last_agent) {
        records.publish(rig, &event).await?;
    }
    let written = records.write_status(rig, status).await?;
    if phase_of(rig) != status.phase {
        let (workspace, id, phase) = (rig.namespace(), id_of(rig), status.phase);
        tracing::info!(workspace, rig = rig.name_any(), %id, %phase, detail = status.message, "phase changed");
    }
    Ok(written)
}

async fn look_around(context: &Context<impl Records>, rig: &Rig) -> Result<Surroundings> {
    let (records, workspace, phase) = (&context.records, rig.namespace().unwrap_or_default(), phase_of(rig));
    let shutting_down = context.shutting_down.load(Ordering::SeqCst);
    let mut seen = Surroundings { host: context.host_name.clone(), shutting_down, ..Surroundings::default() };
    let seat = context.seats.of(rig);
    (seen.controller, seen.last_agent) = (seat.holder(), seat.last_agent());
    if phase.is_over() {
        return Ok(seen);
    }
    if is_deleted(rig) {
        seen.workspace_gone = records.workspace_is_gone(&workspace).await?;
        return Ok(seen);
    }
    // A cluster is asked only if a mirror raises a doubt, so a rig at rest costs it nothing, and needs nothing of it.
    let mirrors = context.fleet.as_ref().map(|fleet| &fleet.mirrors);
    if let Some((name, uid)) = opening_token(rig)
        && !mirrors.is_some_and(|mirrors| vouches_for(&mirrors.tokens, rig, name, uid))
    {
        seen.workspace_gone = records.token_uid(&workspace, name).await?.is_none_or(|now| now != uid);
    }
    seen.untethered = context.tethers.has_let_go_of(rig);
    if let Some(name) = &rig.spec.conversation {
        seen.conversation = match (rig.status.as_ref().and_then(|status| status.conversation_uid.clone()), mirrors) {
            (Some(uid), Some(mirrors)) if vouches_for(&mirrors.conversations, rig, name, &uid) => Some(uid),
            (known, _) => records.conversation(&workspace, name, known.is_none()).await?,
        };
    }
    if phase == Phase::Provisioning {
        seen.allow_emulation = records.host().await?.allow_emulation();
        if context.driver.observe(&id_of(rig)).is_none() {
            seen.image = records.image(rig).await?;
            if context.fleet.is_some() {
                context.copies.provide(&mut seen.image, rig, &context.driver, seen.allow_emulation);
            }
        }
        if let Some(name) = &rig.spec.from_snapshot {
            seen.snapshot = records.snapshot(&workspace, name).await?;
        }
    }
    Ok(seen)
}

fn vouches_for<K: Record>(records: &Mirror<K>, rig: &Rig, name: &str, uid: &str) -> bool {
    records.beside(rig, name).is_some_and(|it| !is_deleted(&*it) && it.meta().uid.as_deref() == Some(uid))
}
