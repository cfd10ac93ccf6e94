//! Records that are read afresh for each request are in force as soon as they exist. This loop only says so.

use std::sync::Arc;

use futures::StreamExt;
use kube::runtime::controller::Action;
use rigs_crds::{READY, ReadyStatus, set_condition};

use crate::Context;
use crate::mirror::{self, Mirror};
use crate::records::Namespaced;

pub async fn run<K: Namespaced>(context: Arc<Context>, records: Mirror<K>, status_of: fn(&K) -> Option<&ReadyStatus>) {
    let reconcile = move |record: Arc<K>, context: Arc<Context>| async move {
        mark_ready(&context, &*record, status_of(&record)).await.map(|()| Action::await_change())
    };
    records.controller().run(reconcile, mirror::retry, context).for_each(|_| async {}).await;
}

pub async fn mark_ready(
    context: &Context,
    record: &impl Namespaced,
    recorded: Option<&ReadyStatus>,
) -> kube::Result<()> {
    let status = in_force(record, recorded);
    if recorded != Some(&status) {
        context.records.set_status(record, &status).await?;
    }
    Ok(())
}

pub fn in_force(record: &impl Namespaced, recorded: Option<&ReadyStatus>) -> ReadyStatus {
    let mut status =
        ReadyStatus { observed_generation: record.meta().generation, ..recorded.cloned().unwrap_or_default() };
    set_condition(&mut status.conditions, READY, true, "InForce", "", status.observed_generation);
    status
}
