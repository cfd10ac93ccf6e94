//! Forgetting: closed records, the logs of machines that are gone, and the cache beyond its budget.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};
use rigs_crds::{Rig, RigHost};

use crate::mirror::Mirror;
use crate::{Context, host_of, phase_of};

const EVERY: Duration = Duration::from_secs(60);

fn is_due(rig: &Rig, retention: Duration, now: SystemTime) -> bool {
    let closed_at = rig.status.as_ref().filter(|status| status.phase.is_final()).and_then(|it| it.closed_at.as_ref());
    closed_at.is_some_and(|time| now.duration_since(time.0.into()).is_ok_and(|age| age >= retention))
}

pub async fn of_records(context: Arc<Context>, rigs: Mirror<Rig>, hosts: Mirror<RigHost>) {
    rigs.ready().await;
    in_rounds(&hosts, async || {
        let retention = |rig: &Rig| hosts.spec_of(host_of(rig).unwrap_or(&context.host_name)).closed_retention();
        for rig in rigs.matching(|rig| phase_of(rig).is_final() && is_due(rig, retention(rig), (context.clock)())) {
            // The name may have been given to a new rig since the cache saw it.
            let only_this =
                DeleteParams::default().preconditions(Preconditions { uid: rig.uid(), resource_version: None });
            if let Err(error) = context.records.beside::<Rig>(&*rig).delete(&rig.name_any(), &only_this).await {
                tracing::debug!(rig = rig.name_any(), "a closed record was not deleted: {error}");
            }
        }
    })
    .await;
}

pub async fn of_files(context: Arc<Context>, hosts: Mirror<RigHost>) {
    in_rounds(&hosts, async || {
        let host = hosts.spec_of(&context.host_name);
        context.driver.stock().trim(host.cache_budget().bytes(), host.log_retention()).await;
    })
    .await;
}

async fn in_rounds<F: Future<Output = ()>>(hosts: &Mirror<RigHost>, round: impl Fn() -> F) {
    let specs = || -> BTreeMap<_, _> { hosts.all().iter().map(|it| (it.name_any(), it.spec.clone())).collect() };
    let mut changes = hosts.changes();
    hosts.ready().await;
    loop {
        let before = specs();
        round().await;
        let shortest = before.values().map(|spec| spec.closed_retention()).min().unwrap_or(EVERY);
        // In a fleet, some host's status changes all the time.
        let edited = async { while changes.recv_many(&mut Vec::new(), usize::MAX).await > 0 && specs() == before {} };
        let _ = tokio::time::timeout(shortest.clamp(Duration::from_secs(1), EVERY), edited).await;
    }
}
