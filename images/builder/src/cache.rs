//! The cache of things that can be rebuilt. Several daemons may share it.
//!
//! An entry is a folder that never changes. It is made under another name and renamed when it is whole, by whoever
//! holds its build lock. Users hold a shared lock on the folder, which keeps it from being evicted.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use crate::Report;

/// The layout's version is part of the path, so that other versions of Rigs can share the folder.
const LAYOUT: &str = "v1";
pub(crate) const DIGEST: &str = "digest";

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Cache {
    root: PathBuf,
}

/// An entry in use.
pub struct Entry {
    path: PathBuf,
    folder: File,
}

impl Entry {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// False once somebody has deleted the cache.
    pub fn exists(&self) -> bool {
        self.folder.metadata().is_ok_and(|folder| folder.nlink() > 0) && self.path.exists()
    }

    /// The SHA-256 of the entry's main file.
    pub fn digest(&self) -> Result<String> {
        fs::read_to_string(self.path.join(DIGEST)).with_context(|| format!("reading {}", self.path.display()))
    }

    pub(crate) fn record_digest(file: &Path) -> Result<()> {
        Ok(fs::write(file.with_file_name(DIGEST), crate::Digest::of(File::open(file)?)?.to_string())?)
    }
}

impl Cache {
    pub fn new(root: &Path) -> Self {
        Self { root: root.join(LAYOUT) }
    }

    /// A data directory's own. Nothing trims it, since an imported image may have no other source.
    pub fn of_custom_images(home: &Path) -> Self {
        Self::new(&home.join("images"))
    }

    pub fn get(&self, name: &str) -> Option<Entry> {
        let path = self.root.join(name);
        let folder = File::open(&path).ok()?;
        folder.lock_shared().ok()?;
        let _ = folder.set_modified(SystemTime::now());
        Some(Entry { path, folder }).filter(Entry::exists)
    }

    /// `build` fills an empty folder. Of all who ask at once, in any process, one builds.
    pub async fn get_or_build<Build>(
        &self,
        name: &str,
        report: &Report,
        build: impl FnOnce(PathBuf) -> Build,
    ) -> Result<Entry>
    where
        Build: Future<Output = Result<()>>,
    {
        if let Some(entry) = self.get(name) {
            return Ok(entry);
        }
        let _lock = self.lock(name, report).await.with_context(|| format!("writing to {}", self.root.display()))?;
        if let Some(entry) = self.get(name) {
            return Ok(entry);
        }
        let partial = Partial::create(self.root.join(format!(".{name}.partial")))?;
        build(partial.0.clone()).await?;
        let finished = self.root.join(name);
        tokio::task::spawn_blocking(move || partial.finish(&finished)).await??;
        self.get(name).context("the cache was deleted during the build")
    }

    /// A file for whoever builds the entry, which outlasts a build that is interrupted.
    pub(crate) fn download_of(&self, name: &str) -> PathBuf {
        self.root.join(format!(".{name}.download"))
    }

    /// Removes what interrupted builds and evictions have left, and returns its size.
    pub fn clear_abandoned(&self) -> u64 {
        let clear = |leftover: String| {
            let (name, _) =
                leftover.rsplit_once('.').filter(|(_, end)| ["partial", "download", "evicted"].contains(end))?;
            let (lock, path) = (File::open(self.root.join(format!("{name}.lock"))).ok()?, self.root.join(&leftover));
            lock.try_lock().ok()?;
            let bytes = Usage::of(&path, leftover).map(|it| it.bytes).or_else(|_| path.metadata().map(|it| it.len()));
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).and(bytes).ok()
        };
        self.names().filter(|name| name.starts_with('.')).filter_map(clear).sum()
    }

    fn names(&self) -> impl Iterator<Item = String> {
        fs::read_dir(&self.root).into_iter().flatten().flatten().filter_map(|it| it.file_name().into_string().ok())
    }

    /// The least recently used first.
    pub fn list(&self) -> Vec<Usage> {
        let names = self.names().filter(|name| !name.starts_with('.'));
        let mut entries: Vec<_> = names.filter_map(|name| Usage::of(&self.root.join(&name), name).ok()).collect();
        entries.sort_by_key(|entry| entry.last_used);
        entries
    }

    async fn lock(&self, name: &str, report: &Report) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.root)?;
        let lock = File::create(self.root.join(format!(".{name}.lock")))?;
        // Polling, because a thread that is blocked on a lock cannot be cancelled.
        while let Err(error) = lock.try_lock() {
            if let fs::TryLockError::Error(error) = error {
                return Err(error);
            }
            report("waiting for a build that another process started".into());
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(lock)
    }

    /// Removes an entry, unless it is in use. True if it is gone.
    pub fn evict(&self, name: &str) -> bool {
        let (path, doomed) = (self.root.join(name), Partial(self.root.join(format!(".{name}.evicted"))));
        let _ = fs::remove_dir_all(&doomed.0);
        File::open(&path).map_or(true, |folder| folder.try_lock().is_ok() && fs::rename(&path, &doomed.0).is_ok())
    }

    /// Evicts the least recently used entries until the rest fit in `budget` bytes. Returns what the rest take.
    pub fn trim(&self, budget: u64) -> u64 {
        let entries = self.list();
        let mut total = entries.iter().map(|entry| entry.bytes).sum();
        for entry in entries {
            if total > budget && !entry.pinned && self.evict(&entry.name) {
                total -= entry.bytes;
            }
        }
        total
    }
}

pub struct Usage {
    pub name: String,
    last_used: SystemTime,
    pub bytes: u64,
    /// A machine or a snapshot has a hard link to one of its files.
    pub pinned: bool,
}

impl Usage {
    fn of(path: &Path, name: String) -> io::Result<Self> {
        let files = fs::read_dir(path)?.map(|file| file?.metadata()).collect::<io::Result<Vec<_>>>()?;
        Ok(Self {
            name,
            last_used: path.metadata()?.modified()?,
            bytes: files.iter().map(|file| file.blocks() * 512).sum(),
            pinned: files.iter().any(|file| file.nlink() > 1),
        })
    }
}

/// A folder that is removed unless it gets finished.
struct Partial(PathBuf);

impl Partial {
    fn create(path: PathBuf) -> Result<Self> {
        let _ = fs::remove_dir_all(&path);
        fs::create_dir(&path).with_context(|| format!("making {}", path.display()))?;
        Ok(Self(path))
    }

    fn finish(self, path: &Path) -> io::Result<()> {
        for file in fs::read_dir(&self.0)? {
            File::open(file?.path())?.sync_all()?;
        }
        fs::rename(&self.0, path)
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    async fn fill(cache: &Cache, name: &str) -> Entry {
        let build = async |folder: PathBuf| Ok(fs::write(folder.join("data"), vec![1; 100_000])?);
        cache.get_or_build(name, &(Arc::new(drop) as Report), build).await.unwrap()
    }

    #[tokio::test]
    async fn ten_racers_build_once() {
        let (root, builds) = (tempfile::tempdir().unwrap(), Arc::new(AtomicU32::new(0)));
        let mut racers = tokio::task::JoinSet::new();
        for _ in 0..10 {
            let (cache, builds) = (Cache::new(root.path()), builds.clone());
            racers.spawn(async move {
                let build = async |_| {
                    builds.fetch_add(1, Ordering::SeqCst);
                    tokio::task::yield_now().await;
                    Ok(())
                };
                cache.get_or_build("image", &(Arc::new(drop) as Report), build).await.is_ok()
            });
        }
        assert_eq!(racers.join_all().await, [true; 10]);
        assert_eq!(builds.load(Ordering::SeqCst), 1);
    }

    #[tokio::test]
    async fn a_failed_build_leaves_nothing_but_its_lock() {
        let root = tempfile::tempdir().unwrap();
        let build = async |folder: PathBuf| {
            fs::write(folder.join("half"), "made")?;
            anyhow::bail!("no space")
        };
        assert!(Cache::new(root.path()).get_or_build("image", &(Arc::new(drop) as Report), build).await.is_err());
        let left: Vec<_> = fs::read_dir(root.path().join(LAYOUT)).unwrap().map(|it| it.unwrap().file_name()).collect();
        assert_eq!(left, [".image.lock"]);
    }

    #[tokio::test]
    async fn what_an_interrupted_eviction_left_is_cleared() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::new(root.path());
        let left = cache.root.join(".old.evicted");
        fs::rename(fill(&cache, "old").await.path(), &left).unwrap();
        cache.clear_abandoned();
        assert!(!left.exists());
    }

    #[tokio::test]
    async fn what_is_in_use_is_never_evicted() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::new(root.path());
        let _held = fill(&cache, "held").await;
        fs::hard_link(fill(&cache, "pinned").await.path().join("data"), root.path().join("pin")).unwrap();
        fill(&cache, "unused").await;
        cache.trim(u64::MAX);
        assert!(cache.get("unused").is_some());
        cache.trim(0);
        assert_eq!(["held", "pinned", "unused"].map(|name| cache.get(name).is_some()), [true, true, false]);
    }
}
