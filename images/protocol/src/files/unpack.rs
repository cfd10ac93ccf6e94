//! The receiving side of a copy. It works through folder descriptors and never follows a link below the destination.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::{Entry, MAX_DEPTH, at, too_deep};
use crate::exec::CHUNK;
use crate::frame::Frame;

const MAX_ENTRY: usize = 8 * 1024;
const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Reads one packed tree as `cp -r` would place it: inside `destination` under `source_name` if that is a folder, and
/// otherwise as `destination` itself. A `source_name` of `.` puts a folder's entries straight into it.
pub fn unpack(input: impl Read, destination: &Path, source_name: &OsStr) -> io::Result<()> {
    let mut input = BufReader::with_capacity(CHUNK, input);
    let frame = Frame::read(&mut input, MAX_ENTRY)?;
    let top = frame.parse()?;
    let wants_folder = destination.as_os_str().as_bytes().ends_with(b"/");
    let (parent, name) = match (&top, destination.parent(), destination.file_name()) {
        // A link here could send the next copy to the same destination anywhere.
        (Entry::Link { .. } | Entry::EndOfFolder, ..) => return Err(malformed()),
        _ if destination.is_dir() => (destination, source_name),
        (Entry::File { .. }, ..) if wants_folder => return Err(at(destination, io::Error::other("no such folder"))),
        (_, Some(parent), Some(name)) => (parent, name),
        _ => return Err(at(destination, Errno::NOENT)),
    };
    let folder = fs::open(Path::new(".").join(parent), FOLDER, Mode::empty()).map_err(|error| at(parent, error))?;
    let mut unpacker = Unpacker { input, path: parent.join(name) };
    unpacker.entry(folder.as_fd(), name, &top, 0).map_err(|error| at(&unpacker.path, error))
}

struct Unpacker<R> {
    input: BufReader<R>,
    /// Only for error messages.
    path: PathBuf,
}

impl<R: Read> Unpacker<R> {
    fn entry(&mut self, parent: BorrowedFd, name: &OsStr, entry: &Entry, depth: usize) -> io::Result<()> {
        match *entry {
            Entry::File { mode, modified: (seconds, nanoseconds), size, .. } => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let create = |name: &OsStr| fs::openat(parent, name, flags, permissions(mode));
                put(parent, name, create, |file| {
                    let mut file = File::from(file);
                    self.content(&mut file, size)?;
                    let since_epoch = Duration::new(seconds.max(0) as u64, nanoseconds % 1_000_000_000);
                    file.set_modified(UNIX_EPOCH.checked_add(since_epoch).ok_or_else(malformed)?)
                })
            }
            Entry::Link { target, .. } => put(parent, name, |name| fs::symlinkat(target, parent, name), Ok),
            Entry::Folder { mode, .. } => {
                // The owner keeps full access, or a read-only folder could not be filled.
                match fs::mkdirat(parent, name, permissions(mode) | Mode::RWXU) {
                    Ok(()) | Err(Errno::EXIST) => {}
                    Err(error) => return Err(error.into()),
                }
                self.children(fs::openat(parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?, depth + 1)
            }
            Entry::EndOfFolder => Err(malformed()),
        }
    }

    fn children(&mut self, folder: OwnedFd, depth: usize) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        loop {
            let frame = Frame::read(&mut self.input, MAX_ENTRY)?;
            let entry = frame.parse()?;
            let (Entry::File { name, .. } | Entry::Link { name, .. } | Entry::Folder { name, .. }) = entry else {
                return Ok(());
            };
            if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') {
                return Err(malformed());
            }
            let name = OsStr::from_bytes(name);
            self.path.push(name);
            self.entry(folder.as_fd(), name, &entry, depth)?;
            self.path.pop();
        }
    }

    fn content(&mut self, file: &mut File, size: u64) -> io::Result<()> {
        let mut content = self.input.by_ref().take(size);
        while content.limit() > 0 {
            let chunk = content.fill_buf()?;
            if chunk.is_empty() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            file.write_all(chunk)?;
            let length = chunk.len();
            content.consume(length);
        }
        Ok(())
    }
}

/// Makes `name`. What was there is replaced only by a whole new file, and a failure leaves no partial one.
fn put<T>(
    parent: BorrowedFd,
    name: &OsStr,
    create: impl Fn(&OsStr) -> rustix::io::Result<T>,
    fill: impl FnOnce(T) -> io::Result<()>,
) -> io::Result<()> {
    let temporary;
    let (made, made_as) = match create(name) {
        Err(Errno::EXIST) => {
            temporary = format!(".rigs-copy-{}", std::process::id());
            (create(temporary.as_ref())?, temporary.as_ref())
        }
        made => (made?, name),
    };
    let outcome = fill(made).and_then(|()| match made_as == name {
        true => Ok(()),
        false => Ok(fs::renameat(parent, made_as, parent, name)?),
    });
    if outcome.is_err() {
        let _ = fs::unlinkat(parent, made_as, AtFlags::empty());
    }
    outcome
}

/// Never setuid, setgid or sticky.
fn permissions(mode: u16) -> Mode {
    Mode::from_raw_mode((mode & 0o777) as _)
}

fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the sender's list of files is malformed")
}
