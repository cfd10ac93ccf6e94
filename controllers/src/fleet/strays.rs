//! Records that no host looks after, because their rig is on none or their host is gone. The leader says so in them.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::Result;
use kube::runtime::controller::Action;
use rigs_crds::{Condition, DevDomain, EgressAllowlist, FAILED, PortForward, READY, Rig, RigSnapshot, set_condition};
use serde::Serialize;
use serde_json::json;
use tokio::task::JoinSet;

use super::{Fleet, waiting_for};
use crate::mirror::{self, Mirror};
use crate::records::{Namespaced, holds, is_deleted};
use crate::{Context, host_of, snapshot};

/// Nothing says when a record's host or rig goes.
const RECHECK: Duration = Duration::from_secs(5);

/// Whether it holds, its reason and its message.
type Ready = (bool, &'static str, String);

struct Judge {
    context: Arc<Context>,
    fleet: Arc<Fleet>,
    rigs: Mirror<Rig>,
}

pub fn start(context: &Arc<Context>, fleet: &Arc<Fleet>, rigs: &Mirror<Rig>, tasks: &mut JoinSet<()>) {
    let judge = Arc::new(Judge { context: context.clone(), fleet: fleet.clone(), rigs: rigs.clone() });
    let (lists, forwards, domains) = (fleet.watches.all(tasks), fleet.watches.all(tasks), fleet.watches.all(tasks));
    tasks.spawn(judge.clone().run(lists, &[], |judge, list: &EgressAllowlist| {
        let is_stray = list.spec.rig.as_ref().is_none_or(|rig| judge.waiting(list, rig).is_some());
        is_stray.then(|| (true, "InForce", String::new()))
    }));
    tasks.spawn(judge.clone().run(forwards, &["hostPort", "lanPort"], |judge, it: &PortForward| {
        judge.waiting(it, &it.spec.rig).filter(|_| judge.fleet.listener_of(it).is_none())
    }));
    tasks.spawn(judge.clone().run(domains, &["httpUrl", "httpsUrl"], |judge, it: &DevDomain| {
        judge.waiting(it, &it.spec.rig).filter(|_| judge.fleet.listener_of(it).is_none())
    }));
    tasks.spawn(judge.run(fleet.mirrors.snapshots.clone(), &[], |judge, it: &RigSnapshot| {
        let status = it.status.clone().unwrap_or_default();
        let failure = status.conditions.into_iter().find(|condition| condition.reason == FAILED);
        match status.host {
            Some(host) => {
                judge.fleet.peer(&host).is_none().then(|| (false, FAILED, format!("its host {host} was deleted")))
            }
            None => {
                judge.waiting(it, &it.spec.rig).map(|waiting| failure.map_or(waiting, |it| (false, FAILED, it.message)))
            }
        }
    }));
}

impl Judge {
    /// `None` if the rig is on a host.
    fn waiting(&self, record: &impl Namespaced, name: &str) -> Option<Ready> {
        let rig = self.rigs.beside(record, name);
        let is_placed = rig.as_deref().and_then(host_of).is_some_and(|host| self.fleet.peer(host).is_some());
        (!is_placed).then(|| (false, "Waiting", waiting_for(name, rig.as_deref())))
    }

    /// `verdict` is `None` for a record that a host looks after. A stray loses the fields `cleared` of its status.
    async fn run<K: Namespaced + Serialize>(
        self: Arc<Self>,
        records: Mirror<K>,
        cleared: &'static [&'static str],
        verdict: fn(&Self, &K) -> Option<Ready>,
    ) {
        self.rigs.ready().await;
        let reconcile = move |record: Arc<K>, judge: Arc<Self>| async move {
            if let Some(ready) = verdict(&judge, &record) {
                judge.report(&*record, ready, cleared).await?;
            }
            Ok(Action::requeue(RECHECK))
        };
        records.controller().run(reconcile, mirror::retry, self).for_each(|_| async {}).await;
    }

    async fn report<K: Namespaced + Serialize>(&self, record: &K, ready: Ready, cleared: &[&str]) -> Result<()> {
        let records = &self.context.records;
        if is_deleted(record) && holds(record, snapshot::FINALIZER) {
            return records.set_finalizer(record, snapshot::FINALIZER, false).await.map(drop);
        }
        let (recorded, generation) = (json!(record)["status"].take(), record.meta().generation);
        let mut conditions: Vec<Condition> = serde_json::from_value(recorded["conditions"].clone()).unwrap_or_default();
        set_condition(&mut conditions, READY, ready.0, ready.1, &ready.2, generation);
        let mut status = json!({"conditions": conditions, "observedGeneration": generation});
        if status["conditions"] != recorded["conditions"] {
            cleared.iter().for_each(|field| status[field] = json!(null));
            records.set_status(record, &status).await?;
        }
        Ok(())
    }
}
