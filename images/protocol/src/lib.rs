//! The wire protocol between the host and the guest agent.
//!
//! A [`handshake`] starts a session, a [`mux`] carries its streams, and each stream opens with one [`Request`] in a
//! [`frame`]. The host reads everything from a guest as hostile: every length is bounded and every parse can fail.

pub mod browser;
pub mod clip;
pub mod desktop;
pub mod exec;
pub mod files;
pub mod frame;
pub mod handshake;
pub mod mux;
pub mod picture;
mod request;

pub use request::{Activity, Identity, Job, Reply, Request, Service};

/// Raised whenever a message changes shape. A host only talks to an agent of its own version.
pub const VERSION: u32 = 1;

/// Where the agent leaves a copy of itself, to be run as the guest's end of a file copy.
pub const AGENT_PATH: &str = "/run/rigs/agent";

/// The machine's own secret, by which the broker knows it.
pub const SECRET_PATH: &str = "/run/rigs/secret";

/// Given this argument, the agent only prints it and powers off: proof that a guest runs on this accelerator.
pub const PROBE: &str = "rigs-probe";

/// Given this argument, the agent boots the image untouched, with all that the disk's rig had written below this folder.
pub const RESCUE: &str = "/rescued";

/// The first byte of the answer to [`Request::Dial`].
pub const DIALLED: u8 = 1;

/// The most listening ports that are reported.
pub const MAX_PORTS: usize = 256;

/// The virtio-serial ports, by number. Port 0 is reserved for a console.
#[derive(Clone, Copy, Debug)]
pub enum Port {
    /// Carries the session.
    Session = 1,
    /// Tells the agent that a new session is starting.
    Bell = 2,
    /// Log output goes out to the keeper. Any byte that comes in means "sync and power off".
    Keeper = 3,
}

/// The serial numbers by which the agent tells the two disks apart.
pub mod disk {
    pub const BASE: &str = "base";
    pub const WRITABLE: &str = "writable";
}

/// The files in which a custom image keeps its `USER`, its `WORKDIR` and its `ENV`.
pub mod image_file {
    pub const USER: &str = "/etc/rigs/user";
    pub const FOLDER: &str = "/etc/rigs/workdir";
    /// `NAME=value`, with a NUL between two.
    pub const ENV: &str = "/etc/rigs/env";
}
