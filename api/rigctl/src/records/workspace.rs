//! `rigctl workspace`. A workspace is a Kubernetes namespace.

use anyhow::Result;
use clap::Subcommand;
use rigs_crds::Kind;
use serde_json::json;

use super::{delete::delete_and_wait, target::label};
use crate::{session::Global, terminal};

#[derive(Subcommand)]
pub enum Workspace {
    /// Create a workspace
    Create { name: String },
    /// List the workspaces
    #[command(visible_alias = "list")]
    Ls,
    /// Delete a workspace with everything in it, and wait until it is gone
    #[command(visible_alias = "rm")]
    Delete { name: String },
}

impl Workspace {
    pub async fn run(self, global: &Global) -> Result<()> {
        let kind = Kind::namespace();
        match self {
            Self::Ls => super::print_table(kind, global).await?,
            Self::Create { name } => {
                global.connect().await?.records(kind).create(&json!({"metadata": {"name": name}})).await?;
                terminal::announce(format_args!("{} created", label(kind, &name)));
            }
            Self::Delete { name } => {
                let session = global.connect().await?;
                delete_and_wait(&session.client, kind, &session.get(kind, &name).await?, None).await?;
                terminal::announce(format_args!("{} deleted", label(kind, &name)));
            }
        }
        Ok(())
    }
}
