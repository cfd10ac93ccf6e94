//! The commands for agents, and for the people who watch over them.

mod act;
mod approvals;
mod audit;
mod mcp;
mod screenshot;
mod token;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use rigs_client::rig_path;
use rigs_crds::Answer;

use crate::session::Global;
use crate::terminal;

#[derive(Subcommand)]
pub enum Command {
    /// Speak MCP on standard input and output, as an agent
    Mcp(mcp::Mcp),
    /// Take an action that is given as JSON, or a batch of them
    Act(act::Act),
    /// Save a picture of a rig's screen, and print its path
    Screenshot(screenshot::Screenshot),
    /// Take control of a rig: until you release it, everyone else can only observe
    Take { rig: String },
    /// Release control of a rig
    Release { rig: String },
    /// Print a rig's audit log
    Audit(audit::Audit),
    /// List what agents are waiting for a person to answer
    Approvals(approvals::List),
    /// Say yes to an agent's request
    Approve { id: String },
    /// Say no to an agent's request
    Deny { id: String },
    /// Create, list and revoke tokens
    #[command(subcommand)]
    Token(token::Token),
}

impl Command {
    pub async fn run(self, global: &Global) -> Result<ExitCode> {
        match self {
            Self::Act(command) => return command.run(global).await,
            Self::Mcp(command) => command.run(global).await,
            Self::Screenshot(command) => command.run(global).await,
            Self::Take { rig } => control(global, &rig, "take", "taken").await,
            Self::Release { rig } => control(global, &rig, "release", "released").await,
            Self::Audit(command) => command.run(global).await,
            Self::Approvals(command) => command.run(global).await,
            Self::Approve { id } => approvals::answer(global, &id, Answer::Approved).await,
            Self::Deny { id } => approvals::answer(global, &id, Answer::Denied).await,
            Self::Token(command) => command.run(global).await,
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

async fn control(global: &Global, rig: &str, route: &str, done: &str) -> Result<()> {
    let session = global.connect().await?;
    session.client.post(&rig_path(&session.workspace, rig, route)).await?;
    terminal::announce(format_args!("rig/{rig} {done}"));
    Ok(())
}
