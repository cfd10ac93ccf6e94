//! The loops of the network.
//!
//! | Loop | Concern |
//! |---|---|
//! | [`egress`] | Each gate has the [`rules`] of its rig, and each rig's status says what the gate did |
//! | [`discovery`] | A PortForward for each port on which a terminal listens |
//! | [`forwards`] | A port of the host for each PortForward |
//! | [`domains`] | A route for each DevDomain |

mod discovery;
mod domains;
mod egress;
mod forwards;
mod neighbours;
mod rules;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};
use kube::runtime::reflector::ObjectRef;
use kube::{Resource, ResourceExt};
use rigs_crds::{Condition, READY, Rig, set_condition};
use rigs_driver::Id;
use rigs_ports::Door;
use tokio::task::JoinSet;

pub use self::egress::Enforcer;
use crate::fleet::waiting_for;
use crate::mirror::{self, Mirror, Record, Watches};
use crate::{Context, id_of, phase_of};

/// In milliseconds.
const SLOW_ROUND: u128 = 5;

pub fn start(context: &Arc<Context>, watches: &Watches, rigs: &Mirror<Rig>, home: &Path, tasks: &mut JoinSet<()>) {
    // For a daemon that only stores these records. Its gates never get a rule, and so refuse everything.
    if crate::is_turned_off("network") {
        return;
    }
    let (lists, forwards, domains) = (watches.all(tasks), watches.all(tasks), watches.all(tasks));
    let client = &watches.client;
    context.egress.get_or_init(|| Enforcer::new(client.clone(), context.driver.clone(), rigs.clone(), lists.clone()));
    tasks.spawn(egress::run(context.clone(), rigs.clone(), lists));
    tasks.spawn(discovery::run(context.clone(), rigs.clone(), forwards.clone()));
    tasks.spawn(forwards::run(context.clone(), rigs.clone(), forwards));
    tasks.spawn(domains::run(context.clone(), rigs.clone(), domains, home.to_owned()));
}

pub fn machine_changes(context: &Context) -> impl Stream<Item = ObjectRef<Rig>> + use<> {
    mirror::stream(context.driver.changes()).map(|(_, owner)| ObjectRef::new(&owner.name).within(&owner.workspace))
}

fn is_open(rig: &Rig) -> bool {
    !phase_of(rig).is_over()
}

/// The machine that a forward or a domain leads to.
struct Target {
    rig: Arc<Rig>,
    id: Id,
    door: Arc<dyn Door>,
    listening: Option<Vec<u16>>,
}

impl Target {
    /// The error says what the record is waiting for.
    async fn of(record: &impl Record, name: &str, context: &Context, rigs: &Mirror<Rig>) -> Result<Self, String> {
        let rig = match (rigs.beside(record, name), &context.fleet) {
            (None, Some(fleet)) => fleet.rigs_in(&record.namespace().unwrap_or_default()).await.beside(record, name),
            (own, _) => own,
        };
        let rig = rig.filter(|rig| rig.may_bind(record)).ok_or_else(|| waiting_for(name, None))?;
        if !is_open(&rig) {
            return Err(format!("the rig {name} is {}", phase_of(&rig)));
        }
        let id = id_of(&*rig);
        let recorded = rig.status.as_ref().and_then(|status| status.listening_ports.clone()).unwrap_or_default();
        let remote = context.fleet.as_ref().and_then(|fleet| Some((fleet.door_of(&rig)?, Some(recorded))));
        let own = context.driver.network(&id).map(|network| (network.door, network.listening));
        let (door, listening) = own.or(remote).ok_or_else(|| waiting_for(name, Some(&rig)))?;
        Ok(Self { rig, id, door, listening })
    }
}

/// Whether this host is the one to listen for a forward or a domain: the one that it was made on, or else its rig's.
fn listens_here(record: &impl Record, rig: &str, context: &Context, rigs: &Mirror<Rig>) -> bool {
    let Some(fleet) = &context.fleet else { return true };
    fleet.listener_of(record).map_or_else(|| rigs.beside(record, rig).is_some(), |host| host == context.host_name)
}

/// A condition's reason and message, and whether it holds.
struct Verdict(bool, &'static str, String);

impl Verdict {
    fn record(&self, conditions: &mut Vec<Condition>, record: &impl Resource) {
        set_condition(conditions, READY, self.0, self.1, &self.2, record.meta().generation);
    }
}

/// For loops that look at all records of a kind together, because those compete for ports or names.
struct Rounds {
    changes: BoxStream<'static, ()>,
    began: Instant,
}

impl Rounds {
    async fn of<K: Record>(records: &Mirror<K>, rigs: &Mirror<Rig>, context: &Context) -> Self {
        tokio::join!(records.ready(), rigs.ready());
        let changes = [
            mirror::stream(records.changes()).map(drop).boxed(),
            mirror::stream(rigs.changes()).map(drop).boxed(),
            machine_changes(context).map(drop).boxed(),
        ];
        let hosts = context.fleet.as_ref().map(|fleet| mirror::stream(fleet.mirrors.hosts.changes()).map(drop).boxed());
        let changes = changes.into_iter().chain(hosts);
        Self { changes: futures::stream::select_all(changes).boxed(), began: Instant::now() }
    }

    /// Resolves when anything has changed, or soon if the last round left something undone. A record whose rig is
    /// not on this host is never done, since no change of that rig arrives here.
    async fn next(&mut self, is_done: bool) {
        // With thousands of records, changes are gathered for as long as a round takes.
        if let spent @ SLOW_ROUND.. = self.began.elapsed().as_millis() {
            tokio::time::sleep(Duration::from_millis(spent.min(1000) as u64)).await;
        }
        let _ = tokio::time::timeout(if is_done { Duration::MAX } else { Duration::from_secs(1) }, self.changes.next())
            .await;
        while let Some(Some(())) = self.changes.next().now_or_never() {}
        self.began = Instant::now();
    }
}

/// So that the first to ask for a port or a name keeps it.
fn oldest_first<K: Record>(records: &Mirror<K>) -> Vec<Arc<K>> {
    let mut all = records.all();
    all.sort_by_cached_key(|record| {
        (record.creation_timestamp().map(|time| time.0), record.namespace(), record.name_any())
    });
    all
}
