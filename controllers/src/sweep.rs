//! The orphan sweep: a reconciler whose input is what lies on the disk.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use kube::Result;
use rigs_crds::{Rig, RigSnapshot};
use rigs_driver::{Id, Step};
use tokio::time::sleep;

use crate::mirror::Mirror;
use crate::records::Records;
use crate::{Context, id_of};

const EVERY: Duration = Duration::from_secs(30);

/// The things that have no record. A cache can only clear a suspect; to convict one takes a fresh list.
///
/// A record exists before its thing does, so a list that is made after `present` misses no living one.
async fn orphans(
    mut present: Vec<Id>,
    cached: HashSet<Id>,
    fresh: impl Future<Output = Result<HashSet<Id>>>,
) -> Result<Vec<Id>> {
    present.retain(|id| !cached.contains(id));
    if !present.is_empty() {
        let recorded = fresh.await?;
        present.retain(|id| !recorded.contains(id));
    }
    Ok(present)
}

pub async fn machines(context: &Context<impl Records>, cached: HashSet<Id>) -> Result<()> {
    let present = context.driver.machines().into_iter().map(|machine| machine.id).collect();
    for id in orphans(present, cached, context.records.rig_ids()).await? {
        tracing::warn!(%id, "destroying a machine that has no record");
        context.driver.submit(&id, Step::Destroy);
    }
    Ok(())
}

async fn snapshots(context: &Context, cached: HashSet<Id>) -> Result<()> {
    for id in
        orphans(context.driver.stock().snapshots(), cached, context.records.ids::<RigSnapshot>(&Default::default()))
            .await?
    {
        let outcome = context.driver.stock().delete_snapshot(&id).await;
        tracing::warn!(%id, ?outcome, "deleting a snapshot that has no record");
    }
    Ok(())
}

pub async fn run(context: Arc<Context>, rigs: Mirror<Rig>, saved: Mirror<RigSnapshot>) {
    let mut changes = rigs.changes();
    loop {
        context.driver.survey().await;
        let swept = machines(&context, rigs.all().iter().map(|rig| id_of(&**rig)).collect()).await;
        if let Err(error) = swept.and(snapshots(&context, saved.all().iter().map(|it| id_of(&**it)).collect()).await) {
            tracing::warn!("the sweep could not list the records: {error}");
        }
        // A record that goes while its machine lives has had its finalizer torn off.
        let orphaned = async {
            while let Some(rig) = changes.recv().await {
                let gone = || {
                    rigs.get(rig.metadata.namespace.as_deref(), rig.metadata.name.as_deref().unwrap_or_default())
                        .is_none()
                };
                if gone() && context.driver.observe(&id_of(&*rig)).is_some() {
                    return;
                }
            }
        };
        tokio::select! { () = sleep(EVERY) => {}, () = orphaned => {} }
    }
}
