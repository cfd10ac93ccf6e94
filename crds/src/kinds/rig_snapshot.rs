//! The RigSnapshot: a rig's memory and disk at one moment.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Condition, Surface,
    validation::{Rules, formats},
};

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "rigs.dev", version = "v1alpha1", kind = "RigSnapshot", namespaced)]
#[kube(status = "RigSnapshotStatus", derive = "PartialEq")]
#[kube(doc = "The memory and disk of a running rig, from which any number of rigs can be opened.")]
pub struct RigSnapshotSpec {
    /// The Rig to save.
    #[schemars(pattern(formats::NAME.pattern), length(max = 253))]
    pub rig: String,
}

/// What was saved.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RigSnapshotStatus {
    /// Unique to this snapshot.
    pub id: Option<String>,
    /// The RigHost that holds it.
    pub host: Option<String>,
    /// The surface of the rig that was saved.
    pub surface: Option<Surface>,
    /// The conversation of the rig that was saved. No other conversation's agent can open it.
    pub conversation: Option<String>,
    /// When it was taken.
    pub taken_at: Option<Time>,
    /// The disk space that it takes.
    pub size_bytes: Option<u64>,
    /// `Ready` says whether rigs can be opened from it, and if not, why.
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` that this status describes.
    pub observed_generation: Option<i64>,
}

pub(crate) const RULES: Rules = Rules { fixed: &["rig"], checks: &[] };
