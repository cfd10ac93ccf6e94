//! The RigToken: a principal of a workspace, and the hash of its secret.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    OWNER_NAME, ReadyStatus,
    validation::{Rule, Rules, formats},
};

#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "rigs.dev", version = "v1alpha1", kind = "RigToken", namespaced)]
#[kube(status = "ReadyStatus", derive = "PartialEq")]
#[kube(doc = "Gives a principal a role in a workspace. `rigctl token create` makes one; deleting it revokes it.")]
pub struct RigTokenSpec {
    /// What the principal may do.
    pub role: Role,
    /// The SHA-256 of the token, in hexadecimal. The token itself is stored nowhere.
    #[schemars(length(min = 64, max = 64))]
    pub hash: String,
    /// The one conversation of an agent. Default: the one named after it, and any new one that it starts.
    #[schemars(pattern(formats::NAME.pattern), length(max = 253))]
    pub conversation: Option<String>,
}

// Ordered by power.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    Agent,
    Member,
    Admin,
}

super::spelled_as_in_records!(Role);

pub(crate) const RULES: Rules = Rules {
    fixed: &["role", "hash", "conversation"],
    checks: &[
        Rule {
            at: "",
            field: "metadata.name",
            message: "must not be `admin`, which is the daemon's owner",
            cel: "self.metadata.name != 'admin'",
            holds: |token| token["metadata"]["name"] != OWNER_NAME,
        },
        Rule {
            at: "spec",
            field: "conversation",
            message: "only an agent is held to a conversation; remove it",
            cel: "!has(self.conversation) || self.role == 'agent'",
            holds: |spec| spec.get("conversation").is_none() || spec["role"] == "agent",
        },
    ],
};
