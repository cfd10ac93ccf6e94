//! Running one command: what is asked, and the messages that flow while it runs.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

/// The most data in one message.
pub const CHUNK: usize = 128 * 1024;

/// The most stdin that may be sent and not yet [`Output::Consumed`]. Because of it the agent can always read on, so a
/// resize or a hang-up is never stuck behind input that the command does not want.
pub const STDIN_WINDOW: usize = 1024 * 1024;

/// The sender's side of the [`STDIN_WINDOW`].
pub struct Window(Semaphore);

impl Default for Window {
    fn default() -> Self {
        Self(Semaphore::new(STDIN_WINDOW))
    }
}

impl Window {
    /// Waits until so many bytes may be sent.
    pub async fn take(&self, length: usize) {
        self.0.acquire_many(length as u32).await.into_iter().for_each(|room| room.forget());
    }

    /// Waits as [`Self::take`] would, and takes nothing. Cancel safe.
    pub async fn room_for(&self, length: usize) {
        drop(self.0.acquire_many(length as u32).await);
    }

    /// For an [`Output::Consumed`], which may lie.
    pub fn give_back(&self, count: u32) {
        self.0.add_permits((count as usize).min(STDIN_WINDOW - self.0.available_permits()));
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exec {
    /// Empty means the user's login shell.
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Default: the worktree, or else the image's `WORKDIR` or the user's home.
    pub cwd: Option<String>,
    /// `NAME` or `UID`, with an optional `:GROUP`. Default: the image's ordinary user.
    pub user: Option<String>,
    pub timeout: Option<Duration>,
    pub stdio: Stdio,
}

impl Exec {
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Stdio {
    /// Output is streamed, and stdin is empty.
    #[default]
    Output,
    Interactive,
    Terminal(WindowSize),
    /// Output goes to a file in the guest, and the command outlives the stream.
    Detached,
}

pub const OUTPUT_FOLDER: &str = "/var/log/rigs";

pub fn output_path(pid: u32) -> String {
    format!("{OUTPUT_FOLDER}/{pid}.log")
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WindowSize {
    pub columns: u16,
    pub rows: u16,
}

/// To the command. Closing the stream before [`Output::Ended`] ends its whole process tree.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Input<'a> {
    Stdin(#[serde(with = "serde_bytes")] &'a [u8]),
    EndOfStdin,
    Resize(WindowSize),
}

/// From the command.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Output<'a> {
    Stdout(#[serde(with = "serde_bytes")] &'a [u8]),
    Stderr(#[serde(with = "serde_bytes")] &'a [u8]),
    /// This many bytes of stdin have left the window.
    Consumed(u32),
    /// Always the last message.
    Ended(Ending),
    /// From the daemon, never from a guest: something that happened to the rig since the last action.
    Notice(&'a str),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Exited(u8),
    Signalled(u8),
    TimedOut,
    /// It runs on, and writes to its [`output_path`].
    Detached {
        pid: u32,
    },
    NotFound(String),
    NotExecutable(String),
    /// The command could not be started or followed, through no fault of its own.
    Failed(String),
}

impl Ending {
    /// The status that a shell user expects.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Exited(code) => *code,
            Self::Signalled(signal) => signal | 128,
            Self::Detached { .. } => 0,
            Self::TimedOut => 124,
            Self::Failed(_) => 125,
            Self::NotExecutable(_) => 126,
            Self::NotFound(_) => 127,
        }
    }

    /// What the exit code alone does not say.
    pub fn complaint(&self) -> Option<&str> {
        match self {
            Self::NotFound(message) | Self::NotExecutable(message) | Self::Failed(message) => Some(message),
            Self::TimedOut => Some("timed out"),
            Self::Exited(_) | Self::Signalled(_) | Self::Detached { .. } => None,
        }
    }
}
