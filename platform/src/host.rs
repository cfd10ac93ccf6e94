//! Facts about this host and its processes.

use std::io;
use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use crate::os::{boot_id, cpu_description, is_dying, memory_bytes, own_program, private_bytes};

pub fn cpus() -> u32 {
    std::thread::available_parallelism().map_or(1, |count| count.get() as u32)
}

pub fn free_disk_bytes(path: &Path) -> io::Result<u64> {
    let file_system = rustix::fs::statvfs(path)?;
    Ok(file_system.f_bavail * file_system.f_frsize)
}

/// Each VM takes a few descriptors, and the usual soft limit is 1,024, or on a Mac 256.
pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // A Mac reports no maximum, and may refuse more than the second.
    let _ = [65_536, 10_240].into_iter().any(|wanted| {
        setrlimit(Resource::Nofile, Rlimit { current: Some(maximum.unwrap_or(wanted).min(wanted)), maximum }).is_ok()
    });
}

/// A Mac cannot mark a socket close-on-exec as it makes it, so a process may inherit one from another thread.
///
/// # Safety
/// Nothing in this process may own a descriptor yet, beside the three standard ones.
pub unsafe fn close_inherited_descriptors() -> io::Result<()> {
    let open: Vec<_> = std::fs::read_dir(crate::os::DESCRIPTORS)?.flatten().map(|it| it.file_name()).collect();
    for descriptor in open.iter().filter_map(|name| name.to_str()?.parse().ok()).filter(|number| *number > 2) {
        // SAFETY: as the caller promises. That of the listing is closed already, which is harmless.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

pub(crate) fn forbid_core_dumps() -> io::Result<()> {
    Ok(setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?)
}

/// Whether this user can run mmdebstrap without root: that takes a range of subordinate ids.
pub fn check_subordinate_ids() -> Result<(), String> {
    let uid = rustix::process::geteuid();
    let name = std::process::Command::new("id").arg("-un").output().map_err(|error| format!("id: {error}"))?.stdout;
    let name = String::from_utf8_lossy(name.trim_ascii());
    let owners = [format!("{name}:"), format!("{}:", uid.as_raw())];
    let has_range = |path| {
        std::fs::read_to_string(path)
            .is_ok_and(|file| file.lines().any(|line| owners.iter().any(|it| line.starts_with(it))))
    };
    if has_range("/etc/subuid") && has_range("/etc/subgid") {
        return Ok(());
    }
    let range = "2000000-2065535";
    Err(format!("{name} has no subordinate ids; run `sudo usermod --add-subuids {range} --add-subgids {range} {name}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_describes_itself_and_a_process() {
        assert!(memory_bytes() > private_bytes(std::process::id()).unwrap());
        assert!(!is_dying(std::process::id()));
        assert!(!boot_id().is_empty() && !cpu_description().is_empty() && own_program().unwrap().exists());
    }
}
