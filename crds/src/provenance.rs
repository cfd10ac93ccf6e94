//! Who made a record. The daemon sets these marks, and nobody can change them.

use kube::{Resource, ResourceExt};

use crate::Rig;

/// The name of the principal that holds the token in the data directory.
pub const OWNER_NAME: &str = "admin";
/// `ROLE:NAME`, such as `member:ann`. A rig without it has an agent's rights.
pub const OPENER_ANNOTATION: &str = "rigs.dev/opener";
/// `NAME/UID` of the RigToken that the opener held. The rig closes when that token is revoked.
pub const TOKEN_ANNOTATION: &str = "rigs.dev/token";
/// On what an agent makes, other than a Rig: a digest of the name of its conversation.
pub const CONVERSATION_LABEL: &str = "rigs.dev/conversation";
/// On a record of an agent's that names a rig: that rig's uid, so that a later one of the same name is not meant.
pub const RIG_UID_ANNOTATION: &str = "rigs.dev/rig-uid";
/// In a fleet, the RigHost that a record was made on, where that matters: a Rig's worktree is a folder of that host,
/// and a PortForward or a DevDomain listens there.
pub const HOST_ANNOTATION: &str = "rigs.dev/host";

/// Who opened a rig. It decides what the rig may do at a forge.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Opener {
    pub name: String,
    pub is_person: bool,
    /// The daemon's owner, or an agent that they started.
    pub is_owner: bool,
}

impl Rig {
    pub fn opener(&self) -> Opener {
        let name = self.annotations().get(OPENER_ANNOTATION).and_then(|mark| Some(mark.split_once(':')?.1));
        // A member without a token came through a cluster's own API.
        let is_owner = name.is_some() && opening_token(self).is_none() && openers_role(self) != Some("member");
        Opener { name: name.unwrap_or("unknown").to_owned(), is_person: self.opened_by_person(), is_owner }
    }

    /// A record that does not say has an agent's rights.
    pub fn opened_by_person(&self) -> bool {
        matches!(openers_role(self), Some("admin" | "member"))
    }
}

pub fn made_on(record: &impl Resource) -> Option<&str> {
    record.annotations().get(HOST_ANNOTATION).map(String::as_str)
}

/// Of a record other than a Rig, which is marked only if an agent made it.
pub fn made_by_agent(record: &impl Resource) -> bool {
    openers_role(record) == Some("agent")
}

fn openers_role(record: &impl Resource) -> Option<&str> {
    record.annotations().get(OPENER_ANNOTATION)?.split_once(':').map(|(role, _)| role)
}

/// The name and the uid. `None` for the daemon's owner, who has no RigToken.
pub fn opening_token(record: &impl Resource) -> Option<(&str, &str)> {
    record.annotations().get(TOKEN_ANNOTATION).map(|mark| mark.split_once('/').unwrap_or((mark, "")))
}
