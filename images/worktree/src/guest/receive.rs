//! Carrying out a delivery. A file that the rig has changed, made or deleted is left as it is.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use rigs_protocol::exec::CHUNK;
use rigs_protocol::frame::{Frame, encode};

use super::follow::follow;
use super::index::Index;
use crate::delivery::{Change, Kind, LARGEST_MESSAGE, Over, Receipt, Version};

pub fn receive(root: &Path, input: impl Read, mut output: impl Write) -> Result<()> {
    let (input, mut index) = (BufReader::with_capacity(CHUNK, input), Index::default());
    let mut receiver = Receiver { root, input, receipt: Receipt::default(), committed: HashSet::new() };
    loop {
        let frame = Frame::read(&mut receiver.input, LARGEST_MESSAGE)?;
        let named = |path: &[u8]| String::from_utf8_lossy(path).into_owned();
        match frame.parse()? {
            Change::Put { path, kind, size, over } => {
                receiver.put(path, kind, size, over).with_context(|| named(path))?
            }
            Change::Remove { path, was } => receiver.remove(path, was).with_context(|| named(path))?,
            Change::Entry(entry) => index.push(&entry),
            Change::Index { repository } => std::mem::take(&mut index).write(&root.join(repository))?,
            Change::Follow(moved) => follow(root, &moved, &mut receiver.receipt, &mut receiver.committed)?,
            Change::End => return Ok(output.write_all(&encode(&receiver.receipt))?),
        }
    }
}

struct Receiver<'a, R> {
    root: &'a Path,
    input: BufReader<R>,
    receipt: Receipt,
    /// Files that the rig has changed only in commits which the host has merged since.
    committed: HashSet<Vec<u8>>,
}

#[derive(PartialEq)]
enum Found {
    Nothing,
    File(Version),
    Other,
}

fn look(path: &Path) -> io::Result<Found> {
    Ok(match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Found::Nothing,
        Ok(it) if it.is_symlink() => Found::File(Version::of(Kind::Link, fs::read_link(path)?.as_os_str().as_bytes())),
        Ok(it) if it.is_file() => {
            let kind = if it.mode() & 0o100 == 0 { Kind::File } else { Kind::Executable };
            Found::File(Version::of_stream(kind, File::open(path)?, io::sink())?.0)
        }
        _ => Found::Other,
    })
}

/// Makes the folders on the way only if they turn out to be missing.
fn in_place<T>(path: &Path, make: impl Fn() -> io::Result<T>) -> io::Result<T> {
    make().or_else(|error| match path.parent() {
        Some(folder) if error.kind() == ErrorKind::NotFound => fs::create_dir_all(folder).and_then(|()| make()),
        _ => Err(error),
    })
}

impl<R: Read> Receiver<'_, R> {
    fn place(&self, path: &[u8]) -> PathBuf {
        self.root.join(OsStr::from_bytes(path))
    }

    fn put(&mut self, path: &[u8], kind: Kind, size: u64, over: Over) -> io::Result<()> {
        let target = self.place(path);
        if let Over::Untouched(seconds, nanoseconds) = over {
            let modified = UNIX_EPOCH + Duration::new(seconds, nanoseconds);
            return self.create(&target, kind, size)?.map_or(Ok(()), |file| file.set_modified(modified));
        }
        // In there, no watcher and no `git status` sees it.
        let incoming = self.root.join(".git/rigs-incoming");
        let _ = fs::remove_file(&incoming);
        self.create(&incoming, kind, size)?;
        if let Over::Delivered(delivered) = over {
            let found = look(&target).unwrap_or(Found::Other);
            if found != delivered.map_or(Found::Nothing, Found::File) && !self.committed.contains(path) {
                if found != look(&incoming)? {
                    self.receipt.kept.push(path.to_vec());
                }
                return fs::remove_file(incoming);
            }
        }
        in_place(&target, || fs::rename(&incoming, &target))
    }

    /// `None` for a link.
    fn create(&mut self, path: &Path, kind: Kind, size: u64) -> io::Result<Option<File>> {
        let mut content = self.input.by_ref().take(size);
        if kind == Kind::Link {
            let mut target = Vec::new();
            content.read_to_end(&mut target)?;
            return in_place(path, || symlink(OsStr::from_bytes(&target), path)).map(|()| None);
        }
        let mode = if kind == Kind::Executable { 0o777 } else { 0o666 };
        let mut file = in_place(path, || File::options().write(true).create_new(true).mode(mode).open(path))?;
        while content.limit() > 0 {
            let chunk @ [_, ..] = content.fill_buf()? else { return Err(ErrorKind::UnexpectedEof.into()) };
            file.write_all(chunk)?;
            let length = chunk.len();
            content.consume(length);
        }
        Ok(Some(file))
    }

    fn remove(&mut self, path: &[u8], was: Version) -> io::Result<()> {
        let target = self.place(path);
        match look(&target).unwrap_or(Found::Other) {
            Found::Nothing => {}
            Found::File(now) if now == was || self.committed.contains(path) => {
                fs::remove_file(&target)?;
                let mut folders = target.ancestors().skip(1).take_while(|folder| *folder != self.root);
                let _ = folders.try_for_each(fs::remove_dir);
            }
            _ => self.receipt.kept.push(path.to_vec()),
        }
        Ok(())
    }
}
