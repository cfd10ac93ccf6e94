//! Where the rigs of other hosts are. A host watches a workspace only while it is asked about it, so that a write to a
//! rig does not go to every host, and an action still costs the cluster nothing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::Api;
use rigs_crds::Rig;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::{CATCH_UP, Fleet};
use crate::mirror::Mirror;
use crate::{host_of, id_of, phase_of};

const KEPT_UNUSED: Duration = Duration::from_mins(10);
const POLL: Duration = Duration::from_millis(5);

struct Watched {
    rigs: Mirror<Rig>,
    last_used: Instant,
    _task: JoinSet<()>,
}

#[derive(Default)]
pub struct Directory(Mutex<HashMap<String, Watched>>);

impl Directory {
    pub fn forget_unused(&self) {
        self.0.lock().unwrap().retain(|_, watched| watched.last_used.elapsed() < KEPT_UNUSED);
    }
}

fn is_live(rig: &Rig) -> bool {
    !phase_of(rig).is_final()
}

impl Fleet {
    /// Those of every host. Empty if the cluster does not answer.
    pub(crate) async fn rigs_in(&self, workspace: &str) -> Mirror<Rig> {
        let watch = || {
            let (api, mut _task) = (Api::namespaced(self.watches.client.clone(), workspace), JoinSet::new());
            Watched { rigs: self.watches.some(api, Default::default(), &mut _task), last_used: Instant::now(), _task }
        };
        let rigs = {
            let mut all = self.directory.0.lock().unwrap();
            let watched = all.entry(workspace.to_owned()).or_insert_with(watch);
            watched.last_used = Instant::now();
            watched.rigs.clone()
        };
        let _ = timeout(CATCH_UP, rigs.ready()).await;
        rigs
    }

    /// The rig of this name or id. One that has no host yet is given this long to get one.
    pub async fn find(&self, workspace: &str, name: &str, patience: Duration) -> Option<Arc<Rig>> {
        if let Some(own) = self.own_rig(workspace, name).filter(|rig| is_live(rig)) {
            return Some(own);
        }
        let rigs = self.rigs_in(workspace).await;
        let seen = rigs.get(Some(workspace), name);
        let mut rig = match seen.clone().filter(|rig| is_live(rig)) {
            Some(live) => live,
            // It may be so new that the watch has yet to tell.
            None => match Api::<Rig>::namespaced(self.watches.client.clone(), workspace).get_opt(name).await {
                Ok(Some(fresh)) => fresh.into(),
                _ => seen.or_else(|| rigs.matching(|rig| id_of(rig).as_str() == name).pop())?,
            },
        };
        let give_up = Instant::now() + patience;
        while host_of(&rig).is_none() && is_live(&rig) && Instant::now() < give_up {
            sleep(POLL).await;
            rig = rigs.get(Some(workspace), name).filter(|now| now.metadata.uid == rig.metadata.uid).unwrap_or(rig);
        }
        Some(rig)
    }

    /// Where its live rigs are, or are meant to go.
    pub async fn host_of_conversation(&self, workspace: &str, name: &str) -> Option<String> {
        let is_member = |rig: &Rig| {
            let place = (rig.metadata.namespace.as_deref(), rig.spec.conversation.as_deref());
            place == (Some(workspace), Some(name)) && is_live(rig)
        };
        if !self.mirrors.rigs.matching(is_member).is_empty() {
            return Some(self.host_name().to_owned());
        }
        let members = self.rigs_in(workspace).await.matching(is_member);
        let placed = members.iter().find_map(|rig| host_of(rig));
        placed.or_else(|| members.iter().find_map(|rig| self.listener_of(&**rig))).map(String::from)
    }
}
