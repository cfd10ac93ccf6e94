//! The PortForward: a guest's port, reachable on the host.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, validation::formats};

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "rigs.dev", version = "v1alpha1", kind = "PortForward", namespaced)]
#[kube(status = "PortForwardStatus", derive = "PartialEq")]
#[kube(doc = "Makes a TCP port of a rig reachable on the host.")]
#[serde(rename_all = "camelCase")]
pub struct PortForwardSpec {
    /// The Rig that listens.
    #[schemars(pattern(formats::NAME.pattern), length(max = 253))]
    pub rig: String,
    /// The port in the guest.
    #[schemars(range(min = 1))]
    pub port: u16,
    /// `lan` adds a port, chosen by the system, that other computers can reach. Default: `loopback`.
    pub share: Option<Share>,
    /// The port to ask for on the host's loopback. Default: the guest's own number if it is free.
    #[schemars(range(min = 1))]
    pub host_port: Option<u16>,
}

impl PortForwardSpec {
    pub fn share(&self) -> Share {
        self.share.unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Share {
    #[default]
    Loopback,
    Lan,
}

/// Where the port can be reached.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PortForwardStatus {
    /// The port on the host's loopback.
    pub host_port: Option<u16>,
    /// The port on the LAN.
    pub lan_port: Option<u16>,
    /// `Ready` says whether connections are forwarded, and if not, why.
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` that this status describes.
    pub observed_generation: Option<i64>,
}
