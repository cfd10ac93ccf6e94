//! Files in memory, and copies that keep holes.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::fd::RawFd;

use rustix::fs::SeekFrom;
use rustix::io::Errno;

use crate::os;
pub use crate::os::memory_file;

/// The path by which a process opens one of its own descriptors again.
pub fn descriptor_path(fd: RawFd) -> String {
    format!("{}/{fd}", os::DESCRIPTORS)
}

/// Makes a private file that takes this much disk space, without writing it.
pub fn reserve(path: &std::path::Path, bytes: u64) -> io::Result<()> {
    let file =
        std::os::unix::fs::OpenOptionsExt::mode(File::options().write(true).create_new(true), 0o600).open(path)?;
    Ok(rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes)?)
}

/// The parts of a file that are not holes.
pub fn data_ranges(file: &File) -> io::Result<Vec<Range<u64>>> {
    if cfg!(target_os = "macos") {
        // What is still only in memory may pass for a hole there.
        rustix::fs::fsync(file)?;
    }
    let mut ranges: Vec<Range<u64>> = Vec::new();
    loop {
        match rustix::fs::seek(file, SeekFrom::Data(ranges.last().map_or(0, |last| last.end))) {
            Ok(start) => ranges.push(start..rustix::fs::seek(file, SeekFrom::Hole(start))?),
            Err(Errno::NXIO) => return Ok(ranges),
            Err(error) => return Err(error.into()),
        }
    }
}

pub fn copy_sparse(mut source: &File, mut target: &File) -> io::Result<()> {
    target.set_len(source.metadata()?.len())?;
    for range in data_ranges(source)? {
        source.seek(io::SeekFrom::Start(range.start))?;
        target.seek(io::SeekFrom::Start(range.start))?;
        io::copy(&mut source.take(range.end - range.start), &mut target)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{FileExt, MetadataExt};

    use super::*;

    #[test]
    fn a_copy_keeps_its_holes() {
        let (source, copy) = (tempfile::tempfile().unwrap(), memory_file("test").unwrap());
        source.set_len(1 << 30).unwrap();
        source.write_all_at(b"middle", 1 << 29).unwrap();
        copy_sparse(&source, &copy).unwrap();

        let mut read = [0; 6];
        copy.read_exact_at(&mut read, 1 << 29).unwrap();
        assert_eq!((&read, copy.metadata().unwrap().len()), (b"middle", 1 << 30));
        assert!(copy.metadata().unwrap().blocks() * 512 < 8 << 20);
    }
}
