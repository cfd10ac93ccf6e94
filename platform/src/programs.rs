//! The programs that Rigs runs, and how to install each.

use std::path::PathBuf;

use anyhow::{Result, anyhow};

#[derive(Clone, Copy, Debug)]
pub struct Program {
    pub name: &'static str,
    package: &'static str,
}

pub const QEMU: Program = Program { name: crate::arch::QEMU, package: "qemu-system-x86" };
pub const MKE2FS: Program = Program { name: "mke2fs", package: "e2fsprogs" };
pub const MMDEBSTRAP: Program = Program { name: "mmdebstrap", package: "mmdebstrap debian-archive-keyring" };
pub const SQFSTAR: Program = Program { name: "sqfstar", package: "squashfs-tools" };
pub const NEWUIDMAP: Program = Program { name: "newuidmap", package: "uidmap" };

impl Program {
    pub fn find(self) -> Result<PathBuf> {
        // Debian keeps the folders with mke2fs and useradd out of an ordinary user's PATH.
        let found = which::which(self.name).or_else(|_| which::which_in(self.name, Some("/usr/sbin:/sbin"), "/"));
        found.map_err(|_| anyhow!("{} is not installed; run `sudo apt-get install {}`", self.name, self.package))
    }
}
