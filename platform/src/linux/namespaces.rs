//! Hiding the file system and the network in empty namespaces.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use rustix::mount::{self, MountFlags, UnmountFlags};
use rustix::process::{self, DumpableBehavior};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::confine::Reach;

/// Any folder would do: it is only covered inside the new namespace.
const NEW_ROOT: &str = "/sys";

pub(super) fn enter(reach: &Reach) -> Result<()> {
    let (uid, gid) = (process::geteuid().as_raw(), process::getegid().as_raw());
    // Giving up root made the files in /proc/self root's.
    process::set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    // SAFETY: the descriptor table is not among the things that are unshared.
    unsafe {
        unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS | UnshareFlags::NEWNET | UnshareFlags::NEWIPC)
    }
    .context("this kernel has no Landlock and allows no user namespaces; one of the two is needed")?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;

    mount::mount("tmpfs", NEW_ROOT, "tmpfs", MountFlags::NOSUID, c"mode=755,size=64k")?;
    for path in &reach.readable {
        bind(path, true)?;
    }
    for path in reach.devices.iter().map(|device| &**device).chain([Path::new("/proc/self/fd")]) {
        bind(path, false)?;
    }
    std::env::set_current_dir(NEW_ROOT)?;
    process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    Ok(mount::mount_remount("/", MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID, "")?)
}

fn bind(source: &Path, read_only: bool) -> Result<()> {
    let target = Path::new(NEW_ROOT).join(source.strip_prefix("/")?);
    if target.exists() {
        return Ok(());
    }
    if source.is_dir() {
        fs::create_dir_all(&target)?;
    } else {
        fs::create_dir_all(target.parent().context("a file has a folder")?)?;
        File::create(&target)?;
    }
    mount::mount_bind_recursive(source, &target).with_context(|| format!("binding {}", source.display()))?;
    if read_only {
        mount::mount_remount(
            &target,
            MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV,
            "",
        )?;
    }
    Ok(())
}
