//! The one task that owns a machine: it carries out orders one at a time, and between them watches the VM.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rigs_driver::{Depth, Owner, Service, Setback, SleepCause, State, Step};
use rigs_keeper::{Keeper, Stop};
use rigs_protocol::{Activity, Identity, Job, Request};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use super::{Machine, Order, lease};
use crate::folder::{Build, Folder};
use crate::guest::{Guest, OtherVersion};
use crate::vm::ram::SharedRam;
use crate::vm::{self, Vm};

pub const TENANCY: &str = "rig.json";

const TICK: Duration = Duration::from_secs(1);
/// The share of one CPU above which background commands count as use.
const BUSY_SHARE: f64 = 0.02;

/// What a machine has become since it was claimed.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tenancy {
    pub owner: Owner,
    pub identity: Identity,
    pub confinement: String,
    pub asleep: Option<(Depth, SleepCause)>,
    pub set_up: bool,
    pub services: Vec<Service>,
    pub restarts: u32,
    /// From the start of a cold boot until the guest has its identity.
    #[serde(default)]
    pub is_booting: bool,
}

pub struct Task {
    pub machine: Arc<Machine>,
    pub folder: Folder,
    pub build: Build,
    pub tenancy: Tenancy,
    pub vm: Option<Vm>,
    pub started: Instant,
    streak: u32,
    /// The last reading of background work, and when it was taken.
    activity: (Instant, Activity),
}

pub(super) async fn run(machine: Arc<Machine>, inbox: mpsc::UnboundedReceiver<Order>) {
    let span = tracing::info_span!("machine", id = %machine.id);
    let life = futures::future::join(live(&machine, inbox), machine.watch_network());
    machine.doomed.run_until_cancelled(life.instrument(span)).await;

    let owner = machine.status.borrow().seen.owner.clone();
    let rescued = machine.rescue().await;
    if let Err(error) = &rescued {
        tracing::warn!(id = %machine.id, "cannot rescue the machine's work, so its disk is kept: {error:#}");
    }
    let destroy = async || {
        Keeper::stop_in(machine.folder.path(), Stop::Now).await?;
        if let Err(error) = machine.host.history.archive(&machine.id, &owner) {
            tracing::warn!(id = %machine.id, "cannot keep the machine's log: {error:#}");
        }
        match &rescued {
            Ok(()) => machine.folder.destroy().await,
            Err(failure) => machine.keep_disk(failure),
        }
    };
    while let Err(error) = destroy().await {
        tracing::warn!(id = %machine.id, "cannot destroy the machine yet: {error:#}");
        sleep(TICK).await;
    }
    machine.drop_empty_work();
    machine.host.roster.forget(&machine.id);
    machine.status.send_modify(|status| status.gone = true);
    machine.host.roster.announce(&machine.id, &owner);
}

/// Never returns: a machine that has failed waits to be destroyed.
async fn live(machine: &Arc<Machine>, mut inbox: mpsc::UnboundedReceiver<Order>) {
    let begun = match inbox.recv().await {
        Some(Order::Step(Step::Start(blueprint))) => Task::start(machine, *blueprint).await,
        _ => Task::adopt(machine).await,
    };
    match begun {
        Ok(mut task) => {
            task.finish_step(Ok(()));
            loop {
                task.take_turn(&mut inbox).await;
            }
        }
        Err(error) => {
            machine.update(|status| (status.seen.state, status.seen.step) = (State::Failed(format!("{error:#}")), None))
        }
    }
    drop(inbox);
    pending().await
}

enum Event {
    Order(Order),
    Exited,
    DiskFull,
    Session(Result<Guest>),
    SessionEnded,
    Tick,
}

impl Task {
    pub fn new(machine: &Arc<Machine>, build: Build, tenancy: Tenancy, vm: Option<Vm>) -> Self {
        let (now, unknown) = (Instant::now(), Activity { any_alive: true, cpu_time: Duration::MAX });
        let (machine, folder) = (machine.clone(), machine.folder.clone());
        Self { machine, folder, build, tenancy, vm, started: now, streak: 0, activity: (now, unknown) }
    }

    async fn next_event(&mut self, inbox: &mut mpsc::UnboundedReceiver<Order>) -> Event {
        let (awake, folder) = (self.tenancy.asleep.is_none(), &self.folder);
        let from_vm = async {
            let Some(Vm { keeper, monitor, guest, .. }) = &mut self.vm else { return pending().await };
            let from_guest = async {
                match guest {
                    _ if !awake => pending().await,
                    Some(guest) => timeout(TICK, guest.ended()).await.map_or(Event::Tick, |()| Event::SessionEnded),
                    None => Event::Session(Guest::connect(folder.path()).await),
                }
            };
            tokio::select! {
                biased;
                () = keeper.gone() => Event::Exited,
                () = monitor.disk_full() => Event::DiskFull,
                event = from_guest => event,
            }
        };
        tokio::select! { biased; Some(order) = inbox.recv() => Event::Order(order), event = from_vm => event }
    }

    async fn take_turn(&mut self, inbox: &mut mpsc::UnboundedReceiver<Order>) {
        match self.next_event(inbox).await {
            Event::Order(Order::Step(step)) => {
                let outcome = self.perform(step).await;
                self.finish_step(outcome);
            }
            Event::Order(Order::Snapshot(target, reply)) => {
                let outcome = self.snapshot(&target).await;
                self.finish_step(Ok(()));
                let _ = reply.send(outcome.map_err(|error| format!("{error:#}")));
            }
            Event::Order(Order::Adopt) => {}
            Event::Exited => self.exited(vm::obituary(&self.folder)).await,
            Event::DiskFull => self.stall(),
            Event::Session(Ok(guest)) => self.set_session(Some(guest)),
            Event::Session(Err(error)) if error.is::<OtherVersion>() => {
                let _ = Keeper::stop_in(self.folder.path(), Stop::AfterSync).await;
                self.exited(error.to_string()).await;
            }
            // Either QEMU is exiting, which the keeper will say, or the guest is talking nonsense.
            Event::Session(Err(_)) | Event::SessionEnded => {
                self.set_session(None);
                if let Some(vm) = &self.vm {
                    let _ = timeout(Duration::from_millis(100), vm.keeper.gone()).await;
                }
            }
            Event::Tick => _ = timeout(TICK, self.tick()).await,
        }
    }

    async fn perform(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Restart => self.restart().await,
            Step::SetUp(jobs) => self.set_up(jobs).await,
            Step::RunServices(services) => {
                self.session().await?.ask::<()>(Request::Services(services.clone())).await?;
                self.record(|tenancy| tenancy.services = services)
            }
            Step::Sleep(depth, cause) => self.sleep(depth, cause).await,
            Step::Wake => self.wake().await,
            Step::Start(_) | Step::Destroy => Ok(()),
        }
    }

    async fn set_up(&mut self, jobs: Vec<Job>) -> Result<()> {
        let request = Request::Setup { key: self.machine.id.to_string(), jobs };
        match self.session().await?.ask_patiently(&request).await? {
            Ok(()) => {
                // It must not be recorded as done before what it did is on the disk.
                self.session().await?.ask::<()>(Request::Sync).await?;
                self.record(|tenancy| tenancy.set_up = true)?;
                self.machine.update(|status| status.last_used = Instant::now());
            }
            Err(complaint) => self.set_state(State::Failed(vm::with_last_lines(complaint, &self.folder))),
        }
        Ok(())
    }

    /// The session of a machine that is meant to be running.
    pub async fn session(&mut self) -> Result<Guest> {
        anyhow::ensure!(self.tenancy.asleep.is_none(), "the machine is asleep");
        self.vm.as_mut().context("the machine is not running")?.resume(&self.folder).await
    }

    fn set_session(&mut self, guest: Option<Guest>) {
        if let Some(vm) = &mut self.vm {
            vm.guest = guest;
        }
        self.publish(|_| {});
    }

    /// Changes what the next daemon will find.
    pub fn record(&mut self, change: impl FnOnce(&mut Tenancy)) -> Result<()> {
        let mut tenancy = self.tenancy.clone();
        change(&mut tenancy);
        self.folder.write(TENANCY, &tenancy)?;
        self.tenancy = tenancy;
        Ok(())
    }

    pub fn state(&self) -> State {
        self.machine.status.borrow().seen.state.clone()
    }

    pub fn set_state(&self, state: State) {
        self.publish(|status| status.seen.state = state);
    }

    pub fn leave_notice(&self, notice: String) {
        let _ = std::fs::write(self.folder.file(lease::NOTICE), &notice);
        self.machine.update(|status| status.notice = Some(notice));
    }

    fn publish(&self, change: impl FnOnce(&mut super::Status)) {
        let Self { build, tenancy, vm, .. } = self;
        let shared_ram = vm.as_ref().and_then(|_| SharedRam::of(&self.folder));
        self.machine.plug_in(build, vm.as_ref().map(|vm| vm.keeper.pid));
        self.machine.update(|status| {
            let seen = &mut status.seen;
            seen.hypervisor =
                Some(rigs_driver::Hypervisor { backend: build.backend, confinement: tenancy.confinement.clone() });
            seen.pid = vm.as_ref().map(|vm| vm.keeper.pid);
            (seen.memory, seen.set_up, seen.restarts) = (build.shape.memory, tenancy.set_up, tenancy.restarts);
            seen.services.clone_from(&tenancy.services);
            status.guest = vm.as_ref().and_then(|vm| vm.guest.clone());
            status.shared_ram = shared_ram;
            change(status);
        });
    }

    fn finish_step(&self, outcome: Result<()>) {
        let setback = outcome.err().map(|error| Setback { message: format!("{error:#}"), ago: Duration::ZERO });
        if let Some(Setback { message, .. }) = &setback {
            tracing::warn!("a step failed: {message}");
        }
        self.publish(|status| {
            (status.seen.step, status.seen.setback, status.last_event) = (None, setback, Instant::now())
        });
    }

    pub async fn exited(&mut self, cause: String) {
        tracing::warn!("the machine died: {cause}");
        self.vm = None;
        let _ = Keeper::stop_in(self.folder.path(), Stop::Now).await;
        self.streak = rigs_driver::next_streak(self.streak, self.started.elapsed());
        let state = State::Exited { cause, ago: Duration::ZERO, streak: self.streak };
        self.publish(|status| (status.seen.state, status.last_event) = (state, Instant::now()));
    }

    /// QEMU has paused the guest. Commands in flight get an error, in place of a wait with no end.
    fn stall(&mut self) {
        self.machine.host.ballast.give_up();
        // Not recorded, since the disk is full; the next daemon finds out the same way.
        self.tenancy.asleep = Some((Depth::Parked, SleepCause::HostDiskFull));
        self.set_state(State::Asleep(Depth::Parked, SleepCause::HostDiskFull));
        self.vm.as_mut().and_then(|vm| vm.guest.take()).inspect(Guest::hang_up);
    }

    /// Keeps the guest's clock right, and counts busy background commands as use.
    pub async fn tick(&mut self) -> Result<()> {
        let guest = self.vm.as_ref().and_then(|vm| vm.guest.clone()).context("no session")?;
        if guest.clock_is_stale() {
            guest.tell_time(Request::SetClock).await?;
        }
        let (read_at, before) = self.activity;
        let (users, last_used) = {
            let status = self.machine.status.borrow();
            (status.seen.users, status.last_used)
        };
        if users == 0 && (before.any_alive || last_used > read_at) {
            let now: Activity = guest.ask(Request::Activity).await?;
            self.activity = (Instant::now(), now);
            if now.any_alive && now.cpu_time.saturating_sub(before.cpu_time) > read_at.elapsed().mul_f64(BUSY_SHARE) {
                self.machine.quietly(|status| status.last_used = Instant::now());
            }
        }
        Ok(())
    }
}
