//! From the initramfs to a usable system: modules, the root file system, and the mounts that programs expect.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown, chroot, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rigs_protocol::{AGENT_PATH, RESCUE, disk};
use rustix::mount::{MountFlags, UnmountFlags, mount_bind, mount_move, unmount};
use rustix::process::{Resource, Rlimit};

use crate::{identity, network, storage};

const NEW_ROOT: &str = "/new-root";
const MAX_PARTITIONS: u8 = 15;

pub fn boot() -> Result<()> {
    let hardened = MountFlags::NOSUID | MountFlags::NODEV;
    mount("devtmpfs", "/dev", "devtmpfs", MountFlags::NOSUID, c"")?;
    mount("proc", "/proc", "proc", hardened, c"")?;
    mount("sysfs", "/sys", "sysfs", hardened, c"")?;
    load_modules()?;
    mount_root()?;

    mount("tmpfs", &format!("{NEW_ROOT}/run"), "tmpfs", hardened, c"mode=755")?;
    fs::create_dir(format!("{NEW_ROOT}/run/rigs"))?;
    copy_folders("/base/run".as_ref(), format!("{NEW_ROOT}/run").as_ref());
    fs::copy("/init", format!("{NEW_ROOT}{AGENT_PATH}"))?;
    switch_root()?;

    mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"gid=5,mode=620,ptmxmode=666")?;
    mount("tmpfs", "/dev/shm", "tmpfs", hardened, c"mode=1777")?;
    mount("tmpfs", "/run/lock", "tmpfs", hardened, c"mode=1777")?;
    // Without favordynmods, moving a process into a group waits for an RCU grace period.
    mount("cgroup2", "/sys/fs/cgroup", "cgroup2", hardened, c"favordynmods")?;
    for (name, target) in [("fd", "fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2")] {
        symlink(format!("/proc/self/{target}"), format!("/dev/{name}"))?;
    }
    identity::mount_files()?;
    network::configure()?;
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current: Some(65_536), maximum: Some(524_288) })?;
    // Out of memory, a guest then kills a process, where it would thrash for minutes.
    let _ = fs::write("/sys/kernel/mm/lru_gen/min_ttl_ms", "1000");
    start_cpus()
}

/// With no init system to make them, an image's servers count on the folders that it has in `/run`.
fn copy_folders(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).into_iter().flatten().flatten() {
        let target = to.join(entry.file_name());
        if let Some(folder) = entry.metadata().ok().filter(|it| it.is_dir() && fs::create_dir(&target).is_ok()) {
            let _ = chown(&target, Some(folder.uid()), Some(folder.gid()));
            let _ = fs::set_permissions(&target, folder.permissions());
            copy_folders(&entry.path(), &target);
        }
    }
}

/// An emulated guest boots on one. The first has no switch.
fn start_cpus() -> Result<()> {
    let switches = (1..).map(|number| PathBuf::from(format!("/sys/devices/system/cpu/cpu{number}/online")));
    for switch in switches.take_while(|switch| switch.exists()) {
        fs::write(&switch, "1").with_context(|| format!("writing {switch:?}"))?;
    }
    Ok(())
}

fn mount(source: &str, target: &str, kind: &str, flags: MountFlags, options: &CStr) -> Result<()> {
    fs::create_dir_all(target)?;
    rustix::mount::mount(source, target, kind, flags, options).with_context(|| format!("mounting {target}"))
}

/// The initramfs numbers its modules in the order of their dependencies.
fn load_modules() -> Result<()> {
    let mut modules = fs::read_dir("/modules")?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    modules.sort();
    for module in modules {
        rustix::system::finit_module(File::open(&module)?, c"", 0).with_context(|| format!("loading {module:?}"))?;
        fs::remove_file(module)?;
    }
    Ok(())
}

/// An imported disk has its root in ext4, on the whole of it or in a partition.
fn mount_base() -> Result<()> {
    let disk = storage::device(disk::BASE)?;
    let Err(error) = mount(&disk, "/base", "squashfs", MountFlags::RDONLY, c"") else { return Ok(()) };
    for device in [disk.clone()].into_iter().chain((1..=MAX_PARTITIONS).map(|number| format!("{disk}{number}"))) {
        if mount(&device, "/base", "ext4", MountFlags::RDONLY, c"noload").is_ok() {
            if Path::new("/base/etc").is_dir() {
                return Ok(());
            }
            unmount("/base", UnmountFlags::empty())?;
        }
    }
    Err(error).context("the image has no root file system in ext4; rebuild this image")
}

fn mount_root() -> Result<()> {
    mount_base()?;
    // The disk starts as zeroes, so ext4 need not spend the first minutes writing more of them.
    mount(&storage::device(disk::WRITABLE)?, "/writable", "ext4", MountFlags::NOATIME, c"noinit_itable")?;
    storage::remember_file_system(File::open("/writable")?);
    let is_rescue = std::env::args().nth(1).as_deref() == Some(RESCUE);
    let changes = if is_rescue { "/passing" } else { "/writable" };
    if is_rescue {
        mount("tmpfs", changes, "tmpfs", MountFlags::empty(), c"")?;
    }
    fs::create_dir_all(format!("{changes}/upper"))?;
    fs::create_dir_all(format!("{changes}/work"))?;
    let layers = format!("lowerdir=/base,upperdir={changes}/upper,workdir={changes}/work,redirect_dir=on");
    mount("overlay", NEW_ROOT, "overlay", MountFlags::NOATIME, &CString::new(layers)?)?;
    if is_rescue {
        fs::create_dir(format!("{NEW_ROOT}{RESCUE}"))?;
        mount_bind("/writable/upper", format!("{NEW_ROOT}{RESCUE}"))?;
    }
    Ok(())
}

fn switch_root() -> Result<()> {
    for folder in ["/dev", "/proc", "/sys"] {
        let target = format!("{NEW_ROOT}{folder}");
        fs::create_dir_all(&target)?;
        mount_move(folder, target)?;
    }
    std::env::set_current_dir(NEW_ROOT)?;
    mount_move(".", "/")?;
    chroot(".")?;
    Ok(std::env::set_current_dir("/")?)
}
