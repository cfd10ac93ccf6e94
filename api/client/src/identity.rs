//! Tokens, and the headers by which a caller acts as an agent.

use rigs_crds::{Role, is_name};
use rigs_platform::crypto::random;
use serde::{Deserialize, Serialize};

/// With a person's token: act as the agent of this name, with no more than an agent's rights.
pub const AGENT_HEADER: &str = "rigs-agent";
pub const CONVERSATION_HEADER: &str = "rigs-conversation";
/// For the daemon's owner, whose token belongs to no one workspace.
pub const WORKSPACE_HEADER: &str = "rigs-workspace";
/// The folder that the agent's terminals get as their worktree: an absolute path, percent-encoded.
pub const WORKTREE_HEADER: &str = "rigs-worktree";
pub const DEFAULT_AGENT: &str = "mcp";
/// `GET` answers with a [`WhoAmI`].
pub const WHOAMI_PATH: &str = "/v1/whoami";

#[derive(Deserialize, Serialize)]
pub struct WhoAmI {
    pub name: String,
    pub role: Role,
    pub workspace: Option<String>,
    pub conversation: Option<String>,
}

/// A token is `rig_WORKSPACE_NAME_SECRET`, so it says which record to check it against.
pub struct TokenName<'a> {
    pub workspace: &'a str,
    pub name: &'a str,
}

impl<'a> TokenName<'a> {
    pub fn of(token: &'a str) -> Option<Self> {
        match token.splitn(5, '_').collect::<Vec<_>>()[..] {
            ["rig", workspace, name, _] if is_name(workspace) && is_name(name) => Some(Self { workspace, name }),
            _ => None,
        }
    }

    pub fn mint(&self) -> String {
        format!("rig_{}_{}_{}", self.workspace, self.name, hex::encode(random::<32>()))
    }
}
