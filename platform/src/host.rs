//! Facts about this host and its processes.

use std::fs;
use std::io;
use std::path::Path;

/// This very program, even if an upgrade has replaced its file.
pub const OWN_PROGRAM: &str = "/proc/self/exe";

pub fn memory_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let limits = limits.iter().filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok());
    limits.fold(system.totalram * u64::from(system.mem_unit), u64::min)
}

pub fn cpus() -> u32 {
    std::thread::available_parallelism().map_or(1, |count| count.get() as u32)
}

/// The processor's model and features. Saved memory is only good on the same ones.
pub fn cpu_description() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let first = info.lines().take_while(|line| !line.is_empty());
    first.filter(|line| ["model", "flags"].iter().any(|field| line.starts_with(field))).collect()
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

pub fn free_disk_bytes(path: &Path) -> io::Result<u64> {
    let file_system = rustix::fs::statvfs(path)?;
    Ok(file_system.f_bavail * file_system.f_frsize)
}

/// Each VM takes a few descriptors, and the usual soft limit is 1,024.
pub fn raise_descriptor_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum.map(|limit| limit.min(65_536)), maximum });
}

/// Whether an image can be built without root: that takes a range of subordinate ids.
pub fn check_subordinate_ids() -> Result<(), String> {
    let uid = rustix::process::geteuid();
    if uid.is_root() {
        return Ok(());
    }
    let name = std::process::Command::new("id").arg("-un").output().map_err(|error| format!("id: {error}"))?.stdout;
    let name = String::from_utf8_lossy(name.trim_ascii());
    let owners = [format!("{name}:"), format!("{}:", uid.as_raw())];
    let has_range = |path| {
        fs::read_to_string(path).is_ok_and(|file| file.lines().any(|line| owners.iter().any(|it| line.starts_with(it))))
    };
    if has_range("/etc/subuid") && has_range("/etc/subgid") {
        return Ok(());
    }
    let range = "2000000-2065535";
    Err(format!("{name} has no subordinate ids; run `sudo usermod --add-subuids {range} --add-subgids {range} {name}`"))
}
