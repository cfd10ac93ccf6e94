//! What a host has apart from its machines: its accelerator, spares, templates, snapshots and images.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures::future::BoxFuture;
use rigs_crds::{Backend, Surface};
use rigs_images::Report;
use tokio::sync::watch;

use crate::{Id, ImageOrder};

/// Resident memory that belongs to no rig.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Overhead {
    /// Spares, and templates that only spares use.
    pub droppable: u64,
    /// Templates that rigs use, each counted once.
    pub shared: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SavedSnapshot {
    pub surface: Surface,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Capability {
    /// Finding out takes a download and a boot, so it waits for the first rig.
    Untested,
    Accelerated(Backend),
    /// With why no accelerator works.
    EmulationOnly(String),
    Unable(String),
}

/// What a driver has found out about its host.
#[derive(Clone, Debug, PartialEq)]
pub struct Findings {
    pub capability: Capability,
    pub confinement: Option<String>,
}

pub trait Stock: Send + Sync {
    fn findings(&self) -> watch::Receiver<Option<Findings>>;

    fn overhead(&self) -> Overhead;

    /// With none, all of [`Overhead::droppable`] is given back.
    fn keep_spares(&self, for_each_template: u32);

    /// Applies the disk budget to cached images and templates, and drops logs that are older than `history`.
    fn trim(&self, cache_budget: u64, history: Duration) -> BoxFuture<'_, ()>;

    fn saved_snapshot(&self, snapshot: &Id) -> Option<SavedSnapshot>;

    fn snapshots(&self) -> Vec<Id>;

    fn delete_snapshot(&self, snapshot: &Id) -> BoxFuture<'static, Result<(), String>>;

    /// Pulls and builds a custom image, unless it exists already. Dropping the future ends the work.
    fn build_image(&self, order: ImageOrder, report: Report) -> BoxFuture<'static, Result<(), String>>;

    /// The size of each custom image, by its id.
    fn images(&self) -> BTreeMap<String, u64>;

    /// Also removes what interrupted builds have left. An image that is being read just now stays.
    fn delete_images(&self, ids: HashSet<String>) -> BoxFuture<'_, ()>;
}
