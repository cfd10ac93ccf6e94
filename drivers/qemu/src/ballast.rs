//! A little disk space that is held back, and given up when a guest has filled the rest. Without it the store could
//! not even record that the guest's rig is to be closed.

use std::fs;
use std::path::{Path, PathBuf};

use rigs_platform::{files, host};

const SIZE: u64 = 8 << 20;
/// It is taken again only with this much free, so that it is never the last straw.
const PLENTY: u64 = 32 * SIZE;

pub struct Ballast(PathBuf);

impl Ballast {
    pub fn new(home: &Path) -> Self {
        Self(home.join("ballast"))
    }

    pub fn take(&self) {
        let has_plenty = |home| host::free_disk_bytes(home).is_ok_and(|free| free > PLENTY);
        if !self.0.exists() && self.0.parent().is_some_and(has_plenty) {
            let _ = files::reserve(&self.0, SIZE);
        }
    }

    pub fn give_up(&self) {
        let _ = fs::remove_file(&self.0);
    }
}
