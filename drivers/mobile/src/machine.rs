//! One rig's device through its life: the task that owns it, and the lease with which an action uses it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use rigs_driver::{Hypervisor, LeaseError, Observation, State, Step};
use rigs_images::Report;
use rigs_verbs::error::{Error, Fault};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::NOT_ISOLATED;
use crate::device::{Device, Health};
use crate::phones::{Phones, Record};
use crate::verbs::Seen;

const CHECK_EVERY: Duration = Duration::from_secs(2);
const CHECK_WHILE_WAITING: Duration = Duration::from_millis(250);
/// An action waits this long for a device that is away to come back.
const TIME_TO_RETURN: Duration = Duration::from_secs(5);
const TRIES_TO_RELEASE: u32 = 10;

pub struct Machine {
    phones: Phones,
    pub folder: PathBuf,
    status: watch::Sender<Status>,
    restart: Notify,
    doomed: CancellationToken,
    /// Held by whatever makes input.
    turn: tokio::sync::Mutex<()>,
    seen: Mutex<Seen>,
}

struct Status {
    seen: Observation,
    device: Option<Arc<dyn Device>>,
    last_used: Instant,
    exited_at: Instant,
    /// For the next action's result.
    notice: Option<String>,
    gone: bool,
}

impl Machine {
    /// `record` says which device it is. It is on the disk by then.
    pub fn spawn(
        phones: &Phones,
        mut seen: Observation,
        is_adopted: bool,
        record: impl Future<Output = anyhow::Result<Record>> + Send + 'static,
    ) -> Arc<Self> {
        (seen.step, seen.set_up) = (Some("finding the device".into()), true);
        let (folder, now) = (phones.folder_of(&seen.id), Instant::now());
        let status = Status { seen, device: None, last_used: now, exited_at: now, notice: None, gone: false };
        let (restart, doomed, turn, seen) = Default::default();
        let machine = Arc::new(Self {
            phones: phones.clone(),
            folder,
            status: watch::Sender::new(status),
            restart,
            doomed,
            turn,
            seen,
        });
        let owner = machine.clone();
        tokio::spawn(async move {
            // It is not interrupted, so whatever it has chosen is known below.
            let record = record.await;
            owner.doomed.run_until_cancelled(owner.live(record, is_adopted)).await;
            owner.destroy().await;
        });
        machine
    }

    /// Never returns: a machine that has failed waits to be destroyed.
    async fn live(self: &Arc<Self>, record: anyhow::Result<Record>, is_adopted: bool) {
        let Err(error) = async { self.keep_running(record?, is_adopted).await }.await;
        self.update(|seen| (seen.state, seen.step) = (State::Failed(format!("{error:#}")), None));
        std::future::pending().await
    }

    async fn keep_running(self: &Arc<Self>, mut record: Record, mut is_adopted: bool) -> anyhow::Result<!> {
        let (device, reporter) = (self.phones.device(&record, &self.folder)?, self.clone());
        let report: Report = Arc::new(move |step| reporter.update(|seen| seen.step = Some(step)));
        self.status.send_modify(|status| status.device = Some(device.clone()));
        let mut streak = 0;
        loop {
            let hypervisor = Hypervisor { backend: record.backend(), confinement: NOT_ISOLATED.to_owned() };
            self.update(|seen| (seen.hypervisor, seen.restarts) = (Some(hypervisor), record.restarts));
            // One that died while no daemon ran is restarted like any other, if its policy says so.
            let is_dead = is_adopted && matches!(device.check().await, Health::Dead(_));
            let (pid, started) = (if is_dead { None } else { device.start(&report).await? }, Instant::now());
            self.update(|seen| seen.pid = pid);
            let cause = self.watch(&*device, std::mem::take(&mut is_adopted)).await;

            streak = rigs_driver::next_streak(streak, started.elapsed());
            let notice = format!(
                "the device was restarted because {}, and its apps were ended",
                cause.lines().next().unwrap_or_default()
            );
            self.status.send_modify(|status| (status.exited_at, status.notice) = (Instant::now(), Some(notice)));
            let state = State::Exited { cause, ago: Duration::ZERO, streak };
            self.update(|seen| (seen.state, seen.step, seen.pid, seen.trouble) = (state, None, None, None));
            self.restart.notified().await;
            record.restarts += 1;
            record.write(&self.folder)?;
            *self.seen.lock().unwrap() = Seen::default();
        }
    }

    /// Returns why it died.
    async fn watch(&self, device: &dyn Device, mut has_been_ready: bool) -> String {
        loop {
            let trouble = match device.check().await {
                Health::Dead(cause) => return cause,
                Health::Waiting(why) => Some(why),
                Health::Ready => None,
            };
            if !has_been_ready {
                self.status.send_modify(|status| status.last_used = Instant::now());
            }
            has_been_ready |= trouble.is_none();
            let pause = if trouble.is_some() { CHECK_WHILE_WAITING } else { CHECK_EVERY };
            self.update(|seen| match has_been_ready {
                true => (seen.state, seen.step, seen.trouble) = (State::Running, None, trouble),
                false => seen.step = trouble.as_deref().map(Into::into),
            });
            sleep(pause).await;
        }
    }

    async fn destroy(&self) {
        for tries_left in (0..TRIES_TO_RELEASE).rev() {
            let release = async {
                self.phones.device(&Record::read(&self.folder).ok()?, &self.folder).ok()?.release().await.err()
            };
            let Some(error) = release.await else { break };
            tracing::warn!(folder = %self.folder.display(), tries_left, "cannot release the device yet: {error:#}");
            sleep(CHECK_EVERY).await;
        }
        // A keeper whose deadline is gone stops its program.
        let _ = fs::remove_dir_all(&self.folder);
        let seen = self.observe();
        self.phones.roster().forget(&seen.id);
        self.status.send_modify(|status| status.gone = true);
        self.phones.roster().announce(&seen.id, &seen.owner);
    }

    /// Tells the controllers, if anything has changed. Once the machine is doomed, that is all that it says.
    fn update(&self, change: impl FnOnce(&mut Observation)) {
        let has_changed = self.status.send_if_modified(|Status { seen, .. }| {
            let before = seen.clone();
            if seen.state != State::Destroying {
                change(seen);
            }
            *seen != before
        });
        if has_changed {
            let Observation { id, owner, .. } = self.observe();
            self.phones.roster().announce(&id, &owner);
        }
    }

    pub fn observe(&self) -> Observation {
        let status = self.status.borrow();
        let mut seen = status.seen.aged(status.last_used.elapsed(), status.exited_at.elapsed());
        drop(status);
        seen.resident = seen.pid.and_then(rigs_platform::host::private_bytes).unwrap_or(0);
        seen
    }

    pub fn submit(&self, step: &Step) {
        self.update(|seen| match step {
            Step::Destroy => {
                (seen.state, seen.step) = (State::Destroying, Some("closing".into()));
                self.doomed.cancel();
            }
            Step::Restart if matches!(seen.state, State::Exited { .. }) => {
                (seen.state, seen.step) = (State::Starting, Some("restarting".into()));
                self.restart.notify_one();
            }
            // Only the memory budget asks that of a phone, which cannot be hibernated.
            Step::Sleep(..) if seen.users == 0 => seen.state = State::Evicted,
            _ => {}
        });
    }

    pub async fn settled(&self) {
        let _ = self.status.subscribe().wait_for(|status| status.gone || status.seen.step.is_none()).await;
    }

    pub fn set_deadline(&self, deadline: SystemTime) {
        let _ = rigs_keeper::set_deadline(&self.folder, deadline);
        self.status.send_modify(|status| status.seen.deadline = Some(deadline));
    }

    pub async fn lease(self: Arc<Self>) -> Result<Lease, LeaseError> {
        self.status.send_modify(|status| status.seen.users += 1);
        let (mut status, user) = (self.status.subscribe(), User(self));
        let is_decided = |status: &Status| !matches!(status.seen.state, State::Starting | State::Exited { .. });
        let _ = status.wait_for(is_decided).await;
        let _ = timeout(TIME_TO_RETURN, status.wait_for(|status| status.seen.trouble.is_none())).await;
        let Status { seen, device, .. } = &*status.borrow();
        match (&seen.state, &seen.trouble, device) {
            (State::Failed(cause), ..) | (State::Running, Some(cause), _) => {
                Err(LeaseError::Unavailable(cause.clone()))
            }
            (State::Running, None, Some(device)) => Ok(Lease { device: device.clone(), user }),
            _ => Err(LeaseError::Gone),
        }
    }
}

/// Counts as use.
pub struct Lease {
    pub(crate) device: Arc<dyn Device>,
    user: User,
}

struct User(Arc<Machine>);

impl Drop for User {
    fn drop(&mut self) {
        self.0
            .status
            .send_modify(|status| (status.seen.users, status.last_used) = (status.seen.users - 1, Instant::now()));
    }
}

impl Lease {
    /// What happened to the device since the last action, once.
    pub fn take_notice(&self) -> Option<String> {
        let mut notice = None;
        self.user.0.status.send_modify(|status| notice = status.notice.take());
        notice
    }

    pub(crate) fn seen(&self) -> MutexGuard<'_, Seen> {
        self.user.0.seen.lock().unwrap()
    }

    pub(crate) async fn turn(&self) -> impl Drop {
        self.user.0.turn.lock().await
    }

    pub(crate) fn data(&self) -> &Path {
        self.user.0.phones.data()
    }

    pub(crate) fn closed(&self) -> impl Future<Output = ()> + use<> {
        self.user.0.doomed.clone().cancelled_owned()
    }

    pub(crate) async fn trouble(&self) -> Option<String> {
        match self.device.check().await {
            Health::Ready => None,
            Health::Waiting(why) | Health::Dead(why) => Some(why),
        }
    }

    /// A device that has just gone away explains a failure better than its program's words do.
    pub(crate) async fn explain(&self, error: Error) -> Error {
        self.trouble().await.map_or(error, |why| Fault::Lost.because("the device is not there").quoting(&why))
    }
}
