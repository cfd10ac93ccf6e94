//! The keeper: a small process that is one hypervisor's parent and outlives the daemon.
//!
//! It works in the machine's folder. It holds the lock that says the machine is alive, caps its log, records how it
//! ended and stops it at its deadline. The daemon never signals a pid: it asks the keeper, so a reused pid is safe.

mod handle;
mod log;
mod process;

use std::path::PathBuf;

pub use handle::{Keeper, Stop, ending, set_deadline};
pub use log::{last_lines, move_log, read_log};
pub use process::run;
use rigs_platform::confine::Confinement;
use serde::{Deserialize, Serialize};

/// `rigctl` becomes a keeper when it is started under this name.
pub const PROGRAM_NAME: &str = "rigs-keeper";

/// The hypervisor's standard output and error are one socket, which leads to the log.
pub const LOG_FD: i32 = 1;
/// The hypervisor's descriptor for the keeper's own line to the guest agent.
pub const AGENT_LINE_FD: i32 = 3;
/// The descriptors that are passed to [`Keeper::launch`] reach the hypervisor in order, from this number on.
pub const FIRST_PASSED_FD: i32 = 4;

const LOCK: &str = "lock";
const SOCKET: &str = "keeper.sock";
/// The deadline is this file's modification time: it changes atomically, and on a full disk too.
const DEADLINE: &str = "deadline";
const ENDING: &str = "ending";
const UNRECORDED: &str = "its keeper was killed, or the host restarted";

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// Without one, the program has the daemon's environment, and a process group that is ended with it.
    pub confinement: Option<Confinement>,
    pub accelerated: bool,
    /// Files that a confined program may open by path.
    pub readable: Vec<PathBuf>,
    /// A command for what the program's end does not stop.
    pub at_the_deadline: Vec<String>,
}

impl Launch {
    pub fn plain(program: PathBuf, arguments: Vec<String>) -> Self {
        Self {
            program,
            arguments,
            confinement: None,
            accelerated: false,
            readable: Vec::new(),
            at_the_deadline: Vec::new(),
        }
    }
}
