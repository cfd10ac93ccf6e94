//! Saved RAM: its size, and how a running machine differs from the file that it came from.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};

use rigs_platform::files;

use super::stream::{PAGE, ZERO_PAGE};
use crate::folder::{Build, Folder, MEMORY};

/// The pages that clones share, which are resident once however many map them.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct SharedRam {
    inode: u64,
    pub bytes: u64,
}

impl SharedRam {
    pub fn of(folder: &Folder) -> Option<Self> {
        folder.file(MEMORY).metadata().ok().map(|file| Self { inode: file.ino(), bytes: file.blocks() * 512 })
    }
}

/// The RAM that a machine started with, and which pages have since been seen to differ.
pub struct Baseline {
    file: Option<File>,
    data: Vec<Range<u64>>,
    size: u64,
    changed: HashSet<u64>,
}

impl Baseline {
    pub fn of(folder: &Folder, build: &Build) -> io::Result<Self> {
        let file = build.has_memory.then(|| File::open(folder.file(MEMORY))).transpose()?;
        let data = file.as_ref().map(files::data_ranges).transpose()?.unwrap_or_default();
        Ok(Self { file, data, size: build.shape.memory, changed: HashSet::new() })
    }

    /// A page can come twice. Once it has differed it always counts, or the first version would win.
    pub fn differs(&mut self, offset: u64, page: &[u8; PAGE]) -> io::Result<bool> {
        if offset >= self.size {
            return Err(io::Error::other("QEMU saved a page beyond the guest's RAM"));
        }
        let range = self.data.get(self.data.partition_point(|range| range.end <= offset));
        let differs = match self.file.as_ref().filter(|_| range.is_some_and(|range| range.start < offset + PAGE as u64))
        {
            Some(file) => {
                let mut original = ZERO_PAGE;
                file.read_exact_at(&mut original, offset)?;
                original != *page
            }
            None => ZERO_PAGE != *page,
        };
        if differs {
            self.changed.insert(offset);
        }
        Ok(differs || self.changed.contains(&offset))
    }
}

/// Writes the pages of `ram` that are not all zeroes.
pub fn write_sparse(ram: &File, target: &File) -> io::Result<()> {
    target.set_len(ram.metadata()?.len())?;
    let mut page = ZERO_PAGE;
    for offset in files::data_ranges(ram)?.into_iter().flat_map(|range| range.step_by(PAGE)) {
        ram.read_exact_at(&mut page, offset)?;
        if page != ZERO_PAGE {
            target.write_all_at(&page, offset)?;
        }
    }
    Ok(())
}
