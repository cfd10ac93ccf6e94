//! The commands that read and write records.

mod apply;
mod delete;
mod describe;
mod diff;
mod events;
mod explain;
mod get;
mod patch;
mod target;
pub mod wait;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;

use crate::{session::Global, terminal};

#[derive(Subcommand)]
pub enum Command {
    /// Make the records match some manifests
    Apply(apply::Apply),
    /// Show what apply would change; exits with 1 if there is anything
    Diff(diff::Diff),
    /// List records, or print them
    Get(get::Get),
    /// Show a record with its defaults, conditions and events
    Describe(describe::Describe),
    /// Change some fields of a record
    Patch(patch::Patch),
    /// Delete records, and wait until they are gone
    Delete(delete::Delete),
    /// Wait for a rig to reach a phase
    Wait(wait::Wait),
    /// List what has happened in the workspace, or to one rig
    Events(events::Events),
    /// Document a kind or one of its fields
    Explain(explain::Explain),
    /// Create, list and delete workspaces
    #[command(subcommand)]
    Workspace(workspace::Workspace),
    /// Print the JSON Schema of manifests, for an editor
    Schema,
    /// Print the completion script for a shell
    Completion { shell: Shell },
}

impl Command {
    pub async fn run(self, global: &Global) -> Result<ExitCode> {
        match self {
            Self::Diff(command) => return command.run(global).await,
            Self::Apply(command) => command.run(global).await,
            Self::Get(command) => command.run(global).await,
            Self::Describe(command) => command.run(global).await,
            Self::Patch(command) => command.run(global).await,
            Self::Delete(command) => command.run(global).await,
            Self::Wait(command) => command.run(global).await,
            Self::Events(command) => command.run(global).await,
            Self::Explain(command) => command.run(),
            Self::Workspace(command) => command.run(global).await,
            Self::Schema => terminal::print(format_args!("{:#}\n", rigs_crds::editor_schema())),
            Self::Completion { shell } => completion(shell),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

/// As `rigctl get KIND`.
pub async fn print_table(kind: &'static rigs_crds::Kind, global: &Global) -> Result<()> {
    get::Get::table_of(target::Target { kind, name: None }).run(global).await
}

fn completion(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Cli::command(), "rigctl", &mut script);
    terminal::print(String::from_utf8(script)?)
}

fn to_yaml(value: &serde_json::Value) -> Result<String> {
    Ok(serde_saphyr::to_string(value)?)
}
