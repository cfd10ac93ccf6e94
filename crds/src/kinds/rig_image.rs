//! The RigImage: a custom image built from an OCI reference.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, validation::formats};

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "rigs.dev", version = "v1alpha1", kind = "RigImage", namespaced)]
#[kube(status = "RigImageStatus", derive = "PartialEq")]
#[kube(doc = "A custom image: an OCI image, plus packages and commands that are run in a VM, never on the host.")]
pub struct RigImageSpec {
    /// An image in a registry, such as `ubuntu:24.04`. A tag is pinned to its digest at the first pull.
    #[schemars(pattern(formats::OCI_REFERENCE.pattern), length(max = 512))]
    pub from: String,
    /// Packages to install with apt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 512), inner(pattern(formats::PACKAGE.pattern)))]
    pub packages: Vec<String>,
    /// Shell commands that run in order, after the packages are installed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 65536)))]
    pub run: Vec<String>,
    /// Whether git, curl and the other baseline tools are installed where an apt base lacks them. Default: true.
    pub baseline: Option<bool>,
}

impl RigImageSpec {
    pub fn baseline(&self) -> bool {
        self.baseline.unwrap_or(true)
    }
}

/// What was built.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RigImageStatus {
    /// The digest that `from` is pinned to.
    pub digest: Option<String>,
    /// `Ready` says whether rigs can boot the image, and if not, why.
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` that this status describes.
    pub observed_generation: Option<i64>,
}
