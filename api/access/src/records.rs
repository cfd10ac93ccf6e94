//! Which role may do what to which kind. An agent's writes are then held to [`crate::limits`] and to the guardrails.

use rigs_crds::{CONVERSATION_LABEL, Kind, Role};
use serde_json::Value;

use crate::Principal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Get,
    /// Or watch.
    List,
    Create,
    Update,
    Delete,
    DeleteAll,
    WriteStatus,
}

/// The least role that may. `None` leaves it to the daemon's owner, as for any kind that is not listed.
fn least_role(kind: &Kind, verb: Verb) -> Option<Role> {
    use Verb::{Create, Delete, DeleteAll, Get, List, Update, WriteStatus};
    Some(match (kind.name, verb) {
        (_, WriteStatus) => return None,
        ("Namespace" | "RigHost", Get | List)
        | ("Rig", Get | List | Create | Update | Delete)
        | ("RigSnapshot" | "PortForward", Get | List | Create | Delete)
        | ("Conversation", Get | List | Delete)
        | ("RigApproval", Get | List) => Role::Agent,
        ("Rig" | "RigSnapshot" | "PortForward" | "Conversation" | "EgressAllowlist" | "DevDomain" | "RigImage", _)
        | ("RigApproval", Update | Delete | DeleteAll)
        | ("RigPolicy" | "Event", Get | List) => Role::Member,
        ("RigPolicy" | "RigToken", _) => Role::Admin,
        _ => return None,
    })
}

pub fn check(who: &Principal, kind: &Kind, verb: Verb, workspace: Option<&str>) -> Result<(), String> {
    let name = &who.name;
    if who.is_owner() {
        return Ok(());
    }
    if kind.namespaced && !workspace.is_some_and(|workspace| who.belongs_to(workspace)) {
        return Err(who.refusal_elsewhere());
    }
    let needed = match least_role(kind, verb) {
        Some(least) if who.role >= least => return Ok(()),
        Some(Role::Admin) => "an admin",
        Some(_) => "a person",
        None => "the daemon's owner",
    };
    Err(format!("the {} {name} may not do this to {}; it needs {needed}", who.role, kind.plural))
}

/// What holds a principal to its own part of a kind.
#[derive(Debug, PartialEq)]
pub enum Slice {
    Field(&'static str, String),
    Label(&'static str, String),
}

/// `None` if it sees every record of the kind that it may ask for.
pub fn slice(who: &Principal, kind: &Kind) -> Option<Slice> {
    match (kind.name, who.conversation.clone()) {
        ("Namespace", _) => who.workspace.clone().map(|own| Slice::Field("metadata.name", own)),
        (_, None) | ("RigHost", _) => None,
        ("Rig" | "RigApproval", Some(own)) => Some(Slice::Field("spec.conversation", own)),
        ("Conversation", Some(own)) => Some(Slice::Field("metadata.name", own)),
        _ => who.conversation_label().map(|own| Slice::Label(CONVERSATION_LABEL, own)),
    }
}

impl Slice {
    pub fn holds(&self, record: &Value) -> bool {
        match self {
            Self::Field(path, own) => path.split('.').fold(record, |value, name| &value[name]) == own,
            Self::Label(name, own) => record["metadata"]["labels"][name] == *own,
        }
    }

    /// As a query parameter and the term to add to it.
    pub fn selector(&self) -> (&'static str, String) {
        match self {
            Self::Field(path, own) => ("fieldSelector", format!("{path}={own}")),
            Self::Label(name, own) => ("labelSelector", format!("{name}={own}")),
        }
    }
}
