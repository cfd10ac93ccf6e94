//! Parking, hibernating and waking.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use rigs_driver::{Depth, SleepCause, State};
use rigs_keeper::{Keeper, Stop};
use rigs_protocol::Request;
use tokio::time::{Instant, timeout};

use super::task::Task;
use crate::folder::STATE;
use crate::guest::OtherVersion;
use crate::vm::Vm;

impl Task {
    pub async fn sleep(&mut self, depth: Depth, cause: SleepCause) -> Result<()> {
        let before = self.state();
        let was = match before {
            State::Running => None,
            State::Asleep(was, _) => Some(was),
            _ => return Ok(()),
        };
        let last_used = self.machine.status.borrow().last_used;
        if cause == SleepCause::Idle && was.is_none() {
            let _ = timeout(Duration::from_secs(1), self.tick()).await;
        }
        // Decided under the lock that leases are taken under: an action either prevents the sleep or waits it out.
        let mut agreed = false;
        self.machine.update(|status| {
            agreed = cause == SleepCause::Spec || (status.seen.users == 0 && status.last_used == last_used);
            if agreed {
                status.seen.state = State::Asleep(was.unwrap_or(Depth::Parked), cause);
            }
        });
        if !agreed {
            return Ok(());
        }
        if let Err(error) = self.park(was, cause).await {
            self.set_state(before);
            return Err(error);
        }
        if depth == Depth::Hibernated && was != Some(Depth::Hibernated) {
            let hibernated = self.hibernate(cause).await.context("cannot hibernate");
            if hibernated.is_err() && cause == SleepCause::Memory && self.machine.status.borrow().seen.users == 0 {
                self.set_state(State::Evicted);
            }
            hibernated?;
        }
        Ok(())
    }

    async fn park(&mut self, was: Option<Depth>, cause: SleepCause) -> Result<()> {
        if was.is_none() {
            self.session().await?;
        }
        self.record(|tenancy| tenancy.asleep = Some((was.unwrap_or(Depth::Parked), cause)))?;
        match &mut self.vm {
            Some(vm) if was.is_none() => vm.pause().await,
            _ => Ok(()),
        }
    }

    /// On failure the machine stays parked.
    async fn hibernate(&mut self, cause: SleepCause) -> Result<()> {
        let state = self.folder.file(STATE);
        // A snapshot may share a file that an interrupted wake left here.
        let _ = fs::remove_file(&state);
        let vm = self.vm.as_mut().context("the machine is not running")?;
        let saved = match vm.save_changes(&self.folder, &self.build, &state).await {
            Ok(()) => self.folder.sync().await,
            failed => failed,
        };
        if let Err(error) = saved.and_then(|()| self.record(|it| it.asleep = Some((Depth::Hibernated, cause)))) {
            let _ = fs::remove_file(state);
            self.vm.as_mut().context("the machine is not running")?.monitor.repause().await?;
            return Err(error);
        }
        Keeper::stop_in(self.folder.path(), Stop::Now).await?;
        self.vm = None;
        self.set_state(State::Asleep(Depth::Hibernated, cause));
        Ok(())
    }

    pub async fn wake(&mut self) -> Result<()> {
        let State::Asleep(depth, _) = self.state() else { return Ok(()) };
        self.folder.check_free_space()?;
        self.machine.update(|status| status.last_used = Instant::now());
        let mut confinement = self.tenancy.confinement.clone();
        if depth == Depth::Hibernated && self.vm.is_none() {
            let qemu = self.machine.host.hypervisor().await?;
            confinement = qemu.confinement.to_string();
            match Vm::load(&qemu, &self.folder, &self.build, &self.folder.file(STATE)).await {
                Ok(vm) => self.vm = Some(vm),
                Err(error) => {
                    tracing::warn!("the saved memory does not load: {error:#}");
                    Keeper::stop_in(self.folder.path(), Stop::Now).await?;
                    return self
                        .boot_cold("the rig was booted anew because its saved memory no longer loads".into())
                        .await;
                }
            }
        }
        // Before the guest runs: once it has written to its disk, the saved memory would corrupt it.
        self.record(|tenancy| (tenancy.asleep, tenancy.confinement) = (None, confinement))?;
        let _ = fs::remove_file(self.folder.file(STATE));
        let woken = async { self.session().await?.tell_time(Request::SetClock).await }.await;
        if woken.as_ref().is_err_and(|error| error.is::<OtherVersion>()) {
            Keeper::stop_in(self.folder.path(), Stop::AfterSync).await?;
            self.vm = None;
            return self.boot_cold(format!("the rig was booted anew because {OtherVersion}")).await;
        }
        self.set_state(State::Running);
        woken
    }
}
