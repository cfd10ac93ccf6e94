//! The things that can be done to a machine.

use std::time::SystemTime;

use rigs_crds::{Opener, RigSpec};

use crate::{Depth, Id, Job, Owner, Service, SleepCause};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Start(Box<Blueprint>),
    /// Boots a machine that has exited, on the disk that it had.
    Restart,
    SetUp(Vec<Job>),
    RunServices(Vec<Service>),
    /// Does nothing to a machine that is in use, unless the cause is its spec.
    Sleep(Depth, SleepCause),
    Wake,
    /// Interrupts any other step, and rescues the work in a worktree. Afterwards there is no observation.
    Destroy,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Blueprint {
    pub owner: Owner,
    pub opener: Opener,
    pub spec: RigSpec,
    /// A custom image's id.
    pub image: Option<String>,
    pub snapshot: Option<Id>,
    pub deadline: SystemTime,
    pub allow_emulation: bool,
}
