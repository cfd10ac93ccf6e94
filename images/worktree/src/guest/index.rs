//! Writing git's index (gitformat-index, version 3) with what `lstat` says here, so that the first `git status` need
//! not read every file.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::delivery::{FileState, IndexEntry};

const SUBMODULE: u32 = 0o160_000;
const EXTENDED: u16 = 0x4000;
const SKIP_WORKTREE: u16 = 0x4000;
const STAT_LENGTH: usize = 40;

#[derive(Default)]
pub struct Index {
    /// With the `lstat` fields still empty.
    encoded: Vec<u8>,
    entries: Vec<Place>,
    hash_length: usize,
}

struct Place {
    start: usize,
    path: std::ops::Range<usize>,
    mode: u32,
    file: FileState,
}

impl Index {
    pub fn push(&mut self, &IndexEntry { path, mode, object, file }: &IndexEntry) {
        let (start, length) = (self.encoded.len(), path.len().min(0xfff) as u16);
        self.encoded.extend([0; STAT_LENGTH]);
        self.encoded[start + 24..][..4].copy_from_slice(&mode.to_be_bytes());
        self.encoded.extend(object);
        if file == FileState::LeftOut {
            self.encoded.extend([length | EXTENDED, SKIP_WORKTREE].map(u16::to_be_bytes).as_flattened());
        } else {
            self.encoded.extend(length.to_be_bytes());
        }
        self.entries.push(Place { start, path: self.encoded.len()..self.encoded.len() + path.len(), mode, file });
        self.encoded.extend(path);
        self.encoded.resize((self.encoded.len() + 1).next_multiple_of(8), 0);
        self.hash_length = object.len();
    }

    pub fn write(mut self, repository: &Path) -> io::Result<()> {
        for folder in ["objects", "refs"] {
            fs::create_dir_all(repository.join(".git").join(folder))?;
        }
        for Place { start, path, mode, file } in &self.entries {
            let path = repository.join(OsStr::from_bytes(&self.encoded[path.clone()]));
            if *mode == SUBMODULE {
                // One that is not checked out is an empty folder.
                let _ = fs::create_dir_all(path);
            } else if *file == FileState::Unchanged
                && let Ok(it) = fs::symlink_metadata(path)
            {
                let times = [it.ctime(), it.ctime_nsec(), it.mtime(), it.mtime_nsec()].map(|time| time as u32);
                let rest = [it.dev() as u32, it.ino() as u32, *mode, it.uid(), it.gid(), it.size() as u32];
                for (slot, field) in self.encoded[*start..].chunks_mut(4).zip(times.into_iter().chain(rest)) {
                    slot.copy_from_slice(&field.to_be_bytes());
                }
            }
        }
        if self.entries.is_empty() {
            return Ok(());
        }
        // A checksum of zeroes says that none was taken.
        let (count, checksum) = ((self.entries.len() as u32).to_be_bytes(), vec![0; self.hash_length]);
        fs::write(repository.join(".git/index"), [&b"DIRC\0\0\0\x03"[..], &count, &self.encoded, &checksum].concat())
    }
}
