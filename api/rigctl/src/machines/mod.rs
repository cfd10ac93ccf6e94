//! The commands that open, use and close rigs, and those about the host that runs them.

mod copy;
mod doctor;
mod exec;
mod fork;
pub mod image;
mod lifecycle;
mod open;
mod remote;
mod tty;
pub mod worktree;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use rigs_crds::{DesiredState, Span};

pub use self::tty::termination;
use crate::session::Global;
use crate::terminal;

/// What `exec`, `run` and `shell` exit with when the fault is rigctl's, since the other statuses are the command's.
pub const OWN_FAILURE: u8 = 125;

#[derive(Subcommand)]
pub enum Command {
    /// Open a rig, and print its name once it is ready
    Open(Box<open::Open>),
    /// Open a terminal, run a command in it, and close it
    Run(Box<exec::Run>),
    /// Run a command in a rig
    Exec(exec::Exec),
    /// Start a login shell in a rig
    Shell(exec::Shell),
    /// Copy a file or a folder into, out of or between rigs
    Cp(copy::Copy),
    /// Send a rig what has changed in its worktree; nothing that the rig has changed is overwritten
    Sync { rig: String },
    /// Bring a rig's commits and uncommitted work to refs/rigs/ID/ in its worktree's repository
    Fetch {
        /// A name or a status.id; the rig may have closed up to 7 days ago
        rig: String,
    },
    /// Print a rig's console, and the output of its set-up and services
    Logs {
        /// A name or a status.id; the rig may be long gone
        rig: String,
    },
    /// Destroy rigs' machines and disks; their records stay for a while
    Close {
        #[arg(value_name = "RIG", required = true)]
        rigs: Vec<String>,
    },
    /// Stop a rig's CPUs, and keep its memory
    Park { rig: String },
    /// Write a rig's memory to disk, and end its process
    Hibernate { rig: String },
    /// Let a parked or hibernated rig run again
    Wake { rig: String },
    /// Add to a rig's TTL
    Extend {
        rig: String,
        /// Such as 30m or 2h
        duration: Span,
    },
    /// Open a copy of a running rig, with its files and its processes
    Fork(fork::Copy),
    /// Save a rig's memory and disk, to open others from
    Snapshot(fork::Copy),
    /// Build, list, export, import and prune images
    #[command(subcommand)]
    Image(image::Image),
    /// Say what this host can run, and how to install what it lacks
    Doctor(doctor::Doctor),
}

impl Command {
    pub async fn run(self, global: &Global) -> Result<ExitCode> {
        match self {
            Self::Run(command) => return Ok(status_of(command.run(global).await)),
            Self::Exec(command) => return Ok(status_of(command.run(global).await)),
            Self::Shell(command) => return Ok(status_of(command.run(global).await)),
            Self::Doctor(command) => return command.run().await,
            Self::Open(command) => command.run(global).await,
            Self::Cp(command) => command.run(global).await,
            Self::Sync { rig } => worktree::sync(&global.connect().await?, &rig).await,
            Self::Fetch { rig } => worktree::fetch(&global.connect().await?, &rig).await,
            Self::Logs { rig } => lifecycle::logs(&global.connect().await?, &rig).await,
            Self::Close { rigs } => lifecycle::close_all(&global.connect().await?, &rigs).await,
            Self::Park { rig } => lifecycle::change(&global.connect().await?, &rig, DesiredState::Parked).await,
            Self::Hibernate { rig } => {
                lifecycle::change(&global.connect().await?, &rig, DesiredState::Hibernated).await
            }
            Self::Wake { rig } => lifecycle::change(&global.connect().await?, &rig, DesiredState::Running).await,
            Self::Extend { rig, duration } => lifecycle::extend(&global.connect().await?, &rig, duration).await,
            Self::Fork(command) => command.fork(&global.connect().await?).await,
            Self::Snapshot(command) => command.snapshot(&global.connect().await?).await,
            Self::Image(command) => command.run(global).await,
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

fn status_of(outcome: Result<u8>) -> ExitCode {
    ExitCode::from(outcome.unwrap_or_else(|error| {
        let _ = terminal::report(&error);
        OWN_FAILURE
    }))
}

/// Enough to keep names and tokens apart.
pub fn random_hex(length: usize) -> String {
    std::iter::repeat_with(|| fastrand::digit(16)).take(length).collect()
}
