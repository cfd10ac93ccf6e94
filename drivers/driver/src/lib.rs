//! What controllers may ask of a driver, and what they see of its machines.
//!
//! A driver decides nothing. Controllers read an [`Observation`], plan, and submit one [`Step`] at a time.

pub mod egress;
mod image;
mod network;
mod observation;
mod roster;
mod step;
mod stock;
pub mod stored;

use std::fmt;
use std::time::SystemTime;

use futures::future::BoxFuture;
pub use image::ImageOrder;
pub use network::{Forge, Network};
pub use observation::{Depth, Hypervisor, Observation, Owner, Setback, SleepCause, State, next_streak};
pub use rigs_images::Progress;
pub use rigs_protocol::{Job, Service};
pub use roster::Roster;
pub use step::{Blueprint, Step};
pub use stock::{Capability, Findings, Overhead, SavedSnapshot, Stock};
use tokio::sync::mpsc;

/// Names a machine or a snapshot. It comes from the record's uid, so a new record never finds an old one's machine.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Id(String);

impl Id {
    const LENGTH: usize = 12;

    pub fn from_uid(uid: &str) -> Self {
        Self(rigs_images::key(&[uid.as_bytes()])[..Self::LENGTH].to_owned())
    }

    /// An id is safe to use as a file name.
    pub fn parse(text: &str) -> Option<Self> {
        (text.len() == Self::LENGTH && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Why a machine cannot be held for an action.
#[derive(Debug)]
pub enum LeaseError {
    Gone,
    /// Its spec keeps it asleep.
    HeldAsleep,
    Unavailable(String),
}

pub trait Driver: Send + Sync + 'static {
    fn stock(&self) -> &dyn Stock;

    fn observe(&self, machine: &Id) -> Option<Observation>;

    fn machines(&self) -> Vec<Observation>;

    /// `None` also for a machine whose network the driver does not control.
    fn network(&self, _machine: &Id) -> Option<Network> {
        None
    }

    /// Of a machine that is gone: why its work could not be rescued, and what was kept in its place.
    fn failed_rescue(&self, _machine: &Id) -> Option<String> {
        None
    }

    /// Starts a step and returns at once; the observation shows it from now until it ends. While another step runs,
    /// only [`Step::Destroy`] is taken. Every step can be repeated.
    fn submit(&self, machine: &Id, step: Step);

    /// Resolves when the machine has no step running.
    fn settled(&self, machine: &Id) -> BoxFuture<'static, ()>;

    /// Sends it the machines whose observation has changed in a way that a plan could depend on.
    fn listen(&self, listener: mpsc::UnboundedSender<(Id, Owner)>);

    fn changes(&self) -> mpsc::UnboundedReceiver<(Id, Owner)> {
        let (listener, changes) = mpsc::unbounded_channel();
        self.listen(listener);
        changes
    }

    /// Looks at the disk: takes up machines that it did not know, and removes what an interrupted step left.
    fn survey(&self) -> BoxFuture<'_, ()>;

    /// Saves the machine's memory and disk, unless that snapshot exists already.
    fn snapshot(&self, machine: &Id, snapshot: &Id) -> BoxFuture<'static, Result<(), String>>;

    /// The machine stops at this time, with or without a daemon. It takes effect even while a step runs.
    fn set_deadline(&self, machine: &Id, deadline: SystemTime);
}
