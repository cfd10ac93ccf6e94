//! The header of an imported qcow2 disk. The host reads no more of it than that.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};

const MAGIC: [u8; 4] = *b"QFI\xfb";
/// Among the incompatible features: dirty, corrupt, and an external data file.
const UNUSABLE: u8 = 0b111;

pub fn is_one(file: &File) -> io::Result<bool> {
    let mut start = [0; 4];
    file.read_at(&mut start, 0).map(|_| start == MAGIC)
}

/// A disk can name another file of the host as a part of itself.
pub(crate) fn check_stands_alone(file: &File) -> Result<()> {
    let mut header = [0; 80];
    file.read_exact_at(&mut header, 0).context("it is cut short; get the file again")?;
    let (version, backing_file, encryption, features) = (header[7], &header[8..16], &header[32..36], header[79]);
    ensure!(
        backing_file == [0; 8] && encryption == [0; 4] && (version < 3 || features & UNUSABLE == 0),
        "it needs another file, is encrypted or was not closed; `qemu-img convert -O qcow2` makes one that stands alone"
    );
    Ok(())
}
