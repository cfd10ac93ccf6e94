//! The file: one row for each change, in SQLite. A write appends to one table with no other index.

use std::{fs::OpenOptions, os::unix::fs::OpenOptionsExt, path::Path, sync::Arc};

use rusqlite::Connection;

use crate::{Change, Error, Key, Record, Revision, View};

/// Each entry takes the file to the next format. The format is SQLite's `user_version`.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE changes (revision INTEGER PRIMARY KEY, key TEXT NOT NULL, removed INTEGER NOT NULL, json BLOB NOT NULL);
    CREATE TABLE compacted (revision INTEGER NOT NULL);
    INSERT INTO compacted VALUES (0);
"];

// The write-ahead log is kept short so that it is soon overwritten in place, which syncs faster than growing it.
// The page cache is small because nothing is read after the start.
const SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 128;
    PRAGMA journal_size_limit = 4194304;
    PRAGMA cache_size = 64;
";

type Failure = Box<dyn std::error::Error>;

pub(crate) struct Log(Connection);

impl Log {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let cannot_open = |cause: Failure| Error::Open { path: path.into(), cause: cause.to_string() };
        let (mut log, found) = Self::connect(path).map_err(cannot_open)?;
        let known = MIGRATIONS.len() as i64;
        if !(0..=known).contains(&found) {
            return Err(Error::NewerFormat { path: path.into(), found, known });
        }
        log.migrate(found).map_err(cannot_open)?;
        Ok(log)
    }

    fn connect(path: &Path) -> Result<(Self, i64), Failure> {
        // SQLite gives its other files the mode of this one.
        OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
        let connection = Connection::open(path)?;
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
        let format = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        Ok((Self(connection), format))
    }

    fn migrate(&mut self, from: i64) -> Result<(), Failure> {
        self.0.execute_batch(SETTINGS)?;
        for (format, statements) in (1i64..).zip(MIGRATIONS).filter(|(format, _)| *format > from) {
            let transaction = self.0.transaction()?;
            transaction.execute_batch(statements)?;
            transaction.pragma_update(None, "user_version", format)?;
            transaction.commit()?;
        }
        Ok(())
    }

    pub fn replay(&self) -> Result<View, Failure> {
        let compacted: i64 = self.0.query_row("SELECT revision FROM compacted", [], |row| row.get(0))?;
        let mut view = View::compacted_to(compacted as Revision);
        let mut select = self.0.prepare("SELECT revision, key, removed, json FROM changes ORDER BY revision")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            let (revision, key) = (row.get::<_, i64>(0)? as Revision, Key(row.get(1)?));
            if revision > view.revision() + 1 {
                return Err(format!("the changes before revision {revision} are missing").into());
            }
            let previous = view.get(&key);
            let record = Arc::new(Record::new(key, revision, row.get_ref(3)?.as_blob()?)?);
            view.apply(Change { record, previous, removed: row.get(2)? });
        }
        Ok(view)
    }

    /// Appends `changes` and drops what only the `forgotten` ones needed, in one synced transaction.
    pub fn commit(&mut self, changes: &[Change], forgotten: &[Change]) -> rusqlite::Result<()> {
        let transaction = self.0.transaction()?;
        for Change { record, removed, .. } in changes {
            let row = (record.revision as i64, &*record.key.0, removed, &*record.json);
            transaction.prepare_cached("INSERT INTO changes VALUES (?, ?, ?, ?)")?.execute(row)?;
        }
        for record in forgotten.iter().flat_map(Change::superseded) {
            transaction.prepare_cached("DELETE FROM changes WHERE revision = ?")?.execute([record.revision as i64])?;
        }
        if let Some(newest) = forgotten.last() {
            transaction.execute("UPDATE compacted SET revision = ?", [newest.record.revision as i64])?;
        }
        transaction.commit()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Published, Retention, Store, writer::Writer};

    #[test]
    fn a_newer_format_is_refused_and_left_as_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
        let before = std::fs::read(&path).unwrap();

        let error = Log::open(&path).err().unwrap().to_string();

        assert!(error.contains("format 99") && error.contains("upgrade rigctl"), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }

    #[tokio::test]
    async fn a_full_disk_fails_the_write_and_harms_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let log = Log::open(&folder.path().join("store.db")).unwrap();
        log.0.execute_batch("PRAGMA max_page_count = 8").unwrap();
        let published = Arc::new(Published { view: Default::default(), revision: Default::default() });
        let store = Store { writer: Arc::new(Writer::start(log, published.clone(), Retention::default())), published };
        let key = Key::new("things", "", "a");
        let put = |bytes: usize| {
            let key = key.clone();
            store.write(move |transaction| transaction.put(&key, json!({"data": "x".repeat(bytes)})))
        };

        put(1).await.unwrap();
        let error = put(1 << 20).await.unwrap_err().to_string();

        assert!(error.contains("disk is full"), "{error}");
        assert_eq!(store.read().get(&key).unwrap().value()["data"], "x");
        assert_eq!(put(2).await.unwrap().revision, 2);
    }
}
