//! A durable, versioned and watchable map of JSON records.
//!
//! Every change gets the next revision and is appended to a log in SQLite. Readers never touch the disk: they see a
//! copy in memory that holds only what has been synced. One thread runs all writes, and those that queue up during a
//! sync share the next one.

mod key;
mod log;
mod record;
mod transaction;
mod view;
mod writer;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
};

pub use key::{Key, Prefix};
pub use record::{Change, Record};
use tokio::sync::watch;
pub use transaction::Transaction;
pub use view::{Compacted, Page, View};

use crate::{log::Log, writer::Writer};

/// The position of a change in the order of all changes. The first is 1.
pub type Revision = u64;

/// How much history is kept for watchers that resume and lists that page. The tighter bound applies.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub changes: usize,
    /// The size of the superseded records that the history keeps alive.
    pub bytes: usize,
}

impl Default for Retention {
    fn default() -> Self {
        Self { changes: 10_000, bytes: 16 << 20 }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{} has format {found}, but this rigctl knows only up to {known}; upgrade rigctl, or use another RIG_HOME",
        path.display()
    )]
    NewerFormat { path: PathBuf, found: i64, known: i64 },
    #[error("cannot open the store {}: {cause}", path.display())]
    Open { path: PathBuf, cause: String },
    #[error("the store could not write, and nothing was changed: {0}")]
    Write(String),
}

/// A handle to the store. Dropping the last one closes it.
#[derive(Clone)]
pub struct Store {
    published: Arc<Published>,
    writer: Arc<Writer>,
}

struct Published {
    view: RwLock<View>,
    revision: watch::Sender<Revision>,
}

impl Store {
    /// Opens the store, or creates it with mode 0600.
    pub fn open(path: &Path, retention: Retention) -> Result<Self, Error> {
        let log = Log::open(path)?;
        let view = log.replay().map_err(|cause| Error::Open { path: path.into(), cause: cause.to_string() })?;
        let published = Arc::new(Published { revision: watch::Sender::new(view.revision()), view: RwLock::new(view) });
        let writer = Arc::new(Writer::start(log, published.clone(), retention));
        Ok(Self { published, writer })
    }

    /// What has been committed. Commits wait for the guard, so hold it briefly.
    pub fn read(&self) -> RwLockReadGuard<'_, View> {
        self.published.read()
    }

    /// Runs `work` alone, and returns once its changes are on disk. If it fails, none of them happen.
    pub async fn write<T, E>(
        &self,
        work: impl FnOnce(&mut Transaction) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.writer.run(work).await
    }

    /// Follows the newest committed revision. Watchers pull changes from the [`View`], so none can hold up a writer.
    pub fn revisions(&self) -> watch::Receiver<Revision> {
        self.published.revision.subscribe()
    }
}

impl Published {
    fn read(&self) -> RwLockReadGuard<'_, View> {
        self.view.read().unwrap_or_else(PoisonError::into_inner)
    }
}
