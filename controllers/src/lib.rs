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
//! | [`fleet`] | With a cluster: this host's membership, and the leader's loops |

mod approval;
mod budget;
mod control;
mod conversation;
mod fleet;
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

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use kube::{Client, Resource, ResourceExt};
use rigs_crds::{Phase, Rig, RigHost, Surface};
use rigs_driver::{Driver, Id};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::budget::Ledger;
use crate::control::Seats;
pub use crate::control::{Presence, Seat, control_notice};
pub use crate::conversation::{name_in_conversation, reusable};
pub use crate::fleet::{Doors, Enrolment, Fleet};
pub use crate::image::{image_from, image_id};
use crate::metrics::Metrics;
use crate::mirror::{Mirror, Mirrors, Watches};
use crate::records::Cluster;
pub use crate::tether::Tether;
use crate::tether::Tethers;

const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(30);

/// What the loops share.
struct Context<R = Cluster> {
    records: R,
    driver: Arc<dyn Driver>,
    host_name: String,
    /// `None` with the embedded store.
    fleet: Option<Arc<Fleet>>,
    copies: image::Copies,
    /// In a fleet: of each rig that has just become ready, the version before that.
    superseded: Mutex<HashMap<Id, String>>,
    phones: watch::Sender<Vec<Surface>>,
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
            fleet: None,
            copies: image::Copies::default(),
            superseded: Mutex::default(),
            phones: watch::Sender::default(),
            ledger: Ledger::new(rigs_platform::host::memory_bytes()),
            metrics: Metrics::new(),
            shutting_down: AtomicBool::new(false),
            clock: Box::new(SystemTime::now),
        }
    }

    /// Whether its machine is this host's to run.
    fn owns(&self, rig: &Rig) -> bool {
        self.fleet.as_ref().is_none_or(|fleet| fleet.owns(rig))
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

/// `None` until it has been placed.
pub fn host_of(rig: &Rig) -> Option<&str> {
    rig.status.as_ref()?.host.as_deref()
}

/// The loops for records that belong to no host. In a fleet only the leader runs them. `rigs` holds every host's.
fn start_hostless(
    context: &Arc<Context>,
    watches: &Watches,
    mirrors: &Mirrors,
    rigs: &Mirror<Rig>,
    tasks: &mut JoinSet<()>,
) {
    let approvals = watches.all(tasks);
    tasks.spawn(approval::run(context.clone(), approvals, rigs.clone()));
    tasks.spawn(plain::run(context.clone(), mirrors.tokens.clone(), |token| token.status.as_ref()));
    tasks.spawn(image::report_on_defaults(context.clone(), mirrors.policies.clone()));
    tasks.spawn(conversation::run(context.clone(), mirrors.conversations.clone(), rigs.clone()));
    tasks.spawn(retention::of_records(context.clone(), rigs.clone(), mirrors.hosts.clone()));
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
    /// For the only host there is.
    pub fn start(client: Client, driver: Arc<dyn Driver>, host_name: &str, home: &Path) -> Self {
        let (watches, mut tasks) = (Watches::new(client), JoinSet::new());
        let mirrors = Mirrors::start(&watches, Default::default(), &mut tasks);
        Self::wire(None, &watches, mirrors, driver, host_name, home, tasks)
    }

    pub fn start_in(fleet: &Arc<Fleet>, driver: Arc<dyn Driver>, home: &Path) -> Self {
        let Fleet { watches, mirrors, .. } = &**fleet;
        Self::wire(Some(fleet.clone()), watches, mirrors.clone(), driver, fleet.host_name(), home, JoinSet::new())
    }

    fn wire(
        fleet: Option<Arc<Fleet>>,
        watches: &Watches,
        mirrors: Mirrors,
        driver: Arc<dyn Driver>,
        host_name: &str,
        home: &Path,
        mut tasks: JoinSet<()>,
    ) -> Self {
        let ((tethers, released_tethers), (seats, handovers)) = (Tethers::new(), Seats::new());
        let records = Cluster::new(watches.client.clone(), host_name, fleet.is_some());
        let context = Arc::new(Context { fleet, ..Context::new(records, driver, host_name, tethers, seats) });
        match context.fleet.clone() {
            Some(fleet) => _ = tasks.spawn(fleet.take_part(context.clone())),
            None => start_hostless(&context, watches, &mirrors, &mirrors.rigs, &mut tasks),
        }
        let Mirrors { rigs, hosts, snapshots, conversations, tokens, images, .. } = mirrors;
        network::start(&context, watches, &rigs, home, &mut tasks);
        image::start(&context, &watches.client, &rigs, images.clone(), &mut tasks);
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
        tasks.spawn(host::run(context.clone(), hosts.clone()));
        tasks.spawn(budget::run(context.clone(), rigs.clone(), hosts.clone()));
        tasks.spawn(sweep::run(context.clone(), rigs.clone(), snapshots.clone()));
        tasks.spawn(retention::of_files(context.clone(), hosts.clone()));
        tasks.spawn(snapshot::run(context.clone(), snapshots, rigs.clone()));
        Self { context, rigs, hosts, reconcile_all, _tasks: tasks }
    }

    /// Closes every rig with `serverShutdown`, and returns when their machines are gone.
    pub async fn close_all(&self) {
        self.context.shutting_down.store(true, Ordering::SeqCst);
        let mut changes = self.rigs.changes();
        let _ = self.reconcile_all.send(());
        let closed = async {
            self.rigs.ready().await;
            while self.rigs.matching(|rig| self.context.owns(rig)).iter().any(|rig| {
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

    pub fn fleet(&self) -> Option<&Arc<Fleet>> {
        self.context.fleet.as_ref()
    }

    /// This host's, as last seen, which may be a moment ago.
    pub fn rigs_in(&self, workspace: &str) -> Vec<Arc<Rig>> {
        self.rigs.matching(|rig| rig.metadata.namespace.as_deref() == Some(workspace))
    }

    /// Of a rig that was live a moment ago.
    pub fn surface_of(&self, workspace: &str, name: &str) -> Option<Surface> {
        self.rigs.get(Some(workspace), name).filter(|rig| !phase_of(rig).is_final()).map(|rig| rig.spec.surface)
    }

    pub fn seat(&self, rig: &Rig) -> Arc<Seat> {
        match self.fleet().and_then(|fleet| fleet.elsewhere(rig)) {
            Some(_) => self.context.seats.as_recorded(rig),
            None => self.context.seats.of(rig),
        }
    }

    pub fn host_name(&self) -> &str {
        &self.context.host_name
    }

    /// Those of Android and iOS that this host has the tools for.
    pub fn offer_phones(&self, surfaces: Vec<Surface>) {
        self.context.phones.send_replace(surfaces);
    }

    pub fn allows_emulation(&self) -> bool {
        self.hosts.spec_of(&self.context.host_name).allow_emulation()
    }

    pub fn log_retention(&self) -> Option<Duration> {
        self.hosts.get(None, &self.context.host_name).map(|host| host.spec.log_retention())
    }

    /// Keeps the rigs that carry this token open.
    pub fn tether(&self, token: String) -> Tether {
        self.context.tethers.hold(token)
    }

    /// Resolves once nobody holds the token.
    pub async fn untethered(&self, token: &str) {
        self.context.tethers.let_go_of(token).await;
    }

    /// The way to the ports of a machine of this host.
    pub fn door(&self, machine: &Id) -> Option<Arc<dyn rigs_ports::Door>> {
        self.context.driver.network(machine).map(|network| network.door)
    }

    /// In Prometheus's text format.
    pub fn metrics(&self) -> String {
        self.context.metrics.render(&self.rigs.all(), &*self.context.driver)
    }
}
