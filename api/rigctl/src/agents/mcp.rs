//! `rigctl mcp`.

use anyhow::Result;
use clap::Args;
use http::Request;
use rigs_client::{DEFAULT_AGENT, WHOAMI_PATH, WhoAmI};

use crate::machines::{image, random_hex, termination};
use crate::session::Global;

#[derive(Args)]
pub struct Mcp {
    /// Join this conversation, and leave it open [default: a new one, which ends on exit]
    #[arg(long)]
    conversation: Option<String>,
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
        let me: WhoAmI =
            serde_json::from_slice(&session.client.call(Request::get(WHOAMI_PATH).body(Default::default())?).await?)?;
        // A token that is held to a conversation has one already.
        let given = self.conversation.or(me.conversation.filter(|own| *own != me.name));
        let conversation = given.clone().unwrap_or_else(|| format!("mcp-{}", random_hex(8)));
        if let Some(name) = image::named(&session, self.image).await? {
            image::give_to_conversation(&session, &conversation, name).await?;
        }
        let client = session.client.as_agent(&self.agent, &conversation, &session.workspace)?;
        rigs_mcp::serve_stdio(client, given.is_none(), termination()).await
    }
}
