//! Reading below a folder without following any link, so that a tracked folder which has become a link to `~/.ssh`
//! leads nowhere.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rigs_worktree::delivery::Kind;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

const READ: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

/// It keeps the last path's folders open, so sorted paths are the quickest.
pub struct Tree {
    root: OwnedFd,
    open: Vec<(Vec<u8>, OwnedFd)>,
}

impl Tree {
    pub fn at(root: &Path) -> io::Result<Self> {
        Ok(Self { root: fs::open(root, READ | OFlags::DIRECTORY, Mode::empty())?, open: Vec::new() })
    }

    fn enter<'p>(&mut self, path: &'p [u8]) -> Result<(BorrowedFd<'_>, &'p [u8]), Errno> {
        let mut parts = path.split(|byte| *byte == b'/');
        let (name, mut depth) = (parts.next_back().unwrap_or_default(), 0);
        for part in parts {
            if self.open.get(depth).is_none_or(|(open, _)| open != part) {
                self.open.truncate(depth);
                let parent = self.open.last().map_or(&self.root, |(_, folder)| folder);
                let flags = READ | OFlags::DIRECTORY;
                let folder =
                    if part == b".." { Err(Errno::NOENT) } else { fs::openat(parent, part, flags, Mode::empty()) };
                self.open.push((part.to_vec(), folder?));
            }
            depth += 1;
        }
        Ok((self.open[..depth].last().map_or(&self.root, |(_, folder)| folder).as_fd(), name))
    }

    /// `None` if it is not there, or only through a link.
    pub fn stat(&mut self, path: &[u8]) -> io::Result<Option<Stat>> {
        match self.enter(path).and_then(|(folder, name)| fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    pub fn open(&mut self, path: &[u8]) -> io::Result<File> {
        Ok(self.enter(path).and_then(|(folder, name)| fs::openat(folder, name, READ, Mode::empty()))?.into())
    }

    pub fn link_target(&mut self, path: &[u8]) -> io::Result<Vec<u8>> {
        Ok(self.enter(path).and_then(|(folder, name)| fs::readlinkat(folder, name, Vec::new()))?.into_bytes())
    }
}

/// `None` for what git does not keep: folders, sockets, pipes and devices.
pub fn kind_of(stat: &Stat) -> Option<Kind> {
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile if stat.st_mode & 0o100 != 0 => Some(Kind::Executable),
        FileType::RegularFile => Some(Kind::File),
        FileType::Symlink => Some(Kind::Link),
        _ => None,
    }
}

/// Changes when the file does. `None` for one that changed so close to `now` that a further change might not show.
pub fn stamp_of(stat: &Stat, now: SystemTime) -> Option<u64> {
    let changed = UNIX_EPOCH + Duration::new(stat.st_ctime.max(0) as u64, stat.st_ctime_nsec as u32);
    let tick = Duration::from_millis(if stat.st_ctime_nsec == 0 { 2000 } else { 20 });
    let times: [i64; 4] = [stat.st_ctime, stat.st_ctime_nsec as _, stat.st_mtime, stat.st_mtime_nsec as _];
    let rest = [stat.st_size, stat.st_ino as i64, stat.st_mode.into(), 0];
    let bytes = [times.map(i64::to_le_bytes), rest.map(i64::to_le_bytes)];
    (changed + tick < now).then(|| xxhash_rust::xxh3::xxh3_64(bytes.as_flattened().as_flattened()))
}
