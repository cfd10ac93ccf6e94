//! The host's hardware accelerator, as far as can be told without booting a guest.

pub use crate::os::accelerator::NAME;
use crate::{Arch, GUEST_AGENT, os};

/// The error says what is in the way and how to mend it. Success proves nothing: only a boot does.
pub fn check_access() -> Result<(), String> {
    match (Arch::of_guests(), Arch::HOST) {
        (guest, host) if guest != host => {
            Err(format!("{GUEST_AGENT} asks for {guest} guests, and this host is {host}"))
        }
        _ => os::accelerator::check_access(),
    }
}
