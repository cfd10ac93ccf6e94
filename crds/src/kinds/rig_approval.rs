//! The RigApproval: something that an agent may do only if a person agrees.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, validation::Rules};

#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "rigs.dev", version = "v1alpha1", kind = "RigApproval", namespaced)]
#[kube(status = "RigApprovalStatus", derive = "PartialEq")]
#[kube(doc = "A question from an agent to the people of its workspace. The daemon makes it; a person sets `answer`.")]
#[serde(rename_all = "camelCase")]
pub struct RigApprovalSpec {
    /// Who asks.
    #[schemars(length(max = 253))]
    pub agent: String,
    /// In which conversation.
    #[schemars(length(max = 253))]
    pub conversation: String,
    /// On which rig, if there is one yet.
    #[schemars(length(max = 253))]
    pub rig: Option<String>,
    /// What it asks for, redacted as in the audit log.
    #[schemars(length(max = 262144))]
    pub request: String,
    /// The record that a yes creates. Without it, a yes admits one action, once.
    pub grant: Option<Grant>,
    /// The one person who may answer. Default: any.
    #[schemars(length(max = 253))]
    pub person: Option<String>,
    /// After this time it can be neither answered nor used.
    pub expires_at: Time,
    /// The person's answer. It cannot be changed once it is given.
    pub answer: Option<Answer>,
    /// Who answered. The daemon fills it in.
    pub answered_by: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// The uid of the rig, so that a later one of the same name gets nothing.
    #[schemars(length(max = 64))]
    pub rig_uid: String,
    /// A host that the rig may reach.
    #[schemars(length(max = 254))]
    pub host: Option<String>,
    /// A dev domain for the rig.
    #[schemars(length(max = 253))]
    pub domain: Option<String>,
    /// The host's port, or the guest's port behind the domain.
    pub port: Option<u16>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Approved,
    Denied,
}

/// What has become of the question.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RigApprovalStatus {
    /// Where it stands.
    pub phase: ApprovalPhase,
    /// `Ready` says whether it has been answered, and the answer is in force.
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` that this status describes.
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ApprovalPhase {
    #[default]
    Pending,
    Approved,
    Denied,
    Expired,
}

super::spelled_as_in_records!(Answer, ApprovalPhase);

impl RigApprovalSpec {
    pub fn phase(&self, now: k8s_openapi::jiff::Timestamp) -> ApprovalPhase {
        match self.answer {
            _ if now >= self.expires_at.0 => ApprovalPhase::Expired,
            Some(Answer::Approved) => ApprovalPhase::Approved,
            Some(Answer::Denied) => ApprovalPhase::Denied,
            None => ApprovalPhase::Pending,
        }
    }
}

pub(crate) const RULES: Rules =
    Rules { fixed: &["agent", "conversation", "rig", "request", "grant", "person", "expiresAt"], checks: &[] };
