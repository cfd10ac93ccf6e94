//! The audit log: a SQLite database of its own, since rows are many and are not records.
//!
//! A row is on disk before its action starts. Rows that arrive during one commit share the next.

mod writer;

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::Value;
use tokio::sync::{oneshot, watch};

use self::writer::Job;

const FORMAT: u32 = 1;
const SCHEMA: &str = "
    CREATE TABLE rigs (id TEXT PRIMARY KEY, workspace TEXT NOT NULL, name TEXT NOT NULL, last_seq INTEGER NOT NULL, last_time INTEGER NOT NULL);
    CREATE INDEX rigs_by_name ON rigs (workspace, name, last_time);
    CREATE TABLE rows (rig TEXT NOT NULL, seq INTEGER NOT NULL, json TEXT NOT NULL, UNIQUE (rig, seq));
";
const PAGE: u32 = 500;

pub struct Row {
    /// `status.id`.
    pub id: String,
    pub workspace: String,
    pub rig: String,
    pub principal: String,
    pub role: String,
    /// Whose token was used. For an agent that a person started, it is that person.
    pub token: String,
    pub action: String,
    /// `ok` if the action was let through, and otherwise the code of its refusal.
    pub outcome: &'static str,
    /// Already redacted.
    pub detail: Value,
}

#[derive(Clone)]
pub struct Audit {
    path: PathBuf,
    jobs: mpsc::Sender<Job>,
    commits: watch::Receiver<()>,
}

impl Audit {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            // SQLite would make it readable by all, and gives its other files the same mode.
            std::os::unix::fs::OpenOptionsExt::mode(std::fs::File::options().append(true).create(true), 0o600)
                .open(path)?;
            let connection = Connection::open(path)?;
            let format: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            ensure!(format <= FORMAT, "a newer rigctl wrote it, in format {format}; upgrade this one");
            connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")?;
            if format == 0 {
                connection.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT;"))?;
            }
            Ok(connection)
        };
        let connection = open().with_context(|| format!("cannot open {}", path.display()))?;
        let ((jobs, inbox), (committed, commits)) = (mpsc::channel(), watch::channel(()));
        std::thread::Builder::new().name("audit".into()).spawn(move || writer::run(connection, &inbox, &committed))?;
        Ok(Self { path: path.to_owned(), jobs, commits })
    }

    /// Returns the row's sequence number once it is on disk.
    pub async fn append(&self, row: Row) -> Result<u64> {
        let (reply, seq) = oneshot::channel();
        self.jobs.send(Job::Append(row, reply)).map_err(|_| anyhow!("its writer has stopped"))?;
        seq.await?.map_err(|cause| anyhow!(cause))
    }

    /// Drops, whole, the logs of rigs that have had no row for this long and are not among `live`.
    pub fn forget(&self, older_than: Duration, live: Vec<String>) {
        let _ = self.jobs.send(Job::Forget { older_than, live });
    }

    /// The id of the rig that has this id, or else of the last one that had this name.
    pub async fn find(&self, workspace: &str, name_or_id: &str) -> Result<Option<String>> {
        let query =
            "SELECT id FROM rigs WHERE workspace = ?1 AND (id = ?2 OR name = ?2) ORDER BY id = ?2 DESC, last_time DESC";
        let parameters = (workspace.to_owned(), name_or_id.to_owned());
        self.read(move |connection| connection.query_row(query, parameters, |row| row.get(0)).optional()).await
    }

    /// Some of the rows after this one, as JSON with their numbers. With `wait`, at least one.
    pub async fn after(&self, id: &str, seq: u64, wait: bool) -> Result<Vec<(u64, String)>> {
        let mut commits = self.commits.clone();
        loop {
            commits.mark_unchanged();
            let id = id.to_owned();
            let page = move |connection: &Connection| {
                let mut query =
                    connection.prepare("SELECT seq, json FROM rows WHERE rig = ? AND seq > ? ORDER BY seq LIMIT ?")?;
                let rows = query
                    .query_map(params![id, seq as i64, PAGE], |row| Ok((row.get::<_, i64>(0)? as u64, row.get(1)?)))?;
                rows.collect::<rusqlite::Result<Vec<_>>>()
            };
            match self.read(page).await? {
                rows if rows.is_empty() && wait => commits.changed().await?,
                rows => return Ok(rows),
            }
        }
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.path.clone();
        Ok(tokio::task::spawn_blocking(move || query(&Connection::open(path)?)).await??)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(id: &str) -> Row {
        let [id, workspace, rig, principal, role, action] =
            [id, "default", "dev", "ann", "member", "exec"].map(String::from);
        Row {
            id,
            workspace,
            rig,
            token: principal.clone(),
            principal,
            role,
            action,
            outcome: "ok",
            detail: Value::Null,
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn numbers_rise_by_one_for_each_rig_across_writers_and_restarts() {
        let folder = tempfile::tempdir().unwrap();
        for _ in 0..2 {
            let (audit, mut writers) =
                (Audit::open(&folder.path().join("audit.db")).unwrap(), tokio::task::JoinSet::new());
            for number in 0..200 {
                let audit = audit.clone();
                writers.spawn(async move { audit.append(row(["a", "b"][number % 2])).await.unwrap() });
            }
            writers.join_all().await;
        }
        let audit = Audit::open(&folder.path().join("audit.db")).unwrap();
        let numbers: Vec<_> = audit.after("a", 0, false).await.unwrap().into_iter().map(|(seq, _)| seq).collect();
        assert_eq!(numbers, (1..=200).collect::<Vec<_>>());

        audit.forget(Duration::ZERO, vec!["b".to_owned()]);
        assert_eq!(audit.append(row("b")).await.unwrap(), 201);
        assert!(audit.after("a", 0, false).await.unwrap().is_empty());
        assert_eq!(audit.find("default", "dev").await.unwrap().as_deref(), Some("b"));
        assert_eq!(audit.find("other", "b").await.unwrap(), None);
    }

    #[test]
    fn a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        Connection::open(folder.path().join("audit.db"))
            .unwrap()
            .pragma_update(None, "user_version", FORMAT + 1)
            .unwrap();
        assert!(format!("{:#}", Audit::open(&folder.path().join("audit.db")).err().unwrap()).contains("newer rigctl"));
    }
}
