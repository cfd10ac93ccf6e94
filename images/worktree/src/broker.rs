//! How a guest's git reaches the host's broker: HTTP on one port, and a stand-in for `ssh` on another.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

pub const HOST: &str = "git.rigs.internal";
/// For the agent, which is linked statically and so cannot look up a name.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub const HTTP_PORT: u16 = 80;
pub const SSH_PORT: u16 = 22;
pub const LARGEST_MESSAGE: usize = 16 << 10;

/// What git asked `ssh` for.
#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub struct SshRequest {
    pub secret: String,
    /// `[USER@]HOST`.
    pub destination: String,
    pub port: Option<u16>,
    pub command: String,
    pub wants_version_2: bool,
}

#[derive(Deserialize, Serialize)]
pub enum SshAnswer {
    /// The connection now carries the command's input and output.
    Connected,
    /// It is none of the worktree's remotes, so it is left to the guest's own `ssh`.
    NotServed,
    Refused(String),
}
