//! A machine, a template or a snapshot on disk.
//!
//! A folder holds all that it needs, as hard links where it can, so nothing that is live depends on the cache. A
//! folder under construction or demolition is a [`Scratch`]; one rename makes it real, so a real one is always whole.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::ops::Deref;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rigs_crds::{Backend, Engine, Size, Surface};
use rigs_driver::{Id, stored};
use rigs_images::{kernel, recipe};
use rigs_keeper::{Keeper, Stop};
use rigs_packages::ImageSurvey;
use rigs_platform::{files, host};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{blocking, vm};

/// The version of everything in a folder.
pub const FORMAT: u32 = 1;
/// The RAM that a restore starts from. It never changes.
pub const MEMORY: &str = "memory";
/// QEMU's saved devices, and the pages that differ from [`MEMORY`].
pub const STATE: &str = "state";
pub const BUILD: &str = "build.json";
const SCRATCH_PREFIX: &str = "scratch-";
/// Guests are not started or woken with less than this free, which leaves the store some room.
const DISK_RESERVE: u64 = 128 << 20;

/// The scratch folders that this process is using.
static IN_USE: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Shape {
    pub memory: u64,
    pub cpus: u32,
    pub disk: u64,
}

/// The virtual hardware, which saved memory only fits if it stays the same.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Build {
    pub surface: Surface,
    pub engine: Option<Engine>,
    pub backend: Backend,
    pub shape: Shape,
    pub arguments: Vec<String>,
    /// The writable disk is this many files: a raw one, then qcow2 layers. Only the last changes.
    pub layers: usize,
    /// Whether RAM starts as [`MEMORY`]. After a cold boot it starts as zeroes.
    pub has_memory: bool,
    /// What the image said of itself when its template was made.
    pub survey: ImageSurvey,
}

impl Build {
    pub fn new(surface: Surface, backend: Backend, shape: Shape) -> Self {
        let (arguments, survey) = (vm::hardware(surface, backend, shape), ImageSurvey::default());
        Self { surface, engine: None, backend, shape, arguments, layers: 1, has_memory: false, survey }
    }

    /// The same disk on today's hardware, with no saved memory.
    pub fn for_cold_boot(&self) -> Self {
        Self {
            engine: self.engine,
            layers: self.layers,
            survey: self.survey.clone(),
            ..Self::new(self.surface, self.backend, self.shape)
        }
    }

    /// The files that a copy shares with its original.
    pub fn shared_files(&self) -> Vec<String> {
        let image = [kernel::FILE, kernel::MODULES_FILE, recipe::FILE].map(String::from);
        let memory = self.has_memory.then(|| MEMORY.to_owned());
        image.into_iter().chain(memory).chain((0..self.layers).map(layer)).collect()
    }
}

pub fn layer(index: usize) -> String {
    format!("disk.{index}")
}

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The real folders below this one. A folder without our mark is not ours, whatever its name.
    pub fn children(&self) -> Vec<Id> {
        let ids = self.names().filter_map(|name| Id::parse(&name));
        ids.filter(|id| self.child(id).file(BUILD).exists()).collect()
    }

    pub fn child(&self, id: &Id) -> Self {
        Self(self.file(id.as_str()))
    }

    fn names(&self) -> impl Iterator<Item = String> {
        fs::read_dir(&self.0).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        stored::read(&self.file(name), FORMAT)
    }

    pub fn write(&self, name: &str, content: &impl Serialize) -> Result<()> {
        stored::write(&self.file(name), FORMAT, content)
    }

    /// Takes files that never change from another folder: as hard links, or across file systems as copies.
    pub async fn pin(&self, source: &Path, names: &[impl AsRef<Path>]) -> Result<()> {
        for name in names {
            let (from, to) = (source.join(name), self.0.join(name));
            if fs::hard_link(&from, &to).is_err() {
                let failure = format!("cannot copy {} into {}", from.display(), self.0.display());
                blocking(move || copy(&from, &to).context(failure)).await?;
            }
        }
        Ok(())
    }

    /// Makes the content survive a power cut.
    pub async fn sync(&self) -> Result<()> {
        let files: Vec<_> = self.names().map(|name| self.file(&name)).filter(|path| path.is_file()).collect();
        let folder = self.0.clone();
        blocking(move || Ok(files.iter().chain([&folder]).try_for_each(|path| File::open(path)?.sync_all())?)).await
    }

    /// The disk space of the files that are not part of the image.
    pub fn own_bytes(&self) -> u64 {
        let own = self.names().filter(|name| name == MEMORY || name == STATE || name.starts_with("disk."));
        own.filter_map(|name| self.file(&name).metadata().ok()).map(|file| file.blocks() * 512).sum()
    }

    pub fn check_free_space(&self) -> Result<()> {
        let free = host::free_disk_bytes(&self.0)?;
        let needed = Size::from_bytes(DISK_RESERVE);
        ensure!(free >= DISK_RESERVE, "the host's disk is full; free at least {needed} for {}", self.0.display());
        Ok(())
    }

    /// Ends its processes and removes it.
    pub async fn destroy(&self) -> Result<()> {
        Keeper::stop_in(&self.0, Stop::Now).await?;
        // Should the removal be interrupted, what is left must not look like a machine.
        let doomed = self.0.with_file_name(scratch_name());
        match fs::rename(&self.0, &doomed) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            // On a full disk even a rename can fail.
            renamed => {
                let path = if renamed.is_ok() { doomed } else { self.0.clone() };
                blocking(move || {
                    fs::remove_dir_all(&path).or_else(|error| if path.exists() { Err(error.into()) } else { Ok(()) })
                })
                .await
            }
        }
    }

    pub fn has_scratch(&self) -> bool {
        self.names().any(|name| name.starts_with(SCRATCH_PREFIX))
    }

    /// Destroys the scratch folders below this one: those that were abandoned, or at shutdown all of them.
    pub async fn clear_scratch(&self, even_in_use: bool) {
        let scratch = self.names().filter(|name| name.starts_with(SCRATCH_PREFIX)).map(|name| self.file(&name));
        let doomed = scratch.filter(|path| even_in_use || !IN_USE.lock().unwrap().contains(path));
        futures::future::join_all(doomed.map(async |path| Self(path).destroy_or_complain().await)).await;
    }

    async fn destroy_or_complain(&self) {
        if let Err(error) = self.destroy().await {
            tracing::warn!(folder = %self.0.display(), "cannot remove a scratch folder: {error:#}");
        }
    }
}

pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    files::copy_sparse(&File::open(from)?, &File::create_new(to)?)
}

fn scratch_name() -> String {
    format!("{SCRATCH_PREFIX}{}", hex::encode(rigs_platform::crypto::random::<8>()))
}

/// A folder that is destroyed, with whatever runs in it, unless it is kept.
pub struct Scratch(Option<Folder>);

impl Scratch {
    pub fn new(parent: &Path, deadline: SystemTime) -> Result<Self> {
        let path = parent.join(scratch_name());
        IN_USE.lock().unwrap().insert(path.clone());
        let scratch = Self(Some(Folder(path)));
        let made = DirBuilder::new().recursive(true).mode(0o700).create(scratch.path());
        made.and_then(|()| rigs_keeper::set_deadline(scratch.path(), deadline))
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        Ok(scratch)
    }

    pub fn keep_as(mut self, target: &Folder) -> Result<()> {
        fs::rename(self.path(), target.path()).with_context(|| format!("cannot make {}", target.path().display()))?;
        self.release();
        Ok(())
    }

    /// As dropping it, but done when this returns.
    pub async fn discard(mut self) {
        self.destroy_or_complain().await;
        self.release();
    }

    fn release(&mut self) -> Option<Folder> {
        self.0.take().inspect(|folder| _ = IN_USE.lock().unwrap().remove(folder.path()))
    }
}

impl Deref for Scratch {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        self.0.as_ref().expect("a scratch has its folder until it is dropped")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let (Some(folder), Ok(runtime)) = (self.release(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { folder.destroy_or_complain().await });
        }
    }
}
