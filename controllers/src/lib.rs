//! The loops that keep machines equal to their records. They see the store only through a [`kube::Client`].
//!
//! | Loop | Concern |
//! |---|---|
//! | [`rig`] | One machine for each live Rig, in the state that its spec, its TTL and its idle time call for |
//! | [`budget`] | The memory that all machines take together |
//! | [`sweep`] | Machines and snapshots that have no record |
//! | [`retention`] | Closed records, old logs and the cache |
//! | [`snapshot`] | RigSnapshot |
//! | [`image`] | RigImage, and the default images of a RigPolicy |
//! | [`conversation`] | Conversation |
//! | [`approval`] | RigApproval |
//! | [`plain`] | The `Ready` condition of records that are in force as soon as they exist |
//! | [`network`] | EgressAllowlist, PortForward and DevDomain |
//! | [`host`] | What this host can run |

mod approval;
mod budget;
mod control;
mod conversation;
mod host;
mod image;
mod metrics;
mod mirror;
mod network;
mod plain;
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

use futures::StreamExt;
use kube::{Api, Client, Resource, ResourceExt};
use rigs_crds::{Conversation, Phase, Rig, RigHost, RigImage, RigPolicy, RigSnapshot, RigToken};
use rigs_driver::{Driver, Id};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::budget::Ledger;
use crate::control::Seats;
pub use crate::control::{Presence, Seat, control_notice};
pub use crate::conversation::{name_in_conversation, reusable};
pub use crate::image::{image_from, image_id};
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
    seats: Seats,
    egress: OnceLock<network::Enforcer>,
    shutting_down: AtomicBool,
    clock: Box<dyn Fn() -> SystemTime + Send + Sync>,
}

impl<R> Context<R> {
    fn new(records: R, driver: Arc<dyn Driver>, host_name: &str, tethers: Arc<Tethers>, seats: Seats) -> Self {
        Self {
            tethers,
            seats,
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

/// `RIG_CONTROLLERS=-network,-images` makes a daemon that only stores those records.
fn is_turned_off(concern: &str) -> bool {
    let setting = std::env::var("RIG_CONTROLLERS").unwrap_or_default();
    setting.split(',').any(|item| item.strip_prefix('-') == Some(concern))
}

fn phase_of(rig: &Rig) -> Phase {
    rig.status.as_ref().map(|status| status.phase).unwrap_or_default()
}

/// The running loops. Dropping this stops them and leaves the machines as they are.
pub struct Controllers {
    context: Arc<Context>,
    rigs: Mirror<Rig>,
    hosts: Mirror<RigHost>,
    reconcile_all: mpsc::UnboundedSender<()>,
    _tasks: JoinSet<()>,
}

impl Controllers {
    pub fn start(client: Client, driver: Arc<dyn Driver>, host_name: &str, home: &Path) -> Self {
        let ((tethers, released_tethers), (seats, handovers)) = (Tethers::new(), Seats::new());
        let context =
            Arc::new(Context::new(Cluster::new(client.clone(), host_name), driver, host_name, tethers, seats));
        let mut tasks = JoinSet::new();
        let rigs = Mirror::<Rig>::start(Api::all(client.clone()), &mut tasks);
        let hosts = Mirror::<RigHost>::start(Api::all(client.clone()), &mut tasks);
        network::start(&context, &client, &rigs, home, &mut tasks);
        let snapshots = Mirror::<RigSnapshot>::start(Api::all(client.clone()), &mut tasks);
        let conversations = Mirror::<Conversation>::start(Api::all(client.clone()), &mut tasks);
        let tokens = Mirror::<RigToken>::start(Api::all(client.clone()), &mut tasks);
        let policies = Mirror::<RigPolicy>::start(Api::all(client.clone()), &mut tasks);
        let images = Mirror::<RigImage>::start(Api::all(client.clone()), &mut tasks);
        image::start(&context, &client, &rigs, images.clone(), &mut tasks);
        let approvals = Mirror::start(Api::all(client), &mut tasks);
        let (reconcile_all, everything) = mpsc::unbounded_channel();

        let triggers = [
            rigs.naming(&conversations, |rig| rig.spec.conversation.as_deref()).boxed(),
            rigs.naming(&snapshots, |rig| rig.spec.from_snapshot.as_deref()).boxed(),
            rigs.naming(&images, image::awaited_by).boxed(),
            rigs.naming(&tokens, |rig| rigs_crds::opening_token(rig).map(|(name, _)| name)).boxed(),
            tether::released(&rigs, released_tethers).boxed(),
            mirror::stream(handovers).boxed(),
        ];
        tasks.spawn(rig::run(context.clone(), rigs.clone(), futures::stream::select_all(triggers), everything));
        tasks.spawn(approval::run(context.clone(), approvals));
        tasks.spawn(plain::run(context.clone(), tokens, |token| token.status.as_ref()));
        tasks.spawn(image::report_on_defaults(context.clone(), policies));
        tasks.spawn(host::run(context.clone(), hosts.clone()));
        tasks.spawn(budget::run(context.clone(), rigs.clone(), hosts.clone()));
        tasks.spawn(sweep::run(context.clone(), rigs.clone(), snapshots.clone()));
        tasks.spawn(retention::run(context.clone(), rigs.clone(), hosts.clone()));
        tasks.spawn(snapshot::run(context.clone(), snapshots, rigs.clone()));
        tasks.spawn(conversation::run(context.clone(), conversations, rigs.clone()));
        Self { context, rigs, hosts, reconcile_all, _tasks: tasks }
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

    /// As last seen, which may be a moment ago.
    pub fn rigs_in(&self, workspace: &str) -> Vec<Arc<Rig>> {
        self.rigs.matching(|rig| rig.metadata.namespace.as_deref() == Some(workspace))
    }

    /// Of a rig that was live a moment ago.
    pub fn surface_of(&self, workspace: &str, name: &str) -> Option<rigs_crds::Surface> {
        self.rigs.get(Some(workspace), name).filter(|rig| !phase_of(rig).is_final()).map(|rig| rig.spec.surface)
    }

    pub fn seat(&self, rig: &Rig) -> Arc<Seat> {
        self.context.seats.of(rig)
    }

    pub fn host_name(&self) -> &str {
        &self.context.host_name
    }

    pub fn log_retention(&self) -> Option<Duration> {
        self.hosts.get(None, &self.context.host_name).map(|host| host.spec.log_retention())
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
