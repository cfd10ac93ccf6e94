//! One running QEMU: booting, restoring, adopting, pausing and saving it.

mod command_line;
mod monitor;
pub mod qcow2;
pub mod ram;
pub mod stream;

use std::fs::File;
use std::io::{self, BufReader, BufWriter};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rigs_crds::Backend;
use rigs_keeper::{Keeper, Launch};
use rigs_protocol::Request;
use serde_json::json;
use tokio::time::timeout;

use self::command_line::node;
pub use self::command_line::{CommandLine, INPUT_SOCKET, NETWORK_SOCKET, Start, hardware, kernel_options};
pub use self::monitor::Monitor;
use self::stream::PAGE;
use crate::folder::{BUILD, Build, Folder, layer};
use crate::guest::Guest;
use crate::{Hypervisor, blocking};

/// For a guest to answer after a boot or a restore, emulated on a busy host.
const PATIENCE: Duration = Duration::from_secs(180);
/// A guest that cannot sync in this time is paused all the same.
const TIME_TO_SYNC: Duration = Duration::from_secs(20);
const QUOTED_LINES: usize = 8;
/// Each takes one of the descriptors that a keeper can be sent.
const MAX_LAYERS: usize = 200;

/// Dropping it leaves QEMU running.
pub struct Vm {
    pub keeper: Keeper,
    pub monitor: Monitor,
    /// `None` while there is no session.
    pub guest: Option<Guest>,
}

pub async fn launch(qemu: &Hypervisor, folder: &Folder, build: &Build, start: Start<'_>) -> Result<Keeper> {
    let CommandLine { arguments, descriptors, readable, ram } = CommandLine::new(qemu, folder, build, &start)?;
    let accelerated = build.backend != Backend::QemuTcg;
    let launch = Launch {
        confinement: Some(qemu.confinement),
        accelerated,
        readable,
        ..Launch::plain(qemu.program.clone(), arguments)
    };
    Keeper::launch(folder.path(), &launch, &ram.map_or_else(|| File::open("/dev/null"), Ok)?, &descriptors).await
}

/// Why the machine in this folder ended, with its last words.
pub fn obituary(folder: &Folder) -> String {
    with_last_lines(rigs_keeper::ending(folder.path()), folder)
}

pub fn with_last_lines(message: String, folder: &Folder) -> String {
    match rigs_keeper::last_lines(folder.path(), QUOTED_LINES) {
        lines if lines.is_empty() => message,
        lines => format!("{message}; its log ends with:\n{lines}"),
    }
}

/// If QEMU dies during `work`, its own words explain more than the broken socket does.
async fn explained<T>(keeper: &Keeper, folder: &Folder, work: impl Future<Output = Result<T>>) -> Result<T> {
    let error = tokio::select! {
        outcome = timeout(PATIENCE, work) => match outcome.context("the guest did not answer").flatten() {
            Ok(value) => return Ok(value),
            Err(error) => error,
        },
        () = keeper.gone() => return Err(anyhow!(obituary(folder))),
    };
    match timeout(Duration::from_millis(500), keeper.gone()).await {
        Ok(()) => Err(anyhow!(obituary(folder))),
        Err(_) => Err(error),
    }
}

impl Vm {
    /// Boots from the kernel, and returns when the agent answers.
    pub async fn boot(qemu: &Hypervisor, folder: &Folder, build: &Build, start: Start<'_>) -> Result<Self> {
        let keeper = launch(qemu, folder, build, start).await?;
        let connect = async {
            Ok((Monitor::connect(&folder.file(monitor::SOCKET)).await?, Guest::connect(folder.path()).await?))
        };
        let (monitor, guest) = explained(&keeper, folder, connect).await?;
        Ok(Self { keeper, monitor, guest: Some(guest) })
    }

    /// Loads saved state, and leaves the guest paused.
    pub async fn load(qemu: &Hypervisor, folder: &Folder, build: &Build, state: &Path) -> Result<Self> {
        let mut state = File::open(state).context("the saved state is missing")?;
        let keeper = launch(qemu, folder, build, Start::Restore).await?;
        let load = async {
            let (mut ours, theirs) = UnixStream::pair()?;
            tokio::task::spawn_blocking(move || io::copy(&mut state, &mut ours));
            let mut monitor = Monitor::connect(&folder.file(monitor::SOCKET)).await?;
            monitor.start_migration("migrate-incoming", theirs.as_fd()).await?;
            drop(theirs);
            monitor.finish_migration().await?;
            Ok(monitor)
        };
        let monitor = explained(&keeper, folder, load).await?;
        Ok(Self { keeper, monitor, guest: None })
    }

    /// Takes over from an earlier daemon, which may have died in the middle of a save. `None` if nothing runs.
    pub async fn adopt(folder: &Folder, build: &mut Build) -> Result<Option<Self>> {
        let Some(keeper) = Keeper::attach(folder.path()).await else { return Ok(None) };
        let mut monitor = Monitor::connect(&folder.file(monitor::SOCKET)).await?;
        // A layer is recorded before QEMU switches to it.
        if build.layers > 2 && !monitor.writes_to(&node(build.layers - 1)).await? {
            build.layers -= 1;
            folder.write(BUILD, build)?;
        }
        Ok(Some(Self { keeper, monitor, guest: None }))
    }

    /// A daemon that died while QEMU wrote it a frame has left the rest in QEMU's queue, and the guest can send nothing
    /// more. Only a pause flushes that queue, and the rest must go to some other connection than the gate's.
    pub async fn clear_network(&mut self, folder: &Folder) -> Result<()> {
        let mut drain = crate::guest::connect(&folder.file(NETWORK_SOCKET))?;
        let pause = async {
            // By its answer, QEMU has taken the connection.
            self.monitor.run("query-status").await?;
            self.monitor.run("stop").await
        };
        let mut nowhere = tokio::io::sink();
        tokio::select! { paused = pause => paused?, Err(error) = tokio::io::copy(&mut drain, &mut nowhere) => Err(error)? };
        drop(drain);
        self.monitor.unpause().await
    }

    /// Lets the guest run, and returns a session. The caller must set its clock.
    pub async fn resume(&mut self, folder: &Folder) -> Result<Guest> {
        let known = self.guest.clone().filter(Guest::is_live);
        let resume = async {
            self.monitor.unpause().await?;
            match known {
                Some(guest) => Ok(guest),
                None => Guest::connect(folder.path()).await,
            }
        };
        let guest = explained(&self.keeper, folder, resume).await?;
        Ok(self.guest.insert(guest).clone())
    }

    /// The guest syncs first, so that its disk is whole even if its memory is never used again.
    pub async fn pause(&mut self) -> Result<()> {
        if let Some(guest) = &self.guest {
            let _ = timeout(TIME_TO_SYNC, guest.ask::<()>(Request::Sync)).await;
        }
        self.monitor.run("stop").await.map(drop)
    }

    /// Writes the paused guest's state to a file, with those pages of RAM that `keep` wants.
    pub async fn save(
        &mut self,
        path: &Path,
        keep: impl FnMut(u64, &[u8; PAGE]) -> io::Result<bool> + Send + 'static,
    ) -> Result<()> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(PATIENCE))?;
        let output = BufWriter::with_capacity(1 << 18, File::create(path)?);
        self.monitor.execute("migrate-set-parameters", json!({"max-bandwidth": 1u64 << 40}), None).await?;
        self.monitor.start_migration("migrate", theirs.as_fd()).await?;
        drop(theirs);
        let written = blocking(move || stream::filter(BufReader::with_capacity(1 << 18, ours), output, keep)).await;
        let finished = timeout(PATIENCE, self.monitor.finish_migration()).await.context("QEMU does not answer");
        written.and(finished.flatten()).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Saves the paused guest without the pages that its folder already has.
    pub async fn save_changes(&mut self, folder: &Folder, build: &Build, path: &Path) -> Result<()> {
        let mut baseline = ram::Baseline::of(folder, build)?;
        self.save(path, move |offset, page| baseline.differs(offset, page)).await
    }

    /// Makes the paused guest write to a new layer from now on. All that it has written so far is frozen.
    pub async fn switch_to_layer(&mut self, file: File, index: usize) -> Result<()> {
        let added = self.monitor.execute("add-fd", json!({}), Some(file.as_fd())).await?;
        let source =
            json!({"driver": "file", "filename": format!("/dev/fdset/{}", added["fdset-id"]), "locking": "off"});
        let options = json!({"driver": "qcow2", "node-name": node(index), "backing": null, "file": source});
        self.monitor.execute("blockdev-add", options, None).await?;
        self.monitor
            .execute("blockdev-snapshot", json!({"node": node(index - 1), "overlay": node(index)}), None)
            .await?;
        Ok(())
    }

    pub async fn grow_disk(&mut self, build: &Build, guest: &Guest) -> Result<()> {
        let arguments = json!({"node-name": node(build.layers - 1), "size": build.shape.disk});
        self.monitor.execute("block_resize", arguments, None).await?;
        guest.ask(Request::GrowDisk(build.shape.disk)).await
    }
}

/// Puts an empty layer on top of the folder's disk, and records it.
pub fn add_layer(folder: &Folder, build: &mut Build) -> Result<File> {
    anyhow::ensure!(build.layers < MAX_LAYERS, "its disk has been through {MAX_LAYERS} snapshots, which is the limit");
    let file = qcow2::create(&folder.file(&layer(build.layers)), build.shape.disk).context("cannot make a disk")?;
    let grown = Build { layers: build.layers + 1, ..build.clone() };
    folder.write(BUILD, &grown)?;
    *build = grown;
    Ok(file)
}
