//! The daemon's hold on its data directory, and the secrets that it keeps there.

use std::{
    fs::{self, File, TryLockError},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use rigs_client::Home;
use rigs_platform::crypto::random;
use tokio::time::Instant;

/// How long to wait for a daemon that holds the lock but does not listen, because it is starting or dying.
const HANDOVER: Duration = Duration::from_secs(10);

/// Proof that this is the directory's only daemon. The system releases the lock however the process ends.
pub(crate) struct Ownership {
    _lock: File,
    socket: PathBuf,
}

impl Ownership {
    pub async fn take(home: &Home) -> Result<Self> {
        home.make_private()?;
        let (lock, socket) = (home.open_private("daemon.lock")?, home.socket_file());
        let deadline = Instant::now() + HANDOVER;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { _lock: lock, socket }),
                Err(TryLockError::Error(cause)) => return Err(cause).context("cannot lock the data directory"),
                Err(TryLockError::WouldBlock) => {}
            }
            if rigs_platform::socket::connect(&socket).is_ok_and(|it| !rigs_platform::socket::peer_is_dying(&it))
                || Instant::now() > deadline
            {
                bail!("a daemon already runs for {}; `rigctl stop` ends it", home.data.display());
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Ends the process with its connections still open, so that their closing tells `rigctl stop` that it is gone.
    /// Every acknowledged write is already on disk.
    pub fn exit(self) -> ! {
        drop(fs::remove_file(&self.socket));
        std::process::exit(0)
    }
}

/// A random secret, made on first use.
pub(crate) fn secret(path: &Path) -> Result<String> {
    let token = read_or_create(path, || Ok(format!("rig_{}\n", hex::encode(random::<32>()))))?;
    if token.trim().len() < 32 {
        bail!("{} is too short to be a secret; delete it, and a new one is made", path.display());
    }
    Ok(token.trim().into())
}

pub(crate) fn read_or_create(path: &Path, make: impl FnOnce() -> Result<String>) -> Result<String> {
    match fs::read_to_string(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            let content = make()?;
            write_private(path, &content)?;
            Ok(content)
        }
        content => content.with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Writes a file with mode 0600, whole or not at all.
pub(crate) fn write_private(path: &Path, content: &str) -> Result<()> {
    let write = || -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().context("it has no folder")?)?;
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
