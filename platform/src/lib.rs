//! All that is specific to the host's operating system or processor. The other host crates are portable.
//!
//! `linux` and `macos` have the same items, and the public modules are written over whichever is there.

pub mod accelerator;
mod arch;
pub mod crypto;
pub mod files;
pub mod host;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
pub mod programs;
pub mod socket;

pub use self::arch::{Arch, GUEST_AGENT};
#[cfg(target_os = "linux")]
use self::linux as os;
#[cfg(target_os = "macos")]
use self::macos as os;
pub use self::os::confine;
