//! Using a machine. A lease counts as use, keeps the machine from being put to sleep, and asks for it to be woken.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rigs_browser::{Browser, Setting};
use rigs_crds::{RigSpec, Surface};
use rigs_desktop::{Desktop, Helper};
use rigs_driver::{LeaseError, SleepCause, State};
use rigs_protocol::exec::{Ending, Exec};
use rigs_protocol::{Activity, Request};
use tokio::time::{Instant, timeout};

use super::{Machine, Status};
use crate::ExecStream;
use crate::guest::Guest;

/// Marks the notice as not yet delivered, for the next daemon.
pub const NOTICE: &str = "notice";

pub struct Lease {
    pub(super) guest: Guest,
    user: User,
}

struct User(Arc<Machine>);

impl Machine {
    pub async fn lease(self: Arc<Self>) -> Result<Lease, LeaseError> {
        let asked = Instant::now();
        let user = User::of(self.clone());
        let mut verdict = None;
        let decided = |status: &Status| {
            verdict = judge(status, asked);
            verdict.is_some()
        };
        let _ = self.status.subscribe().wait_for(decided).await;
        let guest = verdict.unwrap_or(Err(LeaseError::Gone))?;
        if guest.clock_is_stale() {
            // The action itself will report a guest that does not answer.
            let _ = guest.tell_time(Request::SetClock).await;
        }
        Ok(Lease { guest, user })
    }
}

/// `None` while waiting can help.
fn judge(status: &Status, asked: Instant) -> Option<Result<Guest, LeaseError>> {
    match (&status.seen.state, &status.seen.setback) {
        // The command would be lost with it, where a moment later it can run in the restarted machine.
        (State::Running, _) if status.seen.pid.is_some_and(rigs_platform::host::is_dying) => None,
        (State::Running, _) if status.seen.set_up => status.guest.clone().filter(Guest::is_live).map(Ok),
        (State::Destroying | State::Evicted, _) => Some(Err(LeaseError::Gone)),
        (State::Failed(cause), _) => Some(Err(LeaseError::Unavailable(cause.clone()))),
        (State::Asleep(_, SleepCause::Spec), _) if status.seen.step.is_none() => Some(Err(LeaseError::HeldAsleep)),
        (State::Asleep(..), Some(setback)) if status.last_event > asked => {
            Some(Err(LeaseError::Unavailable(setback.message.clone())))
        }
        _ => None,
    }
}

impl User {
    fn of(machine: Arc<Machine>) -> Self {
        let asleep = machine.quietly(|status| {
            status.seen.users += 1;
            matches!(status.seen.state, State::Asleep(..))
        });
        if asleep {
            machine.update(|_| {});
        }
        Self(machine)
    }
}

impl Drop for User {
    fn drop(&mut self) {
        self.0.quietly(|status| {
            status.seen.users -= 1;
            status.last_used = Instant::now();
        });
    }
}

impl Lease {
    pub async fn exec(&self, exec: Exec) -> Result<ExecStream> {
        self.guest.exec(exec).await
    }

    /// How a detached command ended, or `None` while it runs.
    pub async fn background(&self, pid: u32, kill: bool) -> Result<Option<Ending>> {
        self.guest.ask(Request::Background { pid, kill }).await
    }

    /// Returns once the guest has taken up everything that was sent before.
    pub async fn round_trip(&self) -> Result<()> {
        self.guest.ask::<Activity>(Request::Activity).await.map(drop)
    }

    pub(super) fn machine(&self) -> &Machine {
        &self.user.0
    }

    /// `None` unless the rig is a browser.
    pub fn browser(&self, spec: &RigSpec) -> Option<(&Browser, Setting)> {
        let (Machine { browser, host, .. }, engine) = (&*self.user.0, spec.engine()?);
        Some((browser, crate::browser::setting(&self.guest, engine, spec.display, host.authority())))
    }

    /// `None` unless the rig is a desktop.
    pub fn desktop(&self, spec: &RigSpec) -> Option<(&Desktop, Helper)> {
        let Machine { desktop, folder, .. } = &*self.user.0;
        (spec.surface == Surface::Computer).then(|| (desktop, crate::desktop::helper(&self.guest, folder)))
    }

    pub fn gate(&self) -> &rigs_gate::Gate {
        &self.user.0.wiring.gate
    }

    pub fn owner(&self) -> rigs_driver::Owner {
        self.user.0.status.borrow().seen.owner.clone()
    }

    /// What happened to the machine since the last action, once.
    pub fn take_notice(&self) -> Option<String> {
        let machine = self.machine();
        let notice = machine.quietly(|status| status.notice.take());
        notice.inspect(|_| _ = std::fs::remove_file(machine.folder.file(NOTICE)))
    }

    /// Why the session ended under an action.
    pub async fn explain_loss(&self) -> String {
        let mut status = self.user.0.status.subscribe();
        // The session's socket closes a moment before the keeper reports.
        let changed = status.wait_for(|status| status.seen.state != State::Running);
        let state =
            timeout(Duration::from_millis(500), changed).await.ok().and_then(|it| Some(it.ok()?.seen.state.clone()));
        match state {
            Some(State::Destroying) => "the rig was closed".to_owned(),
            Some(State::Exited { cause, .. } | State::Failed(cause)) => format!("the rig's machine died: {cause}"),
            Some(State::Asleep(_, SleepCause::HostDiskFull)) => {
                "the host's disk is full, so the rig was paused; free some space and it carries on".to_owned()
            }
            Some(State::Asleep(..)) => "the rig was put to sleep".to_owned(),
            _ => "the connection to the rig's guest was lost".to_owned(),
        }
    }
}
