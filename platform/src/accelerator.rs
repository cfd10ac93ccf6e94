//! The host's hardware accelerator, as far as can be told without booting a guest.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

pub const DEVICE: &str = "/dev/kvm";

/// The error says what is in the way and how to mend it. Success proves nothing: only a boot does.
pub fn check_access() -> Result<(), String> {
    match File::options().read(true).write(true).open(DEVICE).and_then(|device| device.metadata()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(format!(
            "there is no {DEVICE}; turn on virtualization in the firmware, or nested virtualization in a VM"
        )),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            Err(format!("you may not use {DEVICE}; run `sudo usermod -aG kvm $USER` and log in again"))
        }
        Err(error) => Err(format!("{DEVICE}: {error}")),
        Ok(device) if rustix::process::geteuid().is_root() && device.mode() & 0o060 != 0o060 => {
            Err(format!("only root may use {DEVICE}, and QEMU never runs as root; run `chmod g+rw {DEVICE}`"))
        }
        Ok(_) => Ok(()),
    }
}

pub(crate) fn group() -> Option<u32> {
    fs::metadata(DEVICE).ok().map(|device| device.gid())
}
