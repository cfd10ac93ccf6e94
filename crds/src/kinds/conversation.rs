//! The Conversation: the rigs of one piece of an agent's work.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ReadyStatus, validation::formats};

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "rigs.dev", version = "v1alpha1", kind = "Conversation", namespaced)]
#[kube(status = "ReadyStatus", derive = "PartialEq")]
#[kube(doc = "Groups the rigs that an agent reuses. It is made on first use; deleting it closes them.")]
pub struct ConversationSpec {
    /// The RigImage that its terminals boot, unless they name one. An agent cannot set it.
    #[schemars(pattern(formats::NAME.pattern), length(max = 253))]
    pub image: Option<String>,
}
