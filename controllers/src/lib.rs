//! The loops that keep machines equal to their records. They see the store only through a [`kube::Client`].
//!
//! | Loop | Concern |
//! |---|---|
//! | [`rig`] | One machine for each live Rig, in the state that its spec, its TTL and its idle time call for |
//! | [`budget`] | The memory that all machines take together |
//! | [`sweep`] | Machines and snapshots that have no record |
//! | [`retention`] | Closed records, old logs and the cache |
//! | [`snapshot`] | RigSnapshot |
//! | [`conversation`] | Conversation |
//! | [`network`] | EgressAllowlist, PortForward and DevDomain |
//! | [`host`] | What this host can run |

mod budget;
mod conversation;
mod host;
mod metrics;
mod mirror;
mod network;
mod records;
mod retention;
mod rig;
#[cfg(test)]
mod simulation;
mod snapshot;
mod sweep;
mod tether;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use kube::{Api, Client, Resource, ResourceExt};
use rigs_crds::{Conversation, Phase, Rig, RigHost, RigSnapshot};
use rigs_driver::{Driver, Id};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::budget::Ledger;
pub use crate::conversation::reusable;
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::records::Cluster;
pub use crate::tether::Tether;
use crate::tether::Tethers;

const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(30);

/// What the loops share.
struct Context<R = Cluster> {
    records: R,
    driver: Arc<dyn Driver>,
    host_name: String,
    ledger: Ledger,
    metrics: Metrics,
    tethers: Arc<Tethers>,
    egress: OnceLock<network::Enforcer>,
    shutting_down: AtomicBool,
    clock: Box<dyn Fn() -> SystemTime + Send + Sync>,
}

impl<R> Context<R> {
    fn new(records: R, driver: Arc<dyn Driver>, host_name: &str, tethers: Arc<Tethers>) -> Self {
        Self {
            tethers,
            egress: OnceLock::new(),
            records,
            driver,
            host_name: host_name.to_owned(),
            ledger: Ledger::new(rigs_platform::host::memory_bytes()),
            metrics: Metrics::new(),
            shutting_down: AtomicBool::new(false),
            clock: Box::new(SystemTime::now),
        }
    }
}

/// The id of a record's machine or snapshot.
pub fn id_of(record: &impl Resource) -> Id {
    Id::from_uid(record.meta().uid.as_deref().unwrap_or_default())
}

fn phase_of(rig: &Rig) -> Phase {
    rig.status.as_ref().map(|status| status.phase).unwrap_or_default()
}

/// The running loops. Dropping this stops them and leaves the machines as they are.
pub struct Controllers {
    context: Arc<Context>,
    rigs: Mirror<Rig>,
    reconcile_all: mpsc::UnboundedSender<()>,
    _tasks: JoinSet<()>,
}

impl Controllers {
    pub fn start(client: Client, driver: Arc<dyn Driver>, host_name: &str, home: &Path) -> Self {
        let (tethers, released) = Tethers::new();
        let context = Arc::new(Context::new(Cluster::new(client.clone(), host_name), driver, host_name, tethers));
        let mut tasks = JoinSet::new();
        let rigs = Mirror::<Rig>::start(Api::all(client.clone()), &mut tasks);
        let hosts = Mirror::<RigHost>::start(Api::all(client.clone()), &mut tasks);
        network::start(&context, &client, &rigs, home, &mut tasks);
        let snapshots = Mirror::<RigSnapshot>::start(Api::all(client.clone()), &mut tasks);
        let conversations = Mirror::<Conversation>::start(Api::all(client), &mut tasks);
        let (reconcile_all, everything) = mpsc::unbounded_channel();

        tasks.spawn(rig::run(
            context.clone(),
            rigs.clone(),
            conversations.clone(),
            snapshots.clone(),
            everything,
            released,
        ));
        tasks.spawn(host::run(context.clone(), hosts.clone()));
        tasks.spawn(budget::run(context.clone(), rigs.clone(), hosts.clone()));
        tasks.spawn(sweep::run(context.clone(), rigs.clone(), snapshots.clone()));
        tasks.spawn(retention::run(context.clone(), rigs.clone(), hosts));
        tasks.spawn(snapshot::run(context.clone(), snapshots, rigs.clone()));
        tasks.spawn(conversation::run(context.clone(), conversations, rigs.clone()));
        Self { context, rigs, reconcile_all, _tasks: tasks }
    }

    /// Closes every rig with `serverShutdown`, and returns when their machines are gone.
    pub async fn close_all(&self) {
        self.context.shutting_down.store(true, Ordering::SeqCst);
        let mut changes = self.rigs.changes();
        let _ = self.reconcile_all.send(());
        let closed = async {
            self.rigs.ready().await;
            while self.rigs.all().iter().any(|rig| {
                !phase_of(rig).is_final() || !rig.finalizers().iter().all(|it| it != rigs_crds::MACHINE_FINALIZER)
            }) {
                changes.recv().await;
            }
        };
        if tokio::time::timeout(SHUTDOWN_PATIENCE, closed).await.is_err() {
            tracing::warn!("some rigs could not be recorded as closed");
        }
        // Whatever the store says, or cannot say, no machine outlives a full stop.
        for machine in self.context.driver.machines() {
            self.context.driver.submit(&machine.id, rigs_driver::Step::Destroy);
            let _ = tokio::time::timeout(SHUTDOWN_PATIENCE, self.context.driver.settled(&machine.id)).await;
        }
    }

    /// Keeps the rigs that carry this token open.
    pub fn tether(&self, token: String) -> Tether {
        self.context.tethers.hold(token)
    }

    /// In Prometheus's text format.
    pub fn metrics(&self) -> String {
        self.context.metrics.render(&self.rigs.all(), &*self.context.driver)
    }
}
