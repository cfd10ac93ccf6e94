//! The DevDomain: a local name, with HTTPS, for a server in a rig.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, validation::formats};

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "rigs.dev", version = "v1alpha1", kind = "DevDomain", namespaced)]
#[kube(status = "DevDomainStatus", derive = "PartialEq")]
#[kube(doc = "Serves a port of a rig under a local name, over HTTP and HTTPS.")]
pub struct DevDomainSpec {
    /// A lower-case name that ends in `.test` or `.localhost`.
    #[schemars(pattern(formats::DEV_DOMAIN.pattern), length(max = 253))]
    pub domain: String,
    /// The Rig that listens.
    #[schemars(pattern(formats::NAME.pattern), length(max = 253))]
    pub rig: String,
    /// The port in the guest.
    #[schemars(range(min = 1))]
    pub port: u16,
}

/// Where the domain is served.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DevDomainStatus {
    /// The address over plain HTTP, from the host.
    pub http_url: Option<String>,
    /// The address over HTTPS, from the host.
    pub https_url: Option<String>,
    /// `Ready` says whether the domain is served, and if not, why.
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` that this status describes.
    pub observed_generation: Option<i64>,
}
