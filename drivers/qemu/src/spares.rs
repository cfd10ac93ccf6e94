//! Where new machines come from: the templates in use, and clones of them that are started ahead of time.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use rigs_crds::Surface;
use rigs_desktop::Desktop;
use rigs_images::{Cache, Image, Progress, Report};
use rigs_protocol::exec::Exec;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep};

use crate::Hypervisor;
use crate::folder::Folder;
use crate::saved::{UNCLAIMED_LIFE, Unclaimed};
use crate::template::{Kind, Template};
use crate::vm::ram::SharedRam;
use crate::workshop::Site;

/// Lets the first command of the rig that took the last spare have the processor to itself.
const REFILL_DELAY: Duration = Duration::from_millis(50);
/// The same for a first look at a screen. Such a spare keeps the processors busy for seconds.
const SCREEN_REFILL_DELAY: Duration = Duration::from_secs(5);
/// A spare is not handed out this close to its deadline.
const SHELF_LIFE: Duration = UNCLAIMED_LIFE.saturating_sub(Duration::from_secs(60));

type Loading = Shared<BoxFuture<'static, Result<Arc<Template>, String>>>;

pub struct Spares {
    cache: Cache,
    machines: Folder,
    wanted: AtomicU32,
    shelves: Mutex<HashMap<Kind, Shelf>>,
}

struct Shelf {
    qemu: Hypervisor,
    template: Loading,
    progress: watch::Receiver<Progress>,
    spares: VecDeque<Spare>,
    last_taken: Instant,
}

/// A task that holds a clone until it is asked for it. Dropping this destroys the clone.
struct Spare {
    claim: oneshot::Sender<oneshot::Sender<Unclaimed>>,
    /// Zero until it runs.
    pid: Arc<AtomicU32>,
}

impl Spares {
    pub fn new(cache: Cache, machines: Folder) -> Self {
        Self { cache, machines, wanted: AtomicU32::new(0), shelves: Mutex::default() }
    }

    /// A spare if there is one, and otherwise a clone that is restored now.
    pub async fn take(&self, kind: &Kind, qemu: &Hypervisor, host_name: &str, report: &Report) -> Result<Unclaimed> {
        let taken = self.take_or_restore(kind, qemu, host_name, report).await;
        self.refill();
        taken
    }

    async fn take_or_restore(
        &self,
        kind: &Kind,
        qemu: &Hypervisor,
        host_name: &str,
        report: &Report,
    ) -> Result<Unclaimed> {
        while let Some(spare) = self.with_shelf(kind, qemu, |shelf| shelf.spares.pop_front()) {
            let (reply, clone) = oneshot::channel();
            let _ = spare.claim.send(reply);
            if let Ok(clone) = clone.await {
                return Ok(clone);
            }
        }
        for second_try in [false, true] {
            let template = self.template(kind, qemu, report).await?;
            if !template.build.has_memory {
                break;
            }
            report("restoring the template".into());
            let error = match template.start(qemu, &self.machines, host_name).await {
                Ok(clone) => return Ok(clone),
                Err(error) => error,
            };
            template.condemn();
            if second_try {
                tracing::warn!("a new template does not load either, so rigs of its kind will boot cold: {error:#}");
                self.shelves.lock().unwrap().insert(kind.clone(), self.new_shelf(kind.clone(), qemu, false));
            } else {
                tracing::warn!("a template does not load, and will be made again: {error:#}");
            }
        }
        let template = self.template(kind, qemu, report).await?;
        report("booting cold".into());
        template.start(qemu, &self.machines, host_name).await
    }

    pub async fn template(&self, kind: &Kind, qemu: &Hypervisor, report: &Report) -> Result<Arc<Template>> {
        let (mut template, mut progress) =
            self.with_shelf(kind, qemu, |shelf| (shelf.template.clone(), shelf.progress.clone()));
        loop {
            tokio::select! {
                biased;
                loaded = &mut template => return loaded.map_err(|message| anyhow!(message)),
                Ok(()) = progress.changed() => report(progress.borrow_and_update().clone()),
            }
        }
    }

    fn with_shelf<T>(&self, kind: &Kind, qemu: &Hypervisor, visit: impl FnOnce(&mut Shelf) -> T) -> T {
        let mut shelves = self.shelves.lock().unwrap();
        let usable = |loaded: &Result<Arc<Template>, _>| loaded.as_ref().is_ok_and(|template| template.is_current());
        shelves.retain(|_, shelf| shelf.qemu.version == qemu.version && shelf.template.peek().is_none_or(usable));
        let shelf = shelves.entry(kind.clone()).or_insert_with(|| self.new_shelf(kind.clone(), qemu, true));
        shelf.last_taken = Instant::now();
        visit(shelf)
    }

    /// The load is a task of its own, so it is not lost when the rig that first asked for it is closed.
    fn new_shelf(&self, kind: Kind, qemu: &Hypervisor, with_memory: bool) -> Shelf {
        let (publish, progress) = watch::channel(Progress::default());
        let report: Report =
            Arc::new(move |now| _ = publish.send_if_modified(|last| std::mem::replace(last, now) != *last));
        let (cache, machines) = (self.cache.clone(), self.machines.clone());
        let site = Site { qemu: qemu.clone(), backend: kind.backend, cache, machines };
        let load = tokio::spawn(async move { Template::load(&kind, &site, with_memory, &report).await });
        let template = async { load.await?.map(Arc::new) }.map(|loaded| loaded.map_err(|error| format!("{error:#}")));
        let template = template.boxed().shared();
        tokio::spawn(template.clone());
        Shelf { qemu: qemu.clone(), template, progress, spares: VecDeque::new(), last_taken: Instant::now() }
    }

    pub fn keep(&self, wanted: u32) {
        self.wanted.store(wanted, Ordering::Relaxed);
        self.refill();
    }

    /// Forgets the templates, so no spare starts until a rig is opened again.
    pub fn close(&self) {
        self.shelves.lock().unwrap().clear();
    }

    pub fn forget(&self, image: &Image) {
        self.shelves.lock().unwrap().retain(|kind, _| kind.image != *image);
    }

    fn refill(&self) {
        let (wanted, mut shelves) = (self.wanted.load(Ordering::Relaxed) as usize, self.shelves.lock().unwrap());
        shelves.retain(|_, shelf| shelf.last_taken.elapsed() < SHELF_LIFE || shelf.template.peek().is_none());
        for shelf in shelves.values_mut() {
            let Some(Ok(template)) = shelf.template.peek() else { continue };
            shelf.spares.truncate(wanted);
            shelf
                .spares
                .resize_with(wanted, || Spare::start(template.clone(), shelf.qemu.clone(), self.machines.clone()));
        }
    }

    /// What the spares hold, with the templates that are not among those that rigs share.
    pub fn resident(&self, shared: &HashSet<SharedRam>) -> u64 {
        let of_shelf = |shelf: &Shelf| {
            let pids = shelf.spares.iter().filter(|it| !it.claim.is_closed()).map(|it| it.pid.load(Ordering::Relaxed));
            let own = pids.filter_map(rigs_platform::host::private_bytes).reduce(|sum, bytes| sum + bytes)?;
            let template = SharedRam::of(shelf.template.peek()?.as_ref().ok()?.saved().folder);
            Some(own + template.filter(|ram| !shared.contains(ram)).map_or(0, |ram| ram.bytes))
        };
        self.shelves.lock().unwrap().values().filter_map(of_shelf).sum()
    }
}

impl Spare {
    fn start(template: Arc<Template>, qemu: Hypervisor, machines: Folder) -> Self {
        let (claim, claimed) = oneshot::channel();
        let spare = Self { claim, pid: Arc::default() };
        let pid = spare.pid.clone();
        tokio::spawn(async move {
            if let Err(error) = hold(&template, &qemu, &machines, &pid, claimed).await {
                tracing::warn!("a spare did not start: {error:#}");
            }
        });
        spare
    }
}

async fn hold(
    template: &Template,
    qemu: &Hypervisor,
    machines: &Folder,
    pid: &AtomicU32,
    mut claimed: oneshot::Receiver<oneshot::Sender<Unclaimed>>,
) -> Result<()> {
    let delay = if template.build.surface == Surface::Terminal { REFILL_DELAY } else { SCREEN_REFILL_DELAY };
    tokio::select! {
        // Nothing has been started, so whoever asks now is quicker restoring their own.
        _ = &mut claimed => return Ok(()),
        () = sleep(delay) => {}
    }
    let clone = template.start(qemu, machines, "spare").await?;
    pid.store(clone.vm.keeper.pid, Ordering::Relaxed);
    // The first command after a restore pays for every page and, emulated, every instruction that it touches.
    if claimed.is_empty() {
        clone.guest.run(Exec::new(["true"])).await?;
    }
    if let Some(engine) = clone.build.engine.filter(|_| claimed.is_empty()) {
        crate::browser::warm_up(&clone.guest, engine, machines).await?;
    }
    if clone.build.surface == Surface::Computer && claimed.is_empty() {
        Desktop::default().warm_up(&crate::desktop::helper(&clone.guest, &clone.scratch)).await?;
    }
    let reply = tokio::select! {
        biased;
        () = clone.vm.keeper.gone() => None,
        () = sleep(SHELF_LIFE) => None,
        reply = claimed => reply.ok(),
    };
    if let Some(reply) = reply {
        let _ = reply.send(clone);
    }
    Ok(())
}
