//! A rig's machine as everybody but its own task sees it: a status to watch, and a queue of orders.

mod door;
mod lease;
mod network;
mod rescue;
mod sleep;
mod snapshot;
mod start;
mod task;
mod worktree;

use std::sync::Arc;
use std::time::SystemTime;

use rigs_driver::{Blueprint, Id, Observation, Owner, Progress, State, Step};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::lease::Lease;
use crate::driver::Host;
use crate::folder::Folder;
use crate::guest::Guest;
use crate::vm::ram::SharedRam;

pub struct Machine {
    id: Id,
    folder: Folder,
    host: Arc<Host>,
    status: watch::Sender<Status>,
    orders: mpsc::UnboundedSender<Order>,
    doomed: CancellationToken,
    wiring: network::Wiring,
    browser: rigs_browser::Browser,
    desktop: rigs_desktop::Desktop,
}

struct Status {
    /// Its ages and its resident size are filled in when it is observed.
    seen: Observation,
    guest: Option<Guest>,
    shared_ram: Option<SharedRam>,
    last_used: Instant,
    /// When the last step ended, or the hypervisor exited.
    last_event: Instant,
    /// For the next action's result.
    notice: Option<String>,
    gone: bool,
}

enum Order {
    Adopt,
    Step(Step),
    Snapshot(Folder, oneshot::Sender<Result<(), String>>),
}

impl Machine {
    pub fn start(host: &Arc<Host>, id: &Id, blueprint: Blueprint) -> Arc<Self> {
        let seen = Observation::starting(id, &blueprint);
        Self::spawn(host, seen, "starting", Order::Step(Step::Start(Box::new(blueprint))))
    }

    pub fn adopt(host: &Arc<Host>, id: &Id) -> Arc<Self> {
        let owner = host.machines.child(id).read(task::TENANCY).map_or(Owner::default(), |it: task::Tenancy| it.owner);
        Self::spawn(host, Observation::new(id.clone(), owner), "taking over the machine", Order::Adopt)
    }

    fn spawn(host: &Arc<Host>, mut seen: Observation, step: &str, first: Order) -> Arc<Self> {
        let (id, now) = (seen.id.clone(), Instant::now());
        seen.step = Some(step.into());
        let status =
            Status { seen, guest: None, shared_ram: None, last_used: now, last_event: now, notice: None, gone: false };
        let (orders, inbox) = mpsc::unbounded_channel();
        let _ = orders.send(first);
        let (folder, status) = (host.machines.child(&id), watch::Sender::new(status));
        let (doomed, wiring) = (CancellationToken::new(), network::Wiring::new(&folder));
        let (browser, desktop) = Default::default();
        let machine =
            Arc::new(Self { id, folder, host: host.clone(), status, orders, doomed, wiring, browser, desktop });
        tokio::spawn(task::run(machine.clone(), inbox));
        machine
    }

    pub fn observe(&self) -> Observation {
        let status = self.status.borrow();
        let mut seen = status.seen.aged(status.last_used.elapsed(), status.last_event.elapsed());
        drop(status);
        seen.resident = seen.pid.and_then(rigs_platform::host::private_bytes).unwrap_or(0);
        seen
    }

    pub fn secret(&self) -> Option<String> {
        self.folder.read(task::TENANCY).ok().map(|it: task::Tenancy| it.identity.secret)
    }

    pub fn shared_ram(&self) -> Option<SharedRam> {
        self.status.borrow().shared_ram
    }

    pub fn submit(&self, step: Step) {
        if step == Step::Destroy {
            self.status.send_modify(|status| {
                status.seen.state = State::Destroying;
                status.seen.step = Some("closing".into());
            });
            return self.doomed.cancel();
        }
        self.order(describe(&step), Order::Step(step)).ok();
    }

    /// The order comes back if a step is running.
    fn order(&self, step: Progress, order: Order) -> Result<(), Order> {
        let accepted = self.status.send_if_modified(|status| {
            let free = status.seen.step.is_none();
            if free {
                (status.seen.step, status.seen.setback) = (Some(step), None);
            }
            free
        });
        if accepted { self.orders.send(order).or(Ok(())) } else { Err(order) }
    }

    pub async fn settled(&self) {
        let _ = self.status.subscribe().wait_for(|status| status.gone || status.seen.step.is_none()).await;
    }

    pub fn set_deadline(&self, deadline: SystemTime) {
        // Under the status lock, as the claim of the folder is, so that neither undoes the other.
        self.quietly(|status| {
            if rigs_keeper::set_deadline(self.folder.path(), deadline).is_ok() || status.seen.state == State::Starting {
                status.seen.deadline = Some(deadline);
            }
        });
    }

    pub async fn snapshot(&self, target: Folder) -> Result<(), String> {
        let (reply, outcome) = oneshot::channel();
        let mut order = Order::Snapshot(target, reply);
        while let Err(refused) = self.order("taking a snapshot".into(), order) {
            if self.doomed.is_cancelled() {
                return Err("the rig is closing".to_owned());
            }
            order = refused;
            self.settled().await;
        }
        outcome.await.unwrap_or_else(|_| Err("the rig closed during the snapshot".to_owned()))
    }

    /// Changes the status and wakes nobody, for what happens with every action and that nobody waits for.
    fn quietly<T>(&self, change: impl FnOnce(&mut Status) -> T) -> T {
        let mut result = None;
        self.status.send_if_modified(|status| {
            result = Some(change(status));
            false
        });
        result.expect("it is always called")
    }

    /// Changes the status and tells the controllers. Once the machine is doomed, that is all that it says.
    fn update(&self, change: impl FnOnce(&mut Status)) {
        let mut owner = None;
        self.status.send_if_modified(|status| {
            if status.seen.state != State::Destroying {
                change(status);
                owner = Some(status.seen.owner.clone());
            }
            owner.is_some()
        });
        owner.inspect(|owner| self.host.roster.announce(&self.id, owner));
    }
}

fn describe(step: &Step) -> Progress {
    Progress::from(match step {
        Step::Start(_) => "starting",
        Step::Restart => "restarting",
        Step::SetUp(_) => "running the set-up commands",
        Step::RunServices(_) => "starting the services",
        Step::Sleep(rigs_driver::Depth::Parked, _) => "parking",
        Step::Sleep(rigs_driver::Depth::Hibernated, _) => "hibernating",
        Step::Wake => "waking",
        Step::Destroy => "closing",
    })
}
