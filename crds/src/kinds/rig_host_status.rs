//! What a host has found out about itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Backend, Condition, Surface};

/// What the host can run.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RigHostStatus {
    /// What runs new virtual machines here. Absent until it is known, and where nothing can.
    pub backend: Option<Backend>,
    /// Whether that backend emulates the CPU in software.
    pub emulated: bool,
    /// How hypervisors are confined.
    pub confinement: Option<String>,
    /// The surfaces that the host can open.
    pub surfaces: Vec<Surface>,
    /// In a fleet, where the other hosts reach it.
    pub peer: Option<Peer>,
    /// In a fleet, the memory budget less what templates take.
    pub capacity_bytes: Option<u64>,
    /// In a fleet, roughly how much of that no rig holds.
    pub free_bytes: Option<u64>,
    /// In a fleet, the ids of the custom images that it has built.
    pub images: Vec<String>,
    /// `Ready` says whether the host can open rigs, and if not, why.
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` that this status describes.
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Peer {
    /// An IP address and a port.
    pub address: String,
    /// The SHA-256 of the certificate that it shows, as a server and as a client.
    pub fingerprint: String,
}
