//! The RigPolicy: what a workspace's principals may do.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rig_image::not_a_file;
use crate::{
    ReadyStatus, Size, Span,
    validation::{Rules, formats},
};

pub const DEFAULT_APPROVAL_TIMEOUT: Span = Span(std::time::Duration::from_secs(3600));

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "rigs.dev", version = "v1alpha1", kind = "RigPolicy", namespaced)]
#[kube(status = "ReadyStatus", derive = "PartialEq")]
#[kube(doc = "Guardrails, default images and limits for a workspace.")]
#[serde(rename_all = "camelCase")]
pub struct RigPolicySpec {
    /// Decisions on what agents do, by class of action. The strictest match wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub guardrails: Vec<Guardrail>,
    /// Denies agents every class. Default: false.
    pub read_only: Option<bool>,
    /// How long a question waits for a person, and how long their answer holds. Default: 1h.
    pub approval_timeout: Option<Span>,
    /// The images that rigs boot when they name none.
    pub images: Option<DefaultImages>,
    /// The folders of the host under which worktrees may lie, for everyone but the daemon's owner.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(pattern(formats::ABSOLUTE_PATH.pattern), length(max = 4096)))]
    pub worktree_roots: Vec<String>,
    /// The most that rigs of the workspace may ask for.
    pub limits: Option<PolicyLimits>,
}

impl RigPolicySpec {
    pub fn read_only(&self) -> bool {
        self.read_only.unwrap_or(false)
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Guardrail {
    /// The class of action.
    pub class: ActionClass,
    /// `ask` holds the action until a person approves it.
    pub decision: Decision,
    /// Applies only to this agent.
    #[schemars(pattern(formats::NAME.pattern), length(max = 253))]
    pub agent: Option<String>,
    /// Applies only in this conversation.
    #[schemars(pattern(formats::NAME.pattern), length(max = 253))]
    pub conversation: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ActionClass {
    EnclosureControl,
    NetworkEgress,
    ProcessSpawn,
    PackageInstall,
    HostAccess,
}

// Ordered by strictness, so the strictest of several is their maximum.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

super::spelled_as_in_records!(ActionClass, Decision);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct DefaultImages {
    /// An image in a registry, for terminals.
    #[schemars(pattern(formats::OCI_REFERENCE.pattern), length(max = 512))]
    pub terminal: Option<String>,
    /// An image in a registry, for Chromium. It does not apply to Firefox or WebKit.
    #[schemars(pattern(formats::OCI_REFERENCE.pattern), length(max = 512))]
    pub chromium: Option<String>,
}

pub(crate) const RULES: Rules =
    Rules { fixed: &[], checks: &[not_a_file("spec.images.terminal"), not_a_file("spec.images.chromium")] };

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct PolicyLimits {
    /// Live rigs at one time.
    pub rigs: Option<u32>,
    /// The TTL of one rig.
    pub ttl: Option<Span>,
    /// The memory of one rig.
    pub memory: Option<Size>,
    /// The vCPUs of one rig.
    #[schemars(range(min = 1))]
    pub cpus: Option<u32>,
    /// The disk of one rig.
    pub disk: Option<Size>,
}
