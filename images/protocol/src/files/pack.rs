//! The sending side of a copy.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{Entry, MAX_DEPTH, at, too_deep};
use crate::exec::CHUNK;
use crate::frame::encode;

/// Writes `source` to `out`. A link at `source` itself is followed; links below it travel as links. Sockets, pipes and
/// devices cannot travel, and each is reported to `skipped`.
pub fn pack(source: &Path, out: impl Write, skipped: &mut dyn FnMut(&Path)) -> io::Result<()> {
    let metadata = fs::metadata(source).map_err(|error| at(source, error))?;
    if !metadata.is_file() && !metadata.is_dir() {
        return Err(at(source, io::Error::other("only files and folders can be copied")));
    }
    let mut packer = Packer { out: BufWriter::with_capacity(CHUNK, out), skipped };
    packer.entry(source, b"", &metadata, 0)?;
    packer.out.flush()
}

struct Packer<'a, W: Write> {
    out: BufWriter<W>,
    skipped: &'a mut dyn FnMut(&Path),
}

impl<W: Write> Packer<'_, W> {
    fn entry(&mut self, path: &Path, name: &[u8], metadata: &Metadata, depth: usize) -> io::Result<()> {
        let mode = metadata.mode() as u16;
        if metadata.is_dir() {
            self.out.write_all(&encode(&Entry::Folder { name, mode }))?;
            self.children(path, depth + 1)?;
            self.out.write_all(&encode(&Entry::EndOfFolder))
        } else if metadata.is_symlink() {
            let target = fs::read_link(path).map_err(|error| at(path, error))?;
            self.out.write_all(&encode(&Entry::Link { name, target: target.as_os_str().as_bytes() }))
        } else if metadata.is_file() {
            let modified = (metadata.mtime(), metadata.mtime_nsec() as u32);
            let (content, size) = content(path, metadata).map_err(|error| at(path, error))?;
            self.out.write_all(&encode(&Entry::File { name, mode, modified, size }))?;
            if io::copy(&mut content.take(size), &mut self.out).map_err(|error| at(path, error))? < size {
                return Err(at(path, io::Error::other("it shrank while it was being copied")));
            }
            Ok(())
        } else {
            (self.skipped)(path);
            Ok(())
        }
    }

    fn children(&mut self, folder: &Path, depth: usize) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(at(folder, too_deep()));
        }
        for child in fs::read_dir(folder).map_err(|error| at(folder, error))? {
            let child = child.map_err(|error| at(folder, error))?;
            let path = child.path();
            let metadata = child.metadata().map_err(|error| at(&path, error))?;
            self.entry(&path, child.file_name().as_bytes(), &metadata, depth)?;
        }
        Ok(())
    }
}

/// Files in `/proc` and `/sys` take no blocks and misstate their size, so such a file is read to find it.
fn content(path: &Path, metadata: &Metadata) -> io::Result<(Box<dyn Read>, u64)> {
    if metadata.blocks() == 0 && metadata.len() <= 4096 {
        let bytes = fs::read(path)?;
        let size = bytes.len() as u64;
        return Ok((Box::new(io::Cursor::new(bytes)), size));
    }
    Ok((Box::new(File::open(path)?), metadata.len()))
}
