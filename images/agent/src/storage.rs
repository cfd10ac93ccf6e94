//! The guest's disks: finding them, and growing the writable one.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rigs_protocol::disk;
use rustix::ioctl::{Setter, ioctl, opcode};

/// The overlay hides the writable file system, so it is opened at boot.
static FILE_SYSTEM: OnceLock<File> = OnceLock::new();

pub fn remember_file_system(root: File) {
    FILE_SYSTEM.get_or_init(|| root);
}

/// The path of the disk with this serial number. Device names depend on the order of probing.
pub fn device(serial: &str) -> Result<String> {
    let mut disks = fs::read_dir("/sys/block")?.flatten();
    let found = disks.find(|disk| fs::read_to_string(disk.path().join("serial")).is_ok_and(|found| found == serial));
    Ok(format!("/dev/{}", found.with_context(|| format!("the {serial} disk is missing"))?.file_name().display()))
}

pub fn grow(bytes: u64) -> Result<()> {
    const EXT4_IOC_RESIZE_FS: rustix::ioctl::Opcode = opcode::write::<u64>(b'f', 16);
    let file_system = FILE_SYSTEM.get().context("the writable disk is not mounted")?;

    // The kernel learns the new size from an interrupt, which may not have been handled yet.
    let mut disk = File::open(device(disk::WRITABLE)?)?;
    let started = Instant::now();
    while disk.seek(SeekFrom::End(0))? < bytes {
        anyhow::ensure!(started.elapsed() < Duration::from_secs(10), "the disk did not grow");
        std::thread::sleep(Duration::from_millis(1));
    }
    let blocks = bytes / rustix::fs::fstatfs(file_system)?.f_bsize as u64;
    // SAFETY: this ioctl reads one u64, the new number of blocks.
    unsafe { ioctl(file_system, Setter::<EXT4_IOC_RESIZE_FS, u64>::new(blocks)) }.context("growing the file system")
}
