//! Many hosts on one cluster.
//!
//! | Part | Concern | Runs on |
//! |---|---|---|
//! | [`membership`] | This host's RigHost and Lease | Every host |
//! | [`election`] | Who leads | Every host |
//! | [`directory`] | Where the rigs of other hosts are | Hosts that are asked about them |
//! | [`liveness`] | Which hosts still renew their Lease | The leader |
//! | [`placement`] | A host for each new rig, and the fate of the rigs of hosts that are silent or gone | The leader |
//! | [`strays`] | Other records that no host looks after | The leader |
//!
//! A rig gets its host in one write that fails if the record has changed, and never gets another. So neither a stale
//! leader nor a host that comes back can make it run twice.

mod directory;
mod election;
mod liveness;
mod membership;
mod placement;
mod strays;

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use kube::api::ListParams;
use kube::runtime::watcher;
use kube::{Api, Client, Resource, ResourceExt};
use rigs_crds::{Conversation, Kind, Peer, Rig, RigHost, RigPolicy, RigSpec, RigToken, made_on};
use rigs_driver::Id;
use rigs_ports::Door;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use self::directory::Directory;
use crate::mirror::{Mirror, Mirrors, Watches};
use crate::records::{Namespaced, placed_on};
use crate::{host_of, id_of, phase_of};

/// Holds the Leases.
const NAMESPACE: &str = "rigs-system";
/// A host that has lost the cluster does not hear of revocations, so it honours tokens for no longer than this.
const TOKENS_OUTLAST_CONTACT: Duration = Duration::from_mins(5);
const CATCH_UP: Duration = Duration::from_secs(2);

pub struct Enrolment {
    pub name: String,
    pub peer: Peer,
    pub allow_emulation: bool,
    /// How long this host may be silent before it counts as lost, and before another leads in its place.
    pub lease: Duration,
}

impl Enrolment {
    pub const USUAL_LEASE: Duration = Duration::from_secs(15);
}

/// Gives the way to the ports of a machine on the host of this name.
pub type Doors = Box<dyn Fn(&str, Id) -> Arc<dyn Door> + Send + Sync>;

/// This host's place in a fleet, and what it knows of the rest without asking the cluster.
pub struct Fleet {
    pub(crate) enrolment: Enrolment,
    pub(crate) watches: Watches,
    pub(crate) mirrors: Mirrors,
    /// Of this host's RigHost.
    uid: Mutex<String>,
    last_contact: Mutex<Instant>,
    standing: watch::Sender<membership::Standing>,
    directory: Directory,
    doors: OnceLock<Doors>,
    _tasks: JoinSet<()>,
}

impl Fleet {
    pub async fn join(client: Client, enrolment: Enrolment) -> anyhow::Result<Arc<Self>> {
        let uid = membership::register(&client, &enrolment).await?;
        membership::renew(&client, &enrolment, &uid).await?;
        let (watches, mut tasks) = (Watches::new(client), JoinSet::new());
        let own = watcher::Config::default().fields(&placed_on(&enrolment.name));
        let mirrors = Mirrors::start(&watches, own, &mut tasks);
        let listed = async { tokio::join!(mirrors.hosts.ready(), mirrors.policies.ready(), mirrors.rigs.ready()) };
        let way_out = "check that the kubeconfig's user has the role in manifests/cluster/hosts.yaml";
        anyhow::ensure!(timeout(Duration::from_secs(60), listed).await.is_ok(), "cannot list the records; {way_out}");
        Ok(Arc::new(Self {
            enrolment,
            watches,
            mirrors,
            uid: uid.into(),
            last_contact: Instant::now().into(),
            standing: watch::Sender::default(),
            directory: Directory::default(),
            doors: OnceLock::new(),
            _tasks: tasks,
        }))
    }

    pub fn host_name(&self) -> &str {
        &self.enrolment.name
    }

    pub fn connect_doors(&self, doors: Doors) {
        let _ = self.doors.set(doors);
    }

    pub(crate) fn is(&self, host: &RigHost) -> bool {
        host.metadata.uid.as_ref() == Some(&self.uid.lock().unwrap())
    }

    pub(crate) fn owns(&self, rig: &Rig) -> bool {
        rig.status.as_ref().and_then(|status| status.host_uid.as_ref()) == Some(&self.uid.lock().unwrap())
    }

    /// The rig's host, if that is another one and is still in the fleet.
    pub fn elsewhere<'a>(&self, rig: &'a Rig) -> Option<&'a str> {
        host_of(rig).filter(|host| *host != self.host_name() && self.peer(host).is_some())
    }

    pub fn peer(&self, host: &str) -> Option<Peer> {
        self.mirrors.hosts.get(None, host)?.status.as_ref()?.peer.clone()
    }

    /// The name of the host that shows this certificate.
    pub fn host_with(&self, fingerprint: &str) -> Option<String> {
        let shows_it =
            |host: &RigHost| host.status.iter().flat_map(|it| &it.peer).any(|it| it.fingerprint == fingerprint);
        self.mirrors.hosts.matching(shows_it).first().map(|host| host.name_any())
    }

    pub fn is_lost(&self, host: &str) -> bool {
        self.mirrors.hosts.get(None, host).is_none_or(|host| liveness::is_marked_lost(&host))
    }

    /// Those that were heard from lately.
    pub fn other_hosts(&self) -> Vec<String> {
        let others = self.mirrors.hosts.matching(|host| !self.is(host) && !liveness::is_marked_lost(host));
        others.iter().map(|host| host.name_any()).collect()
    }

    /// A host with room for such a rig, for a request that must reach the rig's host before there is a rig.
    /// Hosts that are given the same `seed` mostly agree.
    pub fn suggest(&self, spec: &RigSpec, seed: &str) -> Option<String> {
        placement::suggest(&self.mirrors.hosts.all(), spec, seed)
    }

    pub fn host_of_snapshot(&self, workspace: &str, name: &str) -> Option<String> {
        self.mirrors.snapshots.get(Some(workspace), name)?.status.as_ref()?.host.clone()
    }

    pub(crate) fn listener_of<'a>(&self, record: &'a impl Resource) -> Option<&'a str> {
        made_on(record).filter(|host| self.peer(host).is_some())
    }

    /// For a rig that has started on another host.
    pub(crate) fn door_of(&self, rig: &Rig) -> Option<Arc<dyn Door>> {
        let host = self.elsewhere(rig).filter(|_| phase_of(rig) != rigs_crds::Phase::Provisioning)?;
        Some(self.doors.get()?(host, id_of(rig)))
    }

    pub fn own_rig(&self, workspace: &str, name: &str) -> Option<Arc<Rig>> {
        self.mirrors.rigs.get(Some(workspace), name)
    }

    pub fn policies(&self, workspace: &str) -> Vec<RigPolicy> {
        let all = self.mirrors.policies.matching(|policy| policy.metadata.namespace.as_deref() == Some(workspace));
        all.into_iter().map(Arc::unwrap_or_clone).collect()
    }

    pub fn conversation(&self, workspace: &str, name: &str) -> Option<Arc<Conversation>> {
        self.mirrors.conversations.get(Some(workspace), name)
    }

    pub fn token(&self, workspace: &str, name: &str) -> Option<Arc<RigToken>> {
        let is_in_touch = self.last_contact.lock().unwrap().elapsed() < TOKENS_OUTLAST_CONTACT;
        self.mirrors.tokens.get(Some(workspace), name).filter(|_| is_in_touch)
    }

    pub fn token_changes(&self) -> impl futures::Stream<Item = Arc<RigToken>> + use<> {
        crate::mirror::stream(self.mirrors.tokens.changes())
    }

    /// After a write: waits until this host goes by the tokens or policies that the cluster has now.
    pub async fn catch_up(&self, kind: &Kind, workspace: &str) {
        if kind == Kind::of::<RigToken>() {
            self.catch_up_on(&self.mirrors.tokens, workspace).await;
        } else if kind == Kind::of::<RigPolicy>() {
            self.catch_up_on(&self.mirrors.policies, workspace).await;
        }
    }

    async fn catch_up_on<K: Namespaced>(&self, mirror: &Mirror<K>, workspace: &str) {
        let mut changes = mirror.changes();
        let api = Api::<K>::namespaced(self.watches.client.clone(), workspace);
        let Ok(stored) = api.list(&ListParams::default()).await else { return };
        let version = |record: &K| (record.uid(), record.meta().generation);
        let stored: std::collections::BTreeSet<_> = stored.iter().map(version).collect();
        let seen = || {
            mirror.matching(|it| it.namespace().as_deref() == Some(workspace)).iter().map(|it| version(it)).collect()
        };
        let _ = timeout(CATCH_UP, async { while stored != seen() && changes.recv().await.is_some() {} }).await;
    }
}

/// What a record says while the rig that it names is not there, or has no machine.
pub fn waiting_for(name: &str, rig: Option<&Rig>) -> String {
    match rig {
        Some(_) => format!("waiting for the rig {name} to start"),
        None => format!("waiting for a rig named {name}"),
    }
}
