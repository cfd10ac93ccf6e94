//! Who opened a rig: a person, or an agent.

use kube::ResourceExt;

use crate::Rig;

/// `ROLE:NAME`, such as `member:ann` or `agent:claude`. The server sets it.
pub const OPENER_ANNOTATION: &str = "rigs.dev/opener";

impl Rig {
    /// A record that does not say has an agent's rights.
    pub fn opened_by_person(&self) -> bool {
        let role = self.annotations().get(OPENER_ANNOTATION).and_then(|opener| opener.split_once(':'));
        matches!(role, Some(("admin" | "member", _)))
    }
}
