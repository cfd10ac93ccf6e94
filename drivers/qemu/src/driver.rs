//! The driver: the list of this data directory's machines, and what they share.

use std::collections::{BTreeMap, HashSet};
use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use rigs_crds::Backend;
use rigs_driver::{
    Capability, Driver, Findings, Id, ImageOrder, LeaseError, Network, Observation, Overhead, Owner, Roster,
    SavedSnapshot, Step, Stock,
};
use rigs_git::{Arrival, Work};
use rigs_images::{Cache, Report};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::ballast::Ballast;
use crate::folder::{BUILD, Build, Folder};
use crate::machine::Machine;
use crate::snapshots::Snapshots;
use crate::spares::Spares;
use crate::{Effort, History, Hypervisor, Lease, probe};

pub const MACHINES: &str = "machines";
/// Each may run a machine, which the memory budget does not count.
const IMAGE_BUILDS_AT_ONCE: usize = 2;

/// Each boots a machine, which the memory budget does not count.
const RESCUES_AT_ONCE: usize = 2;

/// Serves one machine's calls to the credential broker. The future is dropped when the machine begins to close.
pub type Broker = Arc<dyn Fn(Id, Owner, mpsc::Receiver<rigs_gate::Call>) -> BoxFuture<'static, ()> + Send + Sync>;

#[derive(Clone)]
pub struct Qemu(pub(crate) Arc<Host>);

pub struct Host {
    pub machines: Folder,
    pub snapshots: Folder,
    pub history: History,
    pub works: Folder,
    /// The data directory and the cache, which no worktree brings along.
    pub private: [PathBuf; 2],
    pub rescues: Semaphore,
    pub broker: watch::Sender<Option<Broker>>,
    pub ballast: Ballast,
    pub spares: Spares,
    pub opener: Snapshots,
    /// That of the dev domains, once a browser has needed it.
    pub authority: OnceLock<Option<Arc<str>>>,
    pub cache: Cache,
    pub images: Cache,
    pub image_builds: Semaphore,
    pub stopping: CancellationToken,
    pub roster: Roster<Machine>,
    /// With the inode of its program, which an upgrade changes.
    hypervisor: tokio::sync::Mutex<Option<(u64, Hypervisor)>>,
    findings: watch::Sender<Option<Findings>>,
}

impl Qemu {
    /// Takes over the machines that an earlier daemon left in `home`.
    pub fn open(home: &Path, cache: &Path) -> Result<Self> {
        rigs_platform::host::raise_descriptor_limit();
        let [machines, snapshots] = [MACHINES, "snapshots"].map(|name| Folder::at(home.join(name)));
        for folder in [&machines, &snapshots] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder.path())?;
        }
        rigs_packages::remember_in(cache.join("registries"));
        let (private, cache) = ([home, cache].map(PathBuf::from), Cache::new(cache));
        let driver = Self(Arc::new(Host {
            spares: Spares::new(cache.clone(), machines.clone()),
            opener: Snapshots::default(),
            history: History::new(home),
            works: Folder::at(home.join("work")),
            private,
            rescues: Semaphore::new(RESCUES_AT_ONCE),
            broker: watch::Sender::default(),
            ballast: Ballast::new(home),
            authority: OnceLock::new(),
            machines,
            snapshots,
            cache,
            images: Cache::of_custom_images(home),
            image_builds: Semaphore::new(IMAGE_BUILDS_AT_ONCE),
            stopping: CancellationToken::new(),
            roster: Roster::default(),
            hypervisor: tokio::sync::Mutex::default(),
            findings: watch::Sender::default(),
        }));
        driver.adopt_unknown();
        let host = driver.0.clone();
        tokio::spawn(async move { host.examine(Effort::Recall, &(Arc::new(drop) as Report)).await });
        Ok(driver)
    }

    /// Holds a machine awake for one action, once it can take one.
    pub async fn lease(&self, machine: &Id) -> Result<Lease, LeaseError> {
        self.0.roster.get(machine).ok_or(LeaseError::Gone)?.lease().await
    }

    pub fn history(&self) -> &History {
        &self.0.history
    }

    pub fn work(&self, machine: &Id) -> Work {
        self.0.work(machine)
    }

    /// Brings home the work of a machine that is gone.
    pub async fn fetch_rescued(&self, machine: &Id) -> Result<Vec<Arrival>> {
        self.0.fetch_rescued(machine).await
    }

    pub fn secret(&self, machine: &Id) -> Option<String> {
        self.0.roster.get(machine)?.secret()
    }

    /// Until this is called, guests that call the broker wait.
    pub fn connect_broker(&self, broker: Broker) {
        self.0.broker.send_replace(Some(broker));
    }

    /// Ends the spares and whatever is being built. Rigs are left as they are.
    pub async fn shut_down(&self) {
        self.0.stopping.cancel();
        self.0.spares.close();
        // Other tasks may still be renaming or filling a folder.
        for _ in (0..10).take_while(|_| self.0.machines.has_scratch()) {
            self.0.machines.clear_scratch(true).await;
        }
    }

    fn adopt_unknown(&self) {
        self.0.roster.adopt_unknown(|| self.0.machines.children(), |id| Machine::adopt(&self.0, id));
    }
}

impl Host {
    pub fn work(&self, id: &Id) -> Work {
        Work(self.works.file(id.as_str()))
    }

    pub async fn hypervisor(&self) -> Result<Hypervisor> {
        let inode = |qemu: &Hypervisor| qemu.program.metadata().map(|program| program.ino());
        let mut known = self.hypervisor.lock().await;
        if let Some((_, qemu)) = known.as_ref().filter(|(seen, qemu)| inode(qemu).is_ok_and(|now| now == *seen)) {
            return Ok(qemu.clone());
        }
        let qemu = Hypervisor::find().await?;
        *known = Some((inode(&qemu)?, qemu.clone()));
        Ok(qemu)
    }

    async fn examine(&self, effort: Effort, report: &Report) -> Result<(Hypervisor, Capability)> {
        let examined = async {
            let qemu = self.hypervisor().await?;
            let capability = probe(&qemu, &self.cache, self.machines.path(), effort, report).await?;
            anyhow::Ok((qemu, capability))
        };
        let examined = examined.await;
        let found = Some(match &examined {
            Ok((qemu, it)) => Findings { capability: it.clone(), confinement: Some(qemu.confinement.to_string()) },
            Err(error) => Findings { capability: Capability::Unable(format!("{error:#}")), confinement: None },
        });
        self.findings.send_if_modified(|known| std::mem::replace(known, found) != *known);
        examined
    }

    pub async fn backend(&self, allow_emulation: bool, report: &Report) -> Result<(Hypervisor, Backend)> {
        let (qemu, capability) = self.examine(Effort::BootUnlessKnown, report).await?;
        Ok((qemu, probe::backend(capability, allow_emulation)?))
    }
}

impl Driver for Qemu {
    fn stock(&self) -> &dyn Stock {
        self
    }

    fn observe(&self, machine: &Id) -> Option<Observation> {
        self.0.roster.get(machine).map(|machine| machine.observe())
    }

    fn network(&self, machine: &Id) -> Option<Network> {
        self.0.roster.get(machine).map(Machine::network)
    }

    fn failed_rescue(&self, machine: &Id) -> Option<String> {
        self.0.failed_rescue(machine)
    }

    fn machines(&self) -> Vec<Observation> {
        self.0.roster.all().iter().map(|machine| machine.observe()).collect()
    }

    fn submit(&self, id: &Id, step: Step) {
        match step {
            Step::Start(blueprint) => self.0.roster.add(id, || Machine::start(&self.0, id, *blueprint)),
            step => self.0.roster.get(id).into_iter().for_each(|machine| machine.submit(step.clone())),
        }
    }

    fn settled(&self, machine: &Id) -> BoxFuture<'static, ()> {
        let machine = self.0.roster.get(machine);
        async move {
            if let Some(machine) = machine {
                machine.settled().await;
            }
        }
        .boxed()
    }

    fn set_deadline(&self, machine: &Id, deadline: SystemTime) {
        self.0.roster.get(machine).inspect(|machine| machine.set_deadline(deadline));
    }

    fn listen(&self, listener: mpsc::UnboundedSender<(Id, Owner)>) {
        self.0.roster.listen(listener);
    }

    fn survey(&self) -> BoxFuture<'_, ()> {
        self.adopt_unknown();
        self.0.ballast.take();
        futures::future::join(self.0.machines.clear_scratch(false), self.0.snapshots.clear_scratch(false))
            .map(drop)
            .boxed()
    }

    fn snapshot(&self, machine: &Id, snapshot: &Id) -> BoxFuture<'static, Result<(), String>> {
        let (machine, target) = (self.0.roster.get(machine), self.0.snapshots.child(snapshot));
        async move { machine.ok_or("the rig's machine is gone")?.snapshot(target).await }.boxed()
    }
}

impl Stock for Qemu {
    fn findings(&self) -> watch::Receiver<Option<Findings>> {
        self.0.findings.subscribe()
    }

    fn overhead(&self) -> Overhead {
        let shared: HashSet<_> = self.0.roster.all().iter().filter_map(|machine| machine.shared_ram()).collect();
        Overhead { droppable: self.0.spares.resident(&shared), shared: shared.iter().map(|ram| ram.bytes).sum() }
    }

    fn keep_spares(&self, for_each_template: u32) {
        self.0.spares.keep(for_each_template);
    }

    fn trim(&self, cache_budget: u64, history: Duration) -> BoxFuture<'_, ()> {
        let host = self.0.clone();
        let trim = move || {
            host.cache.trim(cache_budget);
            host.forget_old_work();
            host.history.forget_older_than(history, |id| host.work(id).0.exists());
        };
        tokio::task::spawn_blocking(trim).map(drop).boxed()
    }

    fn build_image(&self, order: ImageOrder, report: Report) -> BoxFuture<'static, Result<(), String>> {
        let host = self.0.clone();
        async move { host.build_image(order, report).await.map_err(|error| format!("{error:#}")) }.boxed()
    }

    fn images(&self) -> BTreeMap<String, u64> {
        self.0.images.list().into_iter().map(|image| (image.name, image.bytes)).collect()
    }

    fn delete_images(&self, ids: HashSet<String>) -> BoxFuture<'_, ()> {
        let host = self.0.clone();
        tokio::task::spawn_blocking(move || host.delete_images(&ids)).map(drop).boxed()
    }

    fn saved_snapshot(&self, snapshot: &Id) -> Option<SavedSnapshot> {
        let folder = self.0.snapshots.child(snapshot);
        folder.read(BUILD).ok().map(|build: Build| SavedSnapshot { surface: build.surface, bytes: folder.own_bytes() })
    }

    fn snapshots(&self) -> Vec<Id> {
        self.0.snapshots.children()
    }

    fn delete_snapshot(&self, snapshot: &Id) -> BoxFuture<'static, Result<(), String>> {
        let folder = self.0.snapshots.child(snapshot);
        async move { folder.destroy().await.map_err(|error| format!("{error:#}")) }.boxed()
    }
}
