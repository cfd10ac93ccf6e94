//! A machine as a planner sees it: plain data, with ages in place of clocks.

use std::time::{Duration, SystemTime};

use rigs_crds::{Backend, Rig, WorktreeStatus};
use serde::{Deserialize, Serialize};

use crate::{Blueprint, Id, Progress, Service};

/// A machine that ran for this long before it died is not in a crash loop.
const STEADY: Duration = Duration::from_secs(60);

/// The Rig that a machine belongs to.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Owner {
    pub workspace: String,
    pub name: String,
}

impl Owner {
    pub fn of(Rig { metadata, .. }: &Rig) -> Self {
        Self {
            workspace: metadata.namespace.clone().unwrap_or_default(),
            name: metadata.name.clone().unwrap_or_default(),
        }
    }

    /// How a `rigctl` command line names it.
    pub fn as_arguments(&self) -> String {
        let Self { workspace, name } = self;
        if workspace == rigs_crds::DEFAULT_WORKSPACE { name.clone() } else { format!("-n {workspace} {name}") }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    pub id: Id,
    pub owner: Owner,
    pub state: State,
    /// The step that is running.
    pub step: Option<Progress>,
    /// The last step failed, and may work if it is tried again.
    pub setback: Option<Setback>,
    /// Why a running machine takes no action just now.
    pub trouble: Option<String>,
    pub hypervisor: Option<Hypervisor>,
    pub pid: Option<u32>,
    /// `None` until this daemon has set it.
    pub deadline: Option<SystemTime>,
    pub set_up: bool,
    pub services: Vec<Service>,
    pub restarts: u32,
    pub worktree: Option<WorktreeStatus>,
    /// The guest's RAM.
    pub memory: u64,
    /// The host memory that it shares with no other machine.
    pub resident: u64,
    /// How many actions, terminals and viewers hold it or wait for it.
    pub users: u32,
    /// Stands still while the host sleeps.
    pub idle_for: Duration,
}

impl Observation {
    /// A machine of which nothing is known yet.
    pub fn new(id: Id, owner: Owner) -> Self {
        Self {
            id,
            owner,
            state: State::Starting,
            step: None,
            setback: None,
            trouble: None,
            hypervisor: None,
            pid: None,
            deadline: None,
            set_up: false,
            services: Vec::new(),
            restarts: 0,
            worktree: None,
            memory: 0,
            resident: 0,
            users: 0,
            idle_for: Duration::ZERO,
        }
    }

    pub fn starting(id: &Id, blueprint: &Blueprint) -> Self {
        let (memory, deadline) = (blueprint.spec.memory().bytes(), Some(blueprint.deadline));
        Self { memory, deadline, ..Self::new(id.clone(), blueprint.owner.clone()) }
    }

    /// A copy with its ages filled in. The last event is the end of a step, or of the process.
    pub fn aged(&self, since_last_use: Duration, since_last_event: Duration) -> Self {
        let mut seen = self.clone();
        seen.idle_for = if seen.users > 0 { Duration::ZERO } else { since_last_use };
        if let Some(setback) = &mut seen.setback {
            setback.ago = since_last_event;
        }
        if let State::Exited { ago, .. } = &mut seen.state {
            *ago = since_last_event;
        }
        seen
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// Being made, or being taken over from an earlier daemon.
    Starting,
    Running,
    Asleep(Depth, SleepCause),
    /// The process is gone and the disk is kept. A guest that merely does not answer is still `Running`.
    Exited {
        cause: String,
        ago: Duration,
        /// How many times in a row it has died soon after starting, this one included.
        streak: u32,
    },
    /// It had to give up its memory and could not be hibernated.
    Evicted,
    /// Trying again would not help.
    Failed(String),
    Destroying,
}

/// The `streak` of [`State::Exited`] after one more death.
pub fn next_streak(streak: u32, ran_for: Duration) -> u32 {
    if ran_for < STEADY { streak + 1 } else { 1 }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Depth {
    Parked,
    Hibernated,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum SleepCause {
    Spec,
    Idle,
    Memory,
    /// The hypervisor stopped it so that no write is lost.
    HostDiskFull,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Setback {
    pub message: String,
    pub ago: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hypervisor {
    pub backend: Backend,
    pub confinement: String,
}
