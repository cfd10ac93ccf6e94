//! `rigctl`: the command line, and the daemon behind it.

mod daemon;
mod records;
mod session;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    Records(records::Command),
    #[command(flatten)]
    Daemon(daemon::Command),
}

fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    let outcome = match command {
        Command::Records(command) => session::block_on(command.run(&global)),
        Command::Daemon(command) => command.run(&global),
    };
    outcome.unwrap_or_else(|error| terminal::report(&error))
}
