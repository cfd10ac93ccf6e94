//! The daemon's handle on a keeper. Dropping it leaves the machine running.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use rigs_platform::{host, socket};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::time::{Instant, sleep};

use crate::{DEADLINE, ENDING, LOCK, Launch, PROGRAM_NAME, SOCKET, UNRECORDED};

#[derive(Clone, Copy)]
pub enum Stop {
    Now,
    /// The guest gets two seconds to write out its files.
    AfterSync,
}

pub struct Keeper {
    line: UnixStream,
    /// The hypervisor's.
    pub pid: u32,
}

impl Keeper {
    /// The folder must have a deadline, and no running keeper.
    pub async fn launch(folder: &Path, launch: &Launch, stdin: &File, passed: &[OwnedFd]) -> Result<Self> {
        let lock = File::create(folder.join(LOCK))?;
        lock.try_lock().context("the machine is still running")?;
        let _ = fs::remove_file(folder.join(ENDING));
        let listener = socket::listen(&folder.join(SOCKET))?;
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;

        // The hypervisor inherits the lock too, so it is free only when both processes are gone.
        let passed = passed.iter().map(AsFd::as_fd);
        let descriptors: Vec<BorrowedFd> =
            [listener.as_fd(), stdin.as_fd()].into_iter().chain(passed).chain([lock.as_fd()]).collect();
        socket::send_with(&ours, b"+", &descriptors)?;
        Command::new(host::own_program()?)
            .arg0(PROGRAM_NAME)
            // Only for people who read the list of processes.
            .args(folder.parent())
            .current_dir(folder)
            .env_clear()
            .envs(std::env::vars_os().filter(|_| launch.confinement.is_none()))
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("starting a keeper")?;

        let mut line = asynchronous(ours)?;
        line.write_all(&[serde_json::to_vec(launch)?, b"\n".into()].concat()).await?;
        Self::greeted_on(line).await.map_err(|_| anyhow!(ending(folder)))
    }

    pub async fn launch_unconfined(folder: &Path, launch: Launch) -> Result<Self> {
        Self::launch(folder, &launch, &File::open("/dev/null")?, &[]).await
    }

    /// `None` if no keeper runs in this folder.
    pub async fn attach(folder: &Path) -> Option<Self> {
        Self::greeted_on(asynchronous(socket::connect(&folder.join(SOCKET)).ok()?).ok()?).await.ok()
    }

    async fn greeted_on(mut line: UnixStream) -> io::Result<Self> {
        Ok(Self { pid: line.read_u32().await?, line })
    }

    /// Resolves when the keeper has exited. Cancel safe.
    pub async fn gone(&self) {
        while self.line.readable().await.is_ok() {
            if !self.line.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                return;
            }
        }
    }

    /// Ends whatever runs in this folder, and returns when no process of it is left.
    pub async fn stop_in(folder: &Path, how: Stop) -> Result<()> {
        let Ok(lock) = File::open(folder.join(LOCK)) else { return Ok(()) };
        let give_up = Instant::now() + Duration::from_secs(30);
        while let Err(TryLockError::WouldBlock) = lock.try_lock_shared() {
            let asking = async {
                if let Some(mut keeper) = Self::attach(folder).await {
                    let _ = keeper.line.write_u8(how as u8).await;
                    keeper.gone().await;
                } else {
                    sleep(Duration::from_millis(2)).await;
                }
            };
            tokio::time::timeout_at(give_up, asking).await.context("the hypervisor does not end")?;
        }
        Ok(())
    }
}

fn asynchronous(stream: std::os::unix::net::UnixStream) -> io::Result<UnixStream> {
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

pub fn set_deadline(folder: &Path, deadline: SystemTime) -> io::Result<()> {
    File::options().write(true).create(true).truncate(false).open(folder.join(DEADLINE))?.set_modified(deadline)
}

/// Why the machine in this folder is not running.
pub fn ending(folder: &Path) -> String {
    let recorded = fs::read_to_string(folder.join(ENDING)).ok().filter(|ending| !ending.is_empty());
    recorded.unwrap_or_else(|| UNRECORDED.to_owned())
}
