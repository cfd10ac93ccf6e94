//! macOS.

pub mod accelerator;
pub mod confine;

pub use std::env::current_exe as own_program;
use std::ffi::CStr;
use std::fs::{File, Permissions};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::programs::Family;

pub const DESCRIPTORS: &str = "/dev/fd";

pub fn family() -> Family {
    Family::Homebrew
}

/// A number or a text, padded with zeroes. All zeroes if there is none.
fn sysctl<const N: usize>(name: &CStr) -> [u8; N] {
    let (mut value, mut length) = ([0; N], N);
    // SAFETY: the kernel writes at most `length` bytes.
    unsafe { libc::sysctlbyname(name.as_ptr(), value.as_mut_ptr().cast(), &mut length, std::ptr::null_mut(), 0) };
    value
}

fn sysctl_text(name: &CStr) -> String {
    String::from_utf8_lossy(&sysctl::<256>(name)).trim_end_matches('\0').to_owned()
}

pub fn memory_bytes() -> u64 {
    u64::from_ne_bytes(sysctl(c"hw.memsize"))
}

/// Saved memory is only good on the same processor, and what a guest sees of that depends on the system's version.
pub fn cpu_description() -> String {
    [c"machdep.cpu.brand_string", c"kern.osversion"].map(sysctl_text).join(" ")
}

/// Changes when the host restarts.
pub fn boot_id() -> String {
    sysctl_text(c"kern.bootsessionuuid")
}

/// The process's footprint, which leaves out the pages of a file that it has not written.
pub fn private_bytes(pid: u32) -> Option<u64> {
    let mut usage = MaybeUninit::<libc::rusage_info_v0>::uninit();
    // SAFETY: on success the kernel has filled the structure of this flavour.
    unsafe {
        (libc::proc_pid_rusage(pid as i32, libc::RUSAGE_INFO_V0, usage.as_mut_ptr().cast()) == 0)
            .then(|| usage.assume_init().ri_phys_footprint)
    }
}

/// A killed process keeps its sockets open for a while.
pub fn is_dying(pid: u32) -> bool {
    const PROC_FLAG_INEXIT: u32 = 4;
    const ZOMBIES_TOO: u64 = 1;
    let (mut info, size) = (MaybeUninit::<libc::proc_bsdinfo>::uninit(), size_of::<libc::proc_bsdinfo>() as i32);
    // SAFETY: the kernel writes at most `size` bytes, and returns how many.
    unsafe {
        libc::proc_pidinfo(pid as i32, libc::PROC_PIDTBSDINFO, ZOMBIES_TOO, info.as_mut_ptr().cast(), size) == size
            && info.assume_init().pbi_flags & PROC_FLAG_INEXIT != 0
    }
}

/// A file with no name. Shared memory has no holes here, and cannot be read as a file, so this one is on disk.
pub fn memory_file(_label: &str) -> io::Result<File> {
    tempfile::tempfile()
}

/// A link in a private folder. `TMPDIR` is itself half as long as an address.
pub fn short_name(folder: &Path) -> io::Result<(TempDir, PathBuf)> {
    let private =
        tempfile::Builder::new().prefix("rigs-").permissions(Permissions::from_mode(0o700)).tempdir_in("/tmp")?;
    let alias = private.path().join("folder");
    symlink(std::path::absolute(folder)?, &alias)?;
    Ok((private, alias))
}

pub fn peer(stream: &UnixStream) -> Option<u32> {
    let (mut pid, mut length) = (0u32, size_of::<u32>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `length` bytes.
    let result = unsafe {
        libc::getsockopt(stream.as_raw_fd(), libc::SOL_LOCAL, libc::LOCAL_PEERPID, (&raw mut pid).cast(), &mut length)
    };
    (result == 0).then_some(pid)
}
