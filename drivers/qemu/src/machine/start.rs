//! The three ways in which a machine comes to run: claimed new, adopted from an earlier daemon, or restarted.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rigs_crds::{Backend, Display, Engine, RigSpec, Size, Surface};
use rigs_driver::{Blueprint, Depth, Id, State};
use rigs_images::recipe::{self, Recipe};
use rigs_images::{Image, Report};
use rigs_keeper::{Keeper, Stop};
use rigs_protocol::Request;
use tokio::time::Instant;

use super::network::NAMES;
use super::task::{TENANCY, Task, Tenancy};
use super::{Machine, lease};
use crate::driver::Host;
use crate::folder::{BUILD, Build, MEMORY, STATE, Shape};
use crate::saved::{Saved, Unclaimed, furnish, identify};
use crate::template::Kind;
use crate::vm::{self, Start, Vm};
use crate::{Hypervisor, desktop};

const MEBIBYTE: u64 = 1 << 20;

pub fn shape(spec: &RigSpec) -> Shape {
    let whole = |size: Size| size.bytes().next_multiple_of(MEBIBYTE);
    Shape { memory: whole(spec.memory()), cpus: spec.cpus(rigs_platform::host::cpus()), disk: whole(spec.disk()) }
}

/// Returns what it boots unless it has a custom image.
fn check_supported(spec: &RigSpec) -> Result<&'static Recipe> {
    let built_in = recipe::built_in(spec.surface, spec.engine);
    let built_in = built_in.with_context(|| format!("`{}` rigs are no VMs", spec.surface))?;
    let is_customisable = spec.engine().is_none_or(|engine| engine == Engine::Chromium);
    ensure!(
        spec.image.is_none() || is_customisable,
        "of the browsers only Chromium boots a custom image; remove `image`"
    );
    ensure!(spec.worktree.is_none() || spec.engine().is_none(), "a browser takes no worktree; give it to a terminal");
    let host_memory = rigs_platform::host::memory_bytes();
    ensure!(spec.memory().bytes() <= host_memory, "the host has only {}Mi of memory; ask for less", host_memory >> 20);
    let host_cpus = rigs_platform::host::cpus();
    ensure!(spec.cpus(host_cpus) <= host_cpus, "the host has only {host_cpus} CPUs; ask for fewer");
    Ok(built_in)
}

impl Task {
    pub async fn start(machine: &Arc<Machine>, blueprint: Blueprint) -> Result<Self> {
        let (Blueprint { owner, opener, spec, image, snapshot, allow_emulation, deadline }, host) =
            (blueprint, &machine.host);
        let reporter = machine.clone();
        let report: Report = Arc::new(move |progress| reporter.update(|status| status.seen.step = Some(progress)));
        let built_in = check_supported(&spec)?;
        host.machines.check_free_space()?;
        let (shape, (qemu, backend)) = (shape(&spec), host.backend(allow_emulation, &report).await?);
        let (mut clone, notice) = match &snapshot {
            Some(snapshot) => from_snapshot(host, &qemu, snapshot, &spec, &owner.name, allow_emulation).await?,
            None => {
                let image = image.map_or(Image::BuiltIn(built_in), |id| host.custom_image(&id));
                let kind = Kind::of(image, &spec, backend, shape);
                let clone = host.spares.take(&kind, &qemu, &owner.name, &report).await?;
                let notice =
                    format!("the rig booted cold, since {backend} cannot restore a template here; daemon.log says why");
                let notice = (!clone.build.has_memory).then_some(notice);
                (clone, notice)
            }
        };

        if clone.identity.host_name != owner.name {
            clone.identity.host_name.clone_from(&owner.name);
            clone.guest.ask::<()>(Request::SetHostName(owner.name.clone())).await?;
        }
        let disk_was_asked_for = snapshot.is_none() || spec.resources.is_some_and(|given| given.disk.is_some());
        if disk_was_asked_for && shape.disk > clone.build.shape.disk {
            clone.build.shape.disk = shape.disk;
            clone.vm.grow_disk(&clone.build, &clone.guest).await.context("cannot grow the disk")?;
            clone.scratch.write(BUILD, &clone.build)?;
        }

        if let Some(Display { width, height }) = spec.display.filter(|_| spec.surface == Surface::Computer) {
            desktop::helper(&clone.guest, &clone.scratch).resize([width, height]).await?;
        }

        if spec.worktree.is_some() {
            // A copy can take longer than a spare has left.
            rigs_keeper::set_deadline(clone.scratch.path(), deadline)?;
        }
        let copied = machine.give_worktree(&clone.guest, &spec, &opener, snapshot.as_ref()).await?;
        // A person is shown the status.
        let copied = copied.filter(|_| !opener.is_person).map(|it| format!("the worktree is the current folder: {it}"));
        let notice = notice.into_iter().chain(copied).reduce(|first, second| format!("{first}; {second}"));

        let Unclaimed { scratch, build, vm, identity, .. } = clone;
        let (confinement, set_up) = (qemu.confinement.to_string(), spec.setup.is_empty());
        let tenancy = Tenancy {
            owner,
            identity,
            confinement,
            asleep: None,
            set_up,
            services: Vec::new(),
            restarts: 0,
            is_booting: false,
        };
        scratch.write(TENANCY, &tenancy)?;
        let status = machine.status.borrow();
        rigs_keeper::set_deadline(scratch.path(), status.seen.deadline.context("the rig has no deadline")?)?;
        scratch.keep_as(&machine.folder)?;
        drop(status);

        let task = Self::new(machine, build, tenancy, Some(vm));
        notice.into_iter().for_each(|notice| task.leave_notice(notice));
        machine.update(|status| status.last_used = Instant::now());
        task.set_state(State::Running);
        Ok(task)
    }

    pub async fn adopt(machine: &Arc<Machine>) -> Result<Self> {
        let folder = &machine.folder;
        let mut task = Self::new(machine, folder.read(BUILD)?, folder.read(TENANCY)?, None);
        machine.show_worktree();
        machine.update(|status| status.notice = fs::read_to_string(folder.file(lease::NOTICE)).ok());
        if let Some((Depth::Hibernated, cause)) = task.tenancy.asleep {
            // A QEMU here is one that had finished saving, or had not begun to run.
            Keeper::stop_in(folder.path(), Stop::Now).await?;
            task.set_state(State::Asleep(Depth::Hibernated, cause));
            return Ok(task);
        }
        loop {
            match task.take_over().await {
                Ok(true) if task.tenancy.is_booting => task.finish_boot().await,
                Ok(true) => task.set_state(
                    task.tenancy.asleep.map_or(State::Running, |(depth, cause)| State::Asleep(depth, cause)),
                ),
                Ok(false) => task.exited(vm::obituary(folder)).await,
                // A QEMU that does not answer is not thereby dead.
                Err(error) => {
                    tracing::warn!("cannot take over the machine yet: {error:#}");
                    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
                    continue;
                }
            }
            return Ok(task);
        }
    }

    /// False if nothing runs.
    async fn take_over(&mut self) -> Result<bool> {
        let Some(mut vm) = Vm::adopt(&self.folder, &mut self.build).await? else { return Ok(false) };
        if self.tenancy.asleep.is_none() {
            vm.monitor.unpause().await?;
            vm.clear_network(&self.folder).await?;
        } else if vm.monitor.run("query-status").await?["status"] != "paused" {
            vm.monitor.repause().await?;
        }
        self.vm = Some(vm);
        Ok(true)
    }

    pub async fn restart(&mut self) -> Result<()> {
        let State::Exited { cause, .. } = self.state() else { return Ok(()) };
        let cause = cause.split("; its log").next().unwrap_or_default();
        self.record(|tenancy| tenancy.restarts += 1)?;
        self.boot_cold(format!("the rig was restarted because {cause}")).await
    }

    /// Boots on the disk as it is. If that fails, the machine has exited once more.
    pub async fn boot_cold(&mut self, why: String) -> Result<()> {
        self.folder.check_free_space()?;
        let qemu = self.machine.host.hypervisor().await?;
        let confinement = qemu.confinement.to_string();
        self.record(|it| {
            (it.asleep, it.services, it.confinement, it.is_booting) = (None, Vec::new(), confinement, true)
        })?;
        let build = self.build.for_cold_boot();
        self.folder.write(BUILD, &build)?;
        self.build = build;
        for stale in [MEMORY, STATE] {
            let _ = fs::remove_file(self.folder.file(stale));
        }
        let unsynced = if let State::Exited { .. } = self.state() { ", but for the last moment's writes" } else { "" };
        self.leave_notice(format!("{why}. Its files are kept{unsynced}, and its processes were lost"));
        self.started = Instant::now();
        match Vm::boot(&qemu, &self.folder, &self.build, Start::Boot).await {
            Ok(vm) => {
                self.vm = Some(vm);
                self.finish_boot().await;
            }
            Err(error) => self.exited(format!("{error:#}")).await,
        }
        Ok(())
    }

    /// Also for a boot that the last daemon began.
    async fn finish_boot(&mut self) {
        let introduce = async {
            let guest = self.session().await?;
            tokio::join!(identify(&guest, self.tenancy.identity.clone()), furnish(&guest, &self.build)).0?;
            self.record(|tenancy| tenancy.is_booting = false)
        };
        match introduce.await {
            Ok(()) => self.set_state(State::Running),
            Err(error) => self.exited(format!("{error:#}")).await,
        }
    }
}

/// The notice says if the snapshot's processes were lost.
async fn from_snapshot(
    host: &Host,
    qemu: &Hypervisor,
    snapshot: &Id,
    spec: &RigSpec,
    host_name: &str,
    allow_emulation: bool,
) -> Result<(Unclaimed, Option<String>)> {
    let folder = host.snapshots.child(snapshot);
    let build: Build = folder.read(BUILD).context("the snapshot is gone")?;
    let (given, wanted, has) = (spec.resources.unwrap_or_default(), shape(spec), build.shape);
    if given.memory.is_some() && wanted.memory != has.memory
        || given.cpus.is_some() && wanted.cpus != has.cpus
        || given.disk.is_some() && wanted.disk < has.disk
    {
        let [memory, disk] = [has.memory, has.disk].map(Size::from_bytes);
        bail!("the snapshot has {memory} of memory, {} CPUs and a {disk} disk; only the disk can grow", has.cpus);
    }
    ensure!(build.surface == spec.surface, "the snapshot is of a {0}; set `surface: {0}`", build.surface);
    if let Some(engine) = build.engine.filter(|engine| spec.engine() != Some(*engine)) {
        bail!("the snapshot is of {engine}; set `engine: {engine}`");
    }
    ensure!(allow_emulation || build.backend != Backend::QemuTcg, "the snapshot is emulated; pass --allow-emulation");
    let (clone, cold) =
        host.opener.open(Saved { folder: &folder, build: &build }, qemu, &host.machines, host_name).await?;
    let _ = fs::copy(folder.file(NAMES), clone.scratch.file(NAMES));
    let notice = "the snapshot's memory no longer loads. Its files are here, and its processes were lost";
    Ok((clone, cold.then(|| notice.to_owned())))
}
