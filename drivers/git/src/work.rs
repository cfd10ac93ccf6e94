//! One rig's folder of work in the data directory. Its files are only ever replaced whole, so a copy can be hard links.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rigs_worktree::delivery::Version;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tempfile::{NamedTempFile, TempDir};

use crate::Project;

const FORMAT: u32 = 1;
const PROJECT: &str = "project.json";
const FILES: &str = "files";
const MARK: &str = "touched-by-others";
/// The repository of a worktree that has none of its own.
const STAND_IN: &str = "repository.git";
const RESCUED: &str = "rescued";

/// The files as they were last delivered.
pub(crate) type Manifest = HashMap<ByteBuf, Sent>;

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub(crate) struct Sent {
    pub stamp: Option<u64>,
    pub version: Version,
}

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    format: u32,
    content: T,
}

#[derive(Clone)]
pub struct Work(pub PathBuf);

pub(crate) fn check_format(format: u32) -> Result<()> {
    ensure!(format <= FORMAT, "a newer rigctl wrote it, in format {format}; upgrade this one");
    Ok(())
}

impl Work {
    fn make(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)
    }

    /// Deliveries and homecomings take turns.
    pub(crate) fn lock(&self) -> Result<File> {
        self.make()?;
        let folder = File::open(&self.0)?;
        Ok(folder.lock().map(|()| folder)?)
    }

    pub(crate) fn scratch(&self) -> io::Result<TempDir> {
        TempDir::new_in(&self.0)
    }

    pub(crate) fn stand_in(&self) -> PathBuf {
        self.0.join(STAND_IN)
    }

    pub fn rescued(&self) -> PathBuf {
        self.0.join(RESCUED)
    }

    /// Makes the file appear whole, and survive a power cut.
    pub(crate) fn put(&self, path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        self.make()?;
        let mut file = NamedTempFile::new_in(&self.0)?;
        fill(file.as_file_mut())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(File::open(&self.0)?.sync_all()?)
    }

    fn read<T>(&self, name: &str, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<Option<T>> {
        let path = self.0.join(name);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => parse(&bytes?).map(Some).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    /// `None` if the rig has no worktree.
    pub fn project(&self) -> Result<Option<Project>> {
        self.read(PROJECT, |bytes| {
            check_format(serde_json::from_slice::<Versioned<serde::de::IgnoredAny>>(bytes)?.format)?;
            Ok(serde_json::from_slice::<Versioned<Project>>(bytes)?.content)
        })
    }

    pub fn save(&self, project: &Project) -> Result<()> {
        let bytes = serde_json::to_vec(&Versioned { format: FORMAT, content: project })?;
        self.put(&self.0.join(PROJECT), |file| Ok(file.write_all(&bytes)?))
    }

    pub(crate) fn manifest(&self) -> Result<Manifest> {
        let parse = |bytes: &[u8]| {
            let (format, rest) = postcard::take_from_bytes(bytes)?;
            check_format(format).and_then(|()| Ok(postcard::from_bytes(rest)?))
        };
        Ok(self.read(FILES, parse)?.unwrap_or_default())
    }

    pub(crate) fn save_manifest(&self, manifest: &Manifest) -> Result<()> {
        let bytes = postcard::to_vec(&(FORMAT, manifest))?;
        self.put(&self.0.join(FILES), |file| Ok(file.write_all(&bytes)?))
    }

    pub(crate) fn write_format(file: &mut File) -> io::Result<()> {
        file.write_all(&FORMAT.to_be_bytes())
    }

    /// Whether an agent, or another person than its opener, has acted in the rig. In doubt, one has.
    pub fn is_marked(&self) -> bool {
        self.0.join(MARK).try_exists().unwrap_or(true)
    }

    pub fn mark(&self) -> Result<()> {
        if self.0.join(MARK).exists() { Ok(()) } else { self.put(&self.0.join(MARK), |_| Ok(())) }
    }

    /// For a snapshot, and from it for a fork. What the copy has already stays.
    pub fn copy_to(&self, copy: &Self) -> Result<()> {
        for name in [MARK, STAND_IN, FILES, PROJECT].into_iter().filter(|name| self.0.join(name).exists()) {
            copy.make()?;
            link(&self.0.join(name), &copy.0.join(name)).context("cannot copy what is known of the worktree")?;
        }
        Ok(())
    }

    /// For a start that is made again, after a crash in the middle of the last one.
    pub fn forget_worktree(&self) {
        let _ = (fs::remove_file(self.0.join(PROJECT)), fs::remove_file(self.0.join(FILES)));
        let _ = fs::remove_dir_all(self.stand_in());
    }
}

fn link(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        return if to.exists() { Ok(()) } else { fs::hard_link(from, to) };
    }
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| entry.and_then(|it| link(&it.path(), &to.join(it.file_name()))))
}
