//! Forgetting: closed records, the logs of machines that are gone, and the cache beyond its budget.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};
use rigs_crds::{Rig, RigHost};

use crate::Context;
use crate::mirror::Mirror;

const EVERY: Duration = Duration::from_secs(60);

fn is_due(rig: &Rig, retention: Duration, now: SystemTime) -> bool {
    let closed_at = rig.status.as_ref().filter(|status| status.phase.is_final()).and_then(|it| it.closed_at.as_ref());
    closed_at.is_some_and(|time| now.duration_since(time.0.into()).is_ok_and(|age| age >= retention))
}

pub async fn run(context: Arc<Context>, rigs: Mirror<Rig>, hosts: Mirror<RigHost>) {
    let mut host_changes = hosts.changes();
    hosts.ready().await;
    rigs.ready().await;
    loop {
        let host = hosts.spec_of(&context.host_name);
        for rig in rigs.all().iter().filter(|rig| is_due(rig, host.closed_retention(), (context.clock)())) {
            // The name may have been given to a new rig since the cache saw it.
            let only_this =
                DeleteParams::default().preconditions(Preconditions { uid: rig.uid(), resource_version: None });
            if let Err(error) = context.records.beside::<Rig>(&**rig).delete(&rig.name_any(), &only_this).await {
                tracing::debug!(rig = rig.name_any(), "a closed record was not deleted: {error}");
            }
        }
        context.driver.trim(host.cache_budget().bytes(), host.log_retention()).await;
        let pause = host.closed_retention().clamp(Duration::from_secs(1), EVERY);
        let _ = tokio::time::timeout(pause, host_changes.recv()).await;
    }
}
