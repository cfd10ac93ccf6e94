//! All that is specific to the host's operating system (Linux) or processor (x86-64). The other host crates are
//! portable, so a new kind of host starts here.

pub mod accelerator;
pub mod arch;
pub mod confine;
pub mod files;
pub mod host;
pub mod programs;
pub mod socket;
