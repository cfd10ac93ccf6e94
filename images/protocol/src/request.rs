//! The first message of each stream.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::exec::Exec;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// The stream goes on with [`crate::exec::Input`] and [`crate::exec::Output`]. All others get one [`Reply`].
    Exec(Exec),
    /// Sets the clock, and makes a clone unlike its template.
    Identify {
        identity: Identity,
        entropy: [u8; 32],
        now: SystemTime,
    },
    SetHostName(String),
    SetClock(SystemTime),
    /// Grows the file system to fill a disk of this many bytes.
    GrowDisk(u64),
    /// Writes all dirty pages to disk.
    Sync,
    /// Runs the commands once for each `key`. Asking again waits for the same run, so a new session can pick it up.
    Setup {
        key: String,
        jobs: Vec<Job>,
    },
    /// Makes the running services equal to this list.
    Services(Vec<Service>),
    /// Answered with how a detached command ended, or `None` while it runs. With `kill`, its tree is ended first.
    Background {
        pid: u32,
        kill: bool,
    },
    /// Answered with an [`Activity`].
    Activity,
    /// Hands over the host's certificate authorities, in PEM, and files that are written where none exist yet.
    Furnish {
        authorities: String,
        files: BTreeMap<String, String>,
    },
    /// Answered with the listening TCP ports, in order, as soon as they differ from these.
    Ports(Option<Vec<u16>>),
    /// Connects to a port. The stream goes on with [`crate::DIALLED`] and then the connection's bytes, or it ends.
    Dial(u16),
    /// Makes a folder of about this name, in which commands start from now on. Answered with its path.
    MakeWorktree(String),
    /// Makes the guest find out which of its connections the gate no longer has.
    EndStaleConnections,
    /// Writes these files, and from now on runs the browser or the desktop that they describe, after a restart too.
    Install(BTreeMap<String, String>),
    /// The stream goes on with [`crate::browser`]'s messages, until it or another one like it takes its place.
    AttachBrowser,
    /// Passed on to the screen helper, which has the rest of the stream.
    Desktop(crate::desktop::Ask),
}

/// The answer to a request; the error is a sentence for the user.
pub type Reply<T> = Result<T, String>;

/// What sets one machine apart from the other clones of its template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub host_name: String,
    pub machine_id: String,
    pub secret: String,
}

/// A shell command whose output goes to the rig's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub command: String,
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    pub job: Job,
}

/// What the processes that execs started are doing.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Activity {
    pub any_alive: bool,
    /// Their CPU time since the guest booted.
    pub cpu_time: Duration,
}
