//! Who made a record. The daemon sets these marks, and nobody can change them.

use kube::{Resource, ResourceExt};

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

pub fn opened_by_person(record: &impl Resource) -> bool {
    record.annotations().get(OPENER_ANNOTATION).is_some_and(|it| it.starts_with("admin:") || it.starts_with("member:"))
}

/// The name and the uid. `None` for the daemon's owner, who has no RigToken.
pub fn opening_token(record: &impl Resource) -> Option<(&str, &str)> {
    record.annotations().get(TOKEN_ANNOTATION).map(|mark| mark.split_once('/').unwrap_or((mark, "")))
}
