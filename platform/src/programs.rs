//! The programs that Rigs runs, where each kind of host keeps them, and how to install each there.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};

use crate::{Arch, os};

/// Debian keeps mke2fs out of an ordinary user's PATH, and so does Homebrew. An app that starts `rigctl mcp` on a Mac
/// has none of Homebrew in its own.
const ALSO_IN: &str = if cfg!(target_os = "macos") {
    "/opt/homebrew/bin:/opt/homebrew/opt/e2fsprogs/sbin:/usr/local/bin:/usr/local/opt/e2fsprogs/sbin"
} else {
    "/usr/sbin:/sbin"
};

/// Hosts that install the same packages in the same way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Debian,
    Fedora,
    Arch,
    Homebrew,
    Other,
}

impl Family {
    pub fn of_host() -> Self {
        static FAMILY: LazyLock<Family> = LazyLock::new(os::family);
        *FAMILY
    }

    /// By the text of `/etc/os-release`.
    pub fn of_release(release: &str) -> Self {
        let values = release.lines().filter_map(|line| line.strip_prefix("ID=").or(line.strip_prefix("ID_LIKE=")));
        let known = values.flat_map(|value| value.split([' ', '"', '\''])).find_map(|name| match name {
            "debian" | "ubuntu" => Some(Self::Debian),
            "fedora" => Some(Self::Fedora),
            "arch" => Some(Self::Arch),
            _ => None,
        });
        known.unwrap_or(Self::Other)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Program {
    pub name: &'static str,
    /// On Debian, Fedora, Arch and Homebrew.
    packages: [&'static str; 4],
}

/// Not by its own name, since Android's tools have another `mke2fs`.
pub const MKE2FS: Program = Program { name: "mkfs.ext4", packages: ["e2fsprogs"; 4] };
pub const SQFSTAR: Program =
    Program { name: "sqfstar", packages: ["squashfs-tools", "squashfs-tools", "squashfs-tools", "squashfs"] };
pub const GPGV: Program = Program { name: "gpgv", packages: ["gpgv", "gnupg2", "gnupg", "gnupg"] };
/// These two are used on Debian alone.
pub const MMDEBSTRAP: Program = Program { name: "mmdebstrap", packages: ["mmdebstrap debian-archive-keyring"; 4] };
pub const NEWUIDMAP: Program = Program { name: "newuidmap", packages: ["uidmap"; 4] };

pub fn qemu(guest: Arch) -> Program {
    match guest {
        Arch::Amd64 => Program {
            name: "qemu-system-x86_64",
            packages: ["qemu-system-x86", "qemu-system-x86-core", "qemu-system-x86", "qemu"],
        },
        Arch::Arm64 => Program {
            name: "qemu-system-aarch64",
            packages: ["qemu-system-arm", "qemu-system-aarch64-core", "qemu-system-aarch64", "qemu"],
        },
    }
}

impl Program {
    pub fn find(self) -> Result<PathBuf> {
        let found = which::which(self.name).or_else(|_| which::which_in(self.name, Some(ALSO_IN), "/"));
        found.map_err(|_| anyhow!("{} is not installed; {}", self.name, self.cure(Family::of_host())))
    }

    fn cure(self, family: Family) -> String {
        let [debian, fedora, arch, homebrew] = self.packages;
        match family {
            Family::Debian => format!("run `sudo apt-get install {debian}`"),
            Family::Fedora => format!("run `sudo dnf install {fedora}`"),
            Family::Arch => format!("run `sudo pacman -S {arch}`"),
            Family::Homebrew => format!("run `brew install {homebrew}`"),
            Family::Other => format!("install what Debian calls {debian}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distribution_is_told_the_command_of_the_one_that_it_is_like() {
        for (release, cure) in [
            ("VERSION_ID=\"24.04\"\nID=ubuntu\nID_LIKE=debian\n", "run `sudo apt-get install qemu-system-arm`"),
            ("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\n", "run `sudo dnf install qemu-system-aarch64-core`"),
            ("ID=archarm\nID_LIKE=arch\n", "run `sudo pacman -S qemu-system-aarch64`"),
            ("NAME=debian\nID=nixos\n", "install what Debian calls qemu-system-arm"),
        ] {
            assert_eq!(qemu(Arch::Arm64).cure(Family::of_release(release)), cure);
        }
    }
}
