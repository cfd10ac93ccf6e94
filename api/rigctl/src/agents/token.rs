//! `rigctl token`. The token is made here, and only its hash goes to the daemon.

use anyhow::Result;
use clap::Subcommand;
use rigs_client::TokenName;
use rigs_crds::{Kind, RigToken, RigTokenSpec, Role};

use crate::records::print_table;
use crate::session::Global;
use crate::terminal;

#[derive(Subcommand)]
pub enum Token {
    /// Print a new token for a principal of the workspace; it cannot be shown again
    Create {
        name: String,
        /// admin, member or agent
        #[arg(long)]
        role: Role,
        /// Hold an agent to this one conversation
        #[arg(long)]
        conversation: Option<String>,
    },
    /// List the workspace's tokens
    #[command(visible_alias = "list")]
    Ls,
    /// Revoke a token: its streams end, and the rigs that it opened close
    Revoke { name: String },
}

impl Token {
    pub async fn run(self, global: &Global) -> Result<()> {
        let kind = Kind::of::<RigToken>();
        match self {
            Self::Ls => print_table(kind, global).await,
            Self::Create { name, role, conversation } => {
                let session = global.connect().await?;
                let token = TokenName { workspace: &session.workspace, name: &name }.mint();
                let record =
                    RigToken::new(&name, RigTokenSpec { role, hash: rigs_access::digest(&token), conversation });
                session.records(kind).create(&record).await?;
                terminal::print(format_args!("{token}\n"))
            }
            Self::Revoke { name } => {
                let session = global.connect().await?;
                let record: RigToken = session.get(kind, &name).await?;
                session.records(kind).delete(&name, record.metadata.uid.as_deref()).await?;
                terminal::announce(format_args!("token/{name} revoked"));
                Ok(())
            }
        }
    }
}
