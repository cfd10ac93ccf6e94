//! A machine's log: the guest's console, its services and the hypervisor's complaints, in two files of bounded size.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// Older first.
const FILES: [&str; 2] = ["console.log.1", "console.log"];
const FILE_LIMIT: u64 = 512 * 1024;
const LONGEST_DUMP: usize = 80;

pub(crate) struct Log<'a> {
    folder: &'a Path,
    file: File,
    length: u64,
}

impl<'a> Log<'a> {
    pub fn open(folder: &'a Path) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(folder.join(FILES[1]))?;
        Ok(Self { folder, length: file.metadata()?.len(), file })
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.length >= FILE_LIMIT {
            fs::rename(self.folder.join(FILES[1]), self.folder.join(FILES[0]))?;
            *self = Self::open(self.folder)?;
        }
        self.length += bytes.len() as u64;
        self.file.write_all(bytes)
    }
}

pub fn read_log(folder: &Path) -> Vec<u8> {
    FILES.iter().flat_map(|name| fs::read(folder.join(name)).unwrap_or_default()).collect()
}

pub fn move_log(from: &Path, to: &Path) {
    for name in FILES {
        let _ = fs::rename(from.join(name), to.join(name));
    }
}

/// The end of the log, short and free of control characters, to go into a status message.
pub fn last_lines(folder: &Path, count: usize) -> String {
    let log = read_log(folder);
    let log = String::from_utf8_lossy(&log);
    let printable = |line: &str| line.trim().chars().filter(|it| !it.is_control()).take(200).collect::<String>();
    // What follows a panic's own line is a dump of registers.
    let dump = log.lines().rev().take(LONGEST_DUMP).position(|line| line.contains("Kernel panic")).unwrap_or(0);
    let mut lines: Vec<_> =
        log.lines().rev().skip(dump).map(printable).filter(|line| !line.is_empty()).take(count).collect();
    lines.reverse();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_keeps_only_its_end() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Log::open(folder.path()).unwrap();
        for _ in 0..5000 {
            log.append(&[[b'x'; 1023].as_slice(), b"\n"].concat()).unwrap();
        }
        log.append(b"\x1b[2Jlast\r\n").unwrap();
        assert!(read_log(folder.path()).len() as u64 <= 2 * FILE_LIMIT);
        assert_eq!(last_lines(folder.path(), 2), format!("{}\n[2Jlast", "x".repeat(200)));
    }
}
