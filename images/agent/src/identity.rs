//! Making a clone unlike its template: randomness, names and the clock.

use std::fs::{self, File};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use rigs_protocol::Identity;
use rustix::ioctl::{NoArg, Opcode, Setter, ioctl, opcode};
use rustix::time::{ClockId, Timespec};

const MACHINE_ID: &str = "/run/rigs/machine-id";
const HOST_NAME: &str = "/run/rigs/hostname";

/// Keeps the identity files in memory, so that a restored clone need not touch its disk before it is ready.
pub fn mount_files() -> Result<()> {
    fs::create_dir_all("/etc")?;
    for (source, target) in [(MACHINE_ID, "/etc/machine-id"), (HOST_NAME, "/etc/hostname")] {
        fs::write(source, "")?;
        let _ = fs::remove_file(target);
        // After a restart the disk may be full or the file changed; the machine must boot all the same.
        if let Err(error) = File::create(target).and_then(|_| Ok(rustix::mount::mount_bind(source, target)?)) {
            eprintln!("{target}: {error}");
        }
    }
    Ok(())
}

pub fn assume(identity: &Identity, entropy: [u8; 32], now: SystemTime) -> Result<()> {
    set_clock(now)?;
    reseed(entropy).context("reseeding the random number generator")?;
    fs::write(MACHINE_ID, format!("{}\n", identity.machine_id))?;
    fs::write(rigs_protocol::SECRET_PATH, &identity.secret)?;
    set_host_name(&identity.host_name)
}

pub fn set_host_name(name: &str) -> Result<()> {
    rustix::system::sethostname(name.as_bytes())?;
    Ok(fs::write(HOST_NAME, format!("{name}\n"))?)
}

pub fn set_clock(now: SystemTime) -> Result<()> {
    Ok(rustix::time::clock_settime(ClockId::Realtime, Timespec::try_from(now.duration_since(UNIX_EPOCH)?)?)?)
}

/// Mixing entropy in is not enough: the generator would keep the template's key for up to a minute.
fn reseed(entropy: [u8; 32]) -> Result<()> {
    #[repr(C)]
    struct PoolInfo {
        bits: i32,
        length: i32,
        bytes: [u8; 32],
    }
    const RNDADDENTROPY: Opcode = opcode::write::<[i32; 2]>(b'R', 3);
    const RNDRESEEDCRNG: Opcode = opcode::none(b'R', 7);

    let random = File::open("/dev/urandom")?;
    // SAFETY: the first ioctl reads a `rand_pool_info` and `length` bytes after it; the second takes no argument.
    unsafe {
        ioctl(&random, Setter::<RNDADDENTROPY, _>::new(PoolInfo { bits: 256, length: 32, bytes: entropy }))?;
        ioctl(&random, NoArg::<RNDRESEEDCRNG>::new())?;
    }
    Ok(())
}
