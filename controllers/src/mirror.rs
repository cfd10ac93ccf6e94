//! One watch for each kind, shared by all loops: a cache of its records, and their changes.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::core::DeserializeGuard;
use kube::runtime::controller::Action;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher::{self, Event, watcher};
use kube::runtime::{Controller, WatchStreamExt};
use kube::{Api, Client, Resource, ResourceExt};
use rigs_crds::{Conversation, Rig, RigHost, RigHostSpec, RigImage, RigPolicy, RigSnapshot, RigToken};
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

pub trait Record: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Record for K {}

#[derive(Clone)]
pub struct Mirror<K: Record> {
    store: Store<K>,
    listeners: Arc<Mutex<Vec<mpsc::UnboundedSender<Arc<K>>>>>,
}

/// Starts mirrors.
#[derive(Clone)]
pub struct Watches {
    pub client: Client,
    restarts: watch::Sender<()>,
}

impl Watches {
    pub fn new(client: Client) -> Self {
        Self { client, restarts: watch::Sender::default() }
    }

    pub fn all<K: Record>(&self, tasks: &mut JoinSet<()>) -> Mirror<K> {
        self.some(Api::all(self.client.clone()), watcher::Config::default(), tasks)
    }

    /// After an outage. A watch whose connection died silently would otherwise take minutes to notice.
    pub fn restart(&self) {
        self.restarts.send_replace(());
    }

    pub fn some<K: Record>(
        &self,
        api: Api<DeserializeGuard<K>>,
        selection: watcher::Config,
        tasks: &mut JoinSet<()>,
    ) -> Mirror<K> {
        let (store, mut writer) = reflector::store();
        let mirror = Mirror { store, listeners: Arc::default() };
        let (publisher, mut restarts) = (mirror.clone(), self.restarts.subscribe());
        tasks.spawn(async move {
            let start = move || watcher(api.clone(), selection.clone()).default_backoff().boxed();
            let mut events = start();
            loop {
                let event = tokio::select! {
                    Ok(()) = restarts.changed() => {
                        events = start();
                        continue;
                    }
                    Some(event) = events.next() => event,
                };
                let event = event.inspect_err(|error| tracing::warn!(kind = %K::kind(&()), "a watch failed: {error}"));
                let Some(event) = event.ok().and_then(readable) else { continue };
                // After a fresh list anything may have changed, or gone.
                let before = if matches!(event, Event::InitDone) { publisher.all() } else { Vec::new() };
                writer.apply_watcher_event(&event);
                match event {
                    Event::Apply(record) | Event::Delete(record) => publisher.publish([Arc::new(record)]),
                    Event::InitDone => publisher.publish(before.into_iter().chain(publisher.all())),
                    Event::Init | Event::InitApply(_) => {}
                }
            }
        });
        mirror
    }
}

/// The kinds that more than one loop reads.
#[derive(Clone)]
pub struct Mirrors {
    /// In a fleet, only this host's.
    pub rigs: Mirror<Rig>,
    pub hosts: Mirror<RigHost>,
    pub snapshots: Mirror<RigSnapshot>,
    pub conversations: Mirror<Conversation>,
    pub tokens: Mirror<RigToken>,
    pub policies: Mirror<RigPolicy>,
    pub images: Mirror<RigImage>,
}

impl Mirrors {
    pub fn start(watches: &Watches, rigs: watcher::Config, tasks: &mut JoinSet<()>) -> Self {
        Self {
            rigs: watches.some(Api::all(watches.client.clone()), rigs, tasks),
            hosts: watches.all(tasks),
            snapshots: watches.all(tasks),
            conversations: watches.all(tasks),
            tokens: watches.all(tasks),
            policies: watches.all(tasks),
            images: watches.all(tasks),
        }
    }
}

impl<K: Record> Mirror<K> {
    fn publish(&self, records: impl IntoIterator<Item = Arc<K>>) {
        let mut listeners = self.listeners.lock().unwrap();
        for record in records {
            listeners.retain(|listener| listener.send(record.clone()).is_ok());
        }
    }

    /// Every record there is now, and then each that changes or goes.
    pub fn changes(&self) -> mpsc::UnboundedReceiver<Arc<K>> {
        let ((listener, changes), mut listeners) = (mpsc::unbounded_channel(), self.listeners.lock().unwrap());
        self.all().into_iter().for_each(|record| _ = listener.send(record));
        listeners.push(listener);
        changes
    }

    /// Resolves once the first list is in.
    pub async fn ready(&self) {
        // `wait_until_ready` wakes only one of several waiters.
        while tokio::time::timeout(Duration::from_millis(20), self.store.wait_until_ready()).await.is_err() {}
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.store.state()
    }

    pub fn matching(&self, wanted: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        self.store.state_filter(wanted)
    }

    pub fn get(&self, workspace: Option<&str>, name: &str) -> Option<Arc<K>> {
        let mut key = ObjectRef::new(name);
        key.namespace = workspace.map(String::from);
        self.store.get(&key)
    }

    /// The record of this name in the workspace of another.
    pub fn beside(&self, other: &impl Resource, name: &str) -> Option<Arc<K>> {
        self.get(other.meta().namespace.as_deref(), name)
    }

    /// A controller that reconciles each record when it changes.
    pub fn controller(&self) -> Controller<K> {
        let changed = stream(self.changes()).map(|record| ObjectRef::from_obj(&*record));
        Controller::for_stream(futures::stream::pending(), self.store.clone()).reconcile_on(changed)
    }

    /// The records that name each one of `others` that changes, in its workspace.
    pub fn naming<O: Record>(
        &self,
        others: &Mirror<O>,
        name: fn(&K) -> Option<&str>,
    ) -> impl Stream<Item = ObjectRef<K>> + use<K, O> {
        let store = self.store.clone();
        stream(others.changes()).flat_map(move |other| {
            let names_it =
                |record: &K| name(record) == other.meta().name.as_deref() && record.namespace() == other.namespace();
            futures::stream::iter(store.state_filter(names_it).into_iter().map(|record| ObjectRef::from_obj(&*record)))
        })
    }
}

/// One malformed record must not stop the others from being reconciled.
fn readable<K: Record>(event: Event<DeserializeGuard<K>>) -> Option<Event<K>> {
    let open = |DeserializeGuard(record): DeserializeGuard<K>| {
        record.inspect_err(|it| tracing::warn!(kind = %K::kind(&()), name = it.metadata.name, "unreadable: {it}")).ok()
    };
    Some(match event {
        Event::Apply(record) => Event::Apply(open(record)?),
        Event::Delete(record) => Event::Delete(open(record)?),
        Event::InitApply(record) => Event::InitApply(open(record)?),
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
    })
}

impl Mirror<RigHost> {
    pub fn changes_of(&self, name: &str) -> impl Stream<Item = Arc<RigHost>> + Unpin + use<> {
        let name = Some(name.to_owned());
        stream(self.changes()).filter(move |host| std::future::ready(host.metadata.name == name))
    }

    /// A host without a record has the defaults.
    pub fn spec_of(&self, name: &str) -> RigHostSpec {
        self.get(None, name).map(|host| host.spec.clone()).unwrap_or_default()
    }
}

pub fn stream<T>(mut receiver: mpsc::UnboundedReceiver<T>) -> impl Stream<Item = T> {
    futures::stream::poll_fn(move |context| receiver.poll_recv(context))
}

/// A conflict or a missing record means that the cache is behind, and the watch is about to say so.
pub fn retry<K: Record, C>(record: Arc<K>, error: &kube::Error, _: Arc<C>) -> Action {
    if !matches!(error, kube::Error::Api(status) if status.is_conflict() || status.is_not_found()) {
        tracing::warn!(kind = %K::kind(&()), workspace = record.namespace(), name = record.name_any(), "{error}");
    }
    Action::requeue(Duration::from_secs(1))
}
