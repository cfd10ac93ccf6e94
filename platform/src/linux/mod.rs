//! Linux.

pub mod accelerator;
pub mod confine;
mod landlock;
mod namespaces;
mod syscalls;

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use crate::programs::Family;

pub const DESCRIPTORS: &str = "/proc/self/fd";

pub fn family() -> Family {
    Family::of_release(&fs::read_to_string("/etc/os-release").unwrap_or_default())
}

/// This very program, even if an upgrade has replaced its file.
pub fn own_program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub fn memory_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let limits = limits.iter().filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok());
    limits.fold(system.totalram * u64::from(system.mem_unit), u64::min)
}

/// The processor's model and features. Saved memory is only good on the same ones.
pub fn cpu_description() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let first = info.lines().take_while(|line| !line.is_empty());
    first.filter(|line| ["model", "flags", "Features", "CPU "].iter().any(|field| line.starts_with(field))).collect()
}

/// Changes when the host restarts.
pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// The memory that a process shares with nobody. It is a counter in the kernel, so reading it walks no page table.
pub fn private_bytes(pid: u32) -> Option<u64> {
    let counts = fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let mut pages = counts.split(' ').skip(1).map_while(|count| count.parse::<u64>().ok());
    let (resident, shared) = (pages.next()?, pages.next()?);
    Some(resident.saturating_sub(shared) * rustix::param::page_size() as u64)
}

/// A killed process keeps its sockets open until its last thread has given back its memory, which takes a while.
pub fn is_dying(pid: u32) -> bool {
    const EXITING_FLAG: u64 = 0x4;
    let Ok(line) = fs::read_to_string(format!("/proc/{pid}/stat")) else { return false };
    let fields: Vec<_> = line.rsplit(") ").next().unwrap_or_default().split(' ').collect();
    // Numbered as in proc(5).
    let field = |number: usize| fields.get(number - 3).and_then(|text| text.parse::<u64>().ok()).unwrap_or(0);
    field(9) & EXITING_FLAG != 0 || field(31) & 1 << (libc::SIGKILL - 1) != 0
}

/// A file with no name that lives in memory.
pub fn memory_file(label: &str) -> io::Result<File> {
    Ok(rustix::fs::memfd_create(label, rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

pub fn short_name(folder: &Path) -> io::Result<(File, PathBuf)> {
    let folder = File::open(folder)?;
    let alias = crate::files::descriptor_path(folder.as_raw_fd());
    Ok((folder, alias.into()))
}

pub fn peer(stream: &UnixStream) -> Option<u32> {
    rustix::net::sockopt::socket_peercred(stream).ok().map(|peer| peer.pid.as_raw_pid() as u32)
}
