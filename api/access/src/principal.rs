//! Who a request comes from.

use std::collections::BTreeMap;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use kube::ResourceExt;
use rigs_crds::{OPENER_ANNOTATION, OWNER_NAME, Rig, Role, TOKEN_ANNOTATION};
use serde::{Deserialize, Serialize};

/// It is serialised only between the hosts of a fleet.
#[derive(Clone, Deserialize, Serialize)]
pub struct Principal {
    pub name: String,
    pub role: Role,
    /// `None` for the daemon's owner, who is an admin of every workspace.
    pub workspace: Option<String>,
    /// An agent's, and only an agent's.
    pub conversation: Option<String>,
    /// The agent picked its conversation's name itself, so being in it proves nothing about who else is.
    pub chose_conversation: bool,
    /// `NAME/UID` of the RigToken behind it. An agent that a person started has that person's.
    pub token: Option<String>,
    /// What the terminals that an agent opens by using them get.
    pub worktree: Option<String>,
    /// The host that authenticated it, if that is not this one. That host ends its streams when it is revoked.
    #[serde(skip)]
    pub entry: Option<String>,
    #[serde(skip, default = "never")]
    pub(crate) revocation: Shared<BoxFuture<'static, ()>>,
}

fn never() -> Shared<BoxFuture<'static, ()>> {
    std::future::pending().boxed().shared()
}

impl Principal {
    pub fn owner() -> Self {
        Self {
            name: OWNER_NAME.to_owned(),
            role: Role::Admin,
            workspace: None,
            conversation: None,
            chose_conversation: false,
            token: None,
            worktree: None,
            entry: None,
            revocation: never(),
        }
    }

    /// For what a rig does by itself.
    pub fn opener_of(rig: &Rig) -> Self {
        let role = rig.annotations().get(OPENER_ANNOTATION).and_then(|mark| mark.split(':').next()?.parse().ok());
        let token = rig.annotations().get(TOKEN_ANNOTATION).cloned();
        Self {
            name: rig.opener().name,
            role: role.unwrap_or(Role::Agent),
            workspace: rig.namespace(),
            token,
            ..Self::owner()
        }
    }

    /// Whether it is the very person who opened the rig.
    pub fn has_opened(&self, rig: &Rig) -> bool {
        let has_same_token = rig.annotations().get(TOKEN_ANNOTATION) == self.token.as_ref();
        !self.is_agent() && rig.opened_by_person() && has_same_token && rig.opener().is_owner == self.token.is_none()
    }

    pub fn is_owner(&self) -> bool {
        self.workspace.is_none() && self.role == Role::Admin
    }

    pub fn is_agent(&self) -> bool {
        self.role == Role::Agent
    }

    pub fn belongs_to(&self, workspace: &str) -> bool {
        self.workspace.as_deref().map_or(self.is_owner(), |own| own == workspace)
    }

    pub(crate) fn refusal_elsewhere(&self) -> String {
        format!("{} has a role only in the workspace {}", self.name, self.workspace.as_deref().unwrap_or_default())
    }

    /// Resolves when its token is revoked.
    pub fn revoked(&self) -> impl Future<Output = ()> + use<> {
        self.revocation.clone()
    }

    /// Whether it may act on this rig of its workspace at all.
    pub fn reaches(&self, rig: &Rig) -> bool {
        let opener_is_trusted = match rig.opened_by_person() {
            true => !self.chose_conversation,
            false => rig.annotations().get(TOKEN_ANNOTATION) == self.token.as_ref(),
        };
        !self.is_agent() || (rig.spec.conversation == self.conversation && opener_is_trusted)
    }

    /// The annotations that say that this principal made a record.
    pub fn marks(&self) -> BTreeMap<&'static str, Option<String>> {
        [(OPENER_ANNOTATION, Some(format!("{}:{}", self.role, self.name))), (TOKEN_ANNOTATION, self.token.clone())]
            .into()
    }

    /// Fits a label, whatever the conversation is called.
    pub fn conversation_label(&self) -> Option<String> {
        self.conversation.as_ref().map(|name| crate::digest(name)[..32].to_owned())
    }
}
