//! Keeping a closing rig's work: from its guest if that still answers, and otherwise from its disk, in a fresh machine
//! with no network. If both fail, the disk itself is kept.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rigs_driver::Id;
use rigs_git::{Arrival, Project};
use rigs_images::{Report, recipe};
use rigs_keeper::{Keeper, Stop};
use rigs_protocol::{RESCUE, Request};
use tokio::time::timeout;

use super::task::{TENANCY, Tenancy};
use super::{Machine, worktree};
use crate::driver::Host;
use crate::folder::{BUILD, Build, Folder, MEMORY, STATE};
use crate::guest::Guest;
use crate::saved::Saved;
use crate::vm::{Start, Vm};
use crate::workshop::Site;

const KEPT_FOR: Duration = Duration::from_hours(7 * 24);
/// A closing guest's own programs run on for at most this long.
const TIME_TO_ANSWER: Duration = Duration::from_secs(15);
const TIME_FROM_DISK: Duration = Duration::from_secs(20 * 60);
/// In the folder of work.
const DISK: &str = "disk";
const FAILURE: &str = "failure";

impl Machine {
    /// Leaves the machine stopped if its work could not be rescued, and says why.
    pub(super) async fn rescue(&self) -> Result<()> {
        let work = self.work();
        if !self.folder.path().exists() || work.rescued().exists() {
            return Ok(());
        }
        let Some(project) = work.project()? else { return Ok(()) };
        let is_awake = self.folder.read(TENANCY).is_ok_and(|tenancy: Tenancy| tenancy.asleep.is_none());
        let guest = self.status.borrow().guest.clone().filter(|guest| is_awake && guest.is_live());
        if let Some(guest) = guest
            && let Ok(Ok(())) = timeout(TIME_TO_ANSWER, self.host.collect(&self.id, &guest, &project, None)).await
        {
            return Ok(());
        }
        Keeper::stop_in(self.folder.path(), if is_awake { Stop::AfterSync } else { Stop::Now }).await?;
        self.host.rescue_from(&self.id, &self.folder, &project).await
    }

    /// Takes the place of destroying the folder.
    pub(super) fn keep_disk(&self, failure: &anyhow::Error) -> Result<()> {
        let work = self.work().0;
        // On a full disk, this may be what failed.
        let _ = [MEMORY, STATE].map(|name| fs::remove_file(self.folder.file(name)));
        let _ = fs::write(work.join(FAILURE), format!("{failure:#}"));
        Ok(fs::rename(self.folder.path(), work.join(DISK))?)
    }

    /// Of a rig that had no worktree, or never got its machine, there is nothing to keep.
    pub(super) fn drop_empty_work(&self) {
        let work = self.work();
        if !work.rescued().exists() && !work.0.join(DISK).exists() {
            let _ = fs::remove_dir_all(work.0);
        }
    }
}

impl Host {
    async fn collect(&self, id: &Id, guest: &Guest, project: &Project, user: Option<&str>) -> Result<()> {
        let (work, id) = (self.work(id), id.clone());
        worktree::converse(guest, "collect", project, user, move |line| {
            work.collect(id.as_str(), &work.rescued(), line)
        })
        .await
    }

    /// The built-in image has a git that the rig cannot have broken. The disk gets a new layer, so it stays as it is, and
    /// nothing answers on the machine's network socket.
    async fn rescue_from(&self, id: &Id, folder: &Folder, project: &Project) -> Result<()> {
        let (_turn, qemu) = (self.rescues.acquire().await?, self.hypervisor().await?);
        self.machines.check_free_space()?;
        let build: Build = folder.read(BUILD)?;
        let site = Site { qemu, backend: build.backend, cache: self.cache.clone(), machines: self.machines.clone() };
        let image = site.default_image(&recipe::TERMINAL, &(Arc::new(drop) as Report)).await?;
        let (scratch, build) = Saved { folder, build: &build }.lay_out(&self.machines, build.for_cold_boot()).await?;
        fs::remove_file(scratch.file(recipe::FILE))?;
        scratch.pin(image.path(), &[recipe::FILE]).await?;
        let collect = async {
            let guest = Vm::boot(&site.qemu, &scratch, &build, Start::Rescue).await?.resume(&scratch).await?;
            guest.tell_time(Request::SetClock).await?;
            let mut project = project.clone();
            project.guest_folder.insert_str(0, RESCUE);
            self.collect(id, &guest, &project, Some("0")).await
        };
        let collected = timeout(TIME_FROM_DISK, collect).await;
        scratch.discard().await;
        collected.context("it took too long")?
    }

    pub async fn fetch_rescued(&self, id: &Id) -> Result<Vec<Arrival>> {
        let (work, disk) = (self.work(id), Folder::at(self.work(id).0.join(DISK)));
        if !work.rescued().exists() {
            let project = work.project()?.context("the rig had no worktree")?;
            self.rescue_from(id, &disk, &project).await.with_context(|| {
                format!("its work cannot be read from its disk, which is kept in {}", disk.path().display())
            })?;
            let _ = fs::remove_dir_all(disk.path());
        }
        let id = id.clone();
        crate::blocking(move || work.bring_home(id.as_str(), &work.rescued())).await
    }

    pub fn failed_rescue(&self, id: &Id) -> Option<String> {
        let work = self.work(id).0;
        work.join(DISK).exists().then(|| {
            let failure = fs::read_to_string(work.join(FAILURE)).unwrap_or_default();
            let (cause, way_out) =
                (failure.lines().next().unwrap_or_default(), format!("`rigctl fetch {id}` tries again"));
            format!("its work could not be rescued, so its disk is kept for 7 days, and {way_out}: {cause:.500}")
        })
    }

    pub fn forget_old_work(&self) {
        let is_old = |entry: &fs::DirEntry| {
            entry
                .metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR))
        };
        for entry in fs::read_dir(self.works.path()).into_iter().flatten().flatten().filter(is_old) {
            if entry
                .file_name()
                .to_str()
                .and_then(Id::parse)
                .is_some_and(|id| !self.machines.child(&id).path().exists())
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}
