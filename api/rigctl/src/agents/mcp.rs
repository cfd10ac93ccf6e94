//! `rigctl mcp`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use rigs_client::DEFAULT_AGENT;

use crate::machines::{image, random_hex, termination, worktree};
use crate::session::Global;
use crate::terminal;

#[derive(Args)]
pub struct Mcp {
    /// Join this conversation, and leave it open [default: a new one, which ends on exit]
    #[arg(long)]
    conversation: Option<String>,
    /// The folder that its terminals get a copy of [default: the repository that this is started in]
    #[arg(long, value_name = "DIR")]
    worktree: Option<PathBuf>,
    /// The agent's name in policies and in the audit log, unless RIG_TOKEN is an agent's own
    #[arg(long, value_name = "NAME", default_value = DEFAULT_AGENT)]
    agent: String,
    /// What the conversation's terminals boot: a RigImage, or an image in a registry
    #[arg(long, value_name = "RIGIMAGE|OCI_REF")]
    image: Option<String>,
}

impl Mcp {
    pub async fn run(self, global: &Global) -> Result<()> {
        let session = global.connect().await?;
        let me = session.client.whoami().await?;
        // A token that is held to a conversation has one already.
        let given = self.conversation.or(me.conversation.filter(|own| *own != me.name));
        let conversation = given.clone().unwrap_or_else(|| format!("mcp-{}", random_hex(8)));
        if let Some(name) = image::named(&session, self.image, rigs_crds::Surface::Terminal).await? {
            image::give_to_conversation(&session, &conversation, name).await?;
        }
        let agent =
            |worktree: Option<&str>| session.client.as_agent(&self.agent, &conversation, &session.workspace, worktree);
        let named = self.worktree.as_deref().map(worktree::absolute).transpose()?;
        let around = || rigs_git::enclosing_repository(".".as_ref())?.into_os_string().into_string().ok();
        let mut client = agent(named.clone().or_else(around).as_deref())?;
        match client.whoami().await {
            Err(refusal) if named.is_none() => {
                client = agent(None)?;
                client.whoami().await?;
                terminal::note(format_args!("note: the agent gets no worktree: {refusal}"));
            }
            checked => drop(checked?),
        }
        rigs_mcp::serve_stdio(client, given.is_none(), termination()).await
    }
}
