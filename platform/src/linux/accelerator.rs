//! KVM, as far as can be told without booting a guest.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

pub const NAME: &str = "/dev/kvm";

pub fn check_access() -> Result<(), String> {
    match File::options().read(true).write(true).open(NAME).and_then(|device| device.metadata()) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(format!("there is no {NAME}; turn on virtualization in the firmware, or nested virtualization in a VM"))
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            Err(format!("you may not use {NAME}; run `sudo usermod -aG kvm $USER` and log in again"))
        }
        Err(error) => Err(format!("{NAME}: {error}")),
        Ok(device) if rustix::process::geteuid().is_root() && device.mode() & 0o060 != 0o060 => {
            Err(format!("only root may use {NAME}, and QEMU never runs as root; run `chmod g+rw {NAME}`"))
        }
        Ok(_) => Ok(()),
    }
}

pub(super) fn group() -> Option<u32> {
    fs::metadata(NAME).ok().map(|device| device.gid())
}
