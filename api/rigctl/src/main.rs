//! `rigctl`: the command line, and the daemon behind it.

mod agents;
mod daemon;
mod machines;
mod network;
mod records;
mod session;
mod terminal;
mod ui;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Disposable machines for AI agents.
#[derive(Parser)]
#[command(name = "rigctl", version, max_term_width = 120)]
struct Cli {
    #[command(flatten)]
    global: session::Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Machines(machines::Command),
    #[command(flatten)]
    Network(network::Command),
    #[command(flatten)]
    Records(records::Command),
    #[command(flatten)]
    Agents(agents::Command),
    #[command(flatten)]
    Daemon(daemon::Command),
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Man { folder: std::path::PathBuf },
}

fn main() -> ExitCode {
    if std::env::args_os().next().is_some_and(|name| name == rigs_keeper::PROGRAM_NAME) {
        rigs_keeper::run();
    }
    let Cli { global, command } = Cli::try_parse().unwrap_or_else(|error| exit_with_usage(&error));
    let outcome = match command {
        Command::Machines(command) => session::block_on(command.run(&global)),
        Command::Network(command) => session::block_on(command.run(&global)),
        Command::Records(command) => session::block_on(command.run(&global)),
        Command::Agents(command) => session::block_on(command.run(&global)),
        Command::Daemon(command) => command.run(&global),
        Command::Man { folder } => {
            clap_mangen::generate_to(Cli::command(), folder).map(|()| ExitCode::SUCCESS).map_err(Into::into)
        }
    };
    outcome.unwrap_or_else(|error| terminal::report(&error))
}

/// Where the exit status is a command's, 2 could be that command's own.
fn exit_with_usage(error: &clap::Error) -> ! {
    let meant = Cli::command().ignore_errors(true).try_get_matches().ok();
    if error.use_stderr()
        && matches!(meant.as_ref().and_then(|it| it.subcommand_name()), Some("exec" | "run" | "shell"))
    {
        drop(error.print());
        std::process::exit(machines::OWN_FAILURE.into());
    }
    error.exit()
}
