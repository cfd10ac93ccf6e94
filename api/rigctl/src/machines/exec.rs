//! `rigctl exec`, `shell` and `run`.
//!
//! They handle no signal, unless the terminal must be restored: when this process ends, however it does, the daemon
//! sees the hang-up and ends the command's process tree.

use std::io::{self, ErrorKind, IsTerminal};

use anyhow::{Result, anyhow};
use clap::Args;
use http::Request;
use rigs_client::{TETHER_PATH, empty};
use rigs_crds::{DesiredState, Span, Surface, TETHER_ANNOTATION};
use rigs_protocol::exec::{self as wire, Ending, Stdio};

use super::open::{Variable, Wishes};
use super::remote::{Ends, Remote};
use super::tty::{self, Direct, RawMode};
use super::{lifecycle, random_hex};
use crate::session::{Global, Session};
use crate::terminal;

/// As if SIGPIPE had ended us, which is what a shell expects after `| head`.
const BROKEN_PIPE: u8 = 128 + 13;

#[derive(Args, Default)]
struct Options {
    /// Pass standard input on
    #[arg(short, long)]
    interactive: bool,
    /// Give the command a terminal
    #[arg(short, long)]
    tty: bool,
    /// Leave the command running in the background, and print its pid
    #[arg(short, long, conflicts_with_all = ["interactive", "tty"])]
    detach: bool,
    /// Run as this user, or USER:GROUP [default: the image's ordinary user]
    #[arg(short, long)]
    user: Option<String>,
    /// Start in this folder [default: the worktree, or else the image's folder or the user's home]
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// Set a variable; without a value it is taken from here, which keeps a secret off the command line
    #[arg(short, long, value_name = "K[=V]")]
    env: Vec<Variable>,
    /// End the command and all its children after this long
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
}

#[derive(Args)]
pub struct Exec {
    rig: String,
    #[command(flatten)]
    options: Options,
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    argv: Vec<String>,
}

#[derive(Args)]
pub struct Shell {
    rig: String,
    /// Log in as this user [default: the image's ordinary user]
    #[arg(short, long)]
    user: Option<String>,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    wishes: Wishes,
    #[command(flatten)]
    options: Options,
    /// Leave the rig open afterwards
    #[arg(long, required_if_eq("detach", "true"))]
    keep: bool,
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    argv: Vec<String>,
}

impl Exec {
    pub async fn run(self, global: &Global) -> Result<u8> {
        let exec = self.options.command(self.argv)?;
        self.options.attend(&global.connect().await?, &self.rig, exec).await
    }
}

impl Shell {
    pub async fn run(self, global: &Global) -> Result<u8> {
        let options =
            Options { interactive: true, tty: io::stdin().is_terminal(), user: self.user, ..Options::default() };
        Exec { rig: self.rig, options, argv: Vec::new() }.run(global).await
    }
}

impl Run {
    pub async fn run(self, global: &Global) -> Result<u8> {
        let (exec, session) = (self.options.command(self.argv)?, global.connect().await?);
        let allowed = self.wishes.allow.clone();
        let mut rig = self.wishes.record(&session, Surface::Terminal).await?;
        let _tether = if self.keep {
            rig.spec.env =
                self.options.env.iter().filter_map(|it| Some((it.name.clone(), it.value.clone()?))).collect();
            None
        } else {
            let token = random_hex(16);
            let tether = session.client.stream(Request::post(format!("{TETHER_PATH}/{token}")).body(empty())?).await?;
            rig.metadata.annotations.get_or_insert_default().insert(TETHER_ANNOTATION.to_owned(), token);
            Some(tether)
        };
        let name = super::open::open(&session, rig).await?;
        crate::network::allow::grant(&session, &name, &allowed).await?;
        if self.keep {
            terminal::note(format_args!("rig/{name} stays open"));
            return self.options.attend(&session, &name, exec).await;
        }
        let status = self.options.attend(&session, &name, exec).await?;
        // The command's status matters more; a rig that cannot be closed now goes with its tether.
        let _ = lifecycle::set_state(&session, &name, DesiredState::Closed).await;
        Ok(status)
    }
}

impl Options {
    fn command(&self, argv: Vec<String>) -> Result<wire::Exec> {
        let stdio = match self {
            Self { detach: true, .. } => Stdio::Detached,
            Self { tty: true, .. } => Stdio::Terminal(tty::window_size()),
            Self { interactive: true, .. } => Stdio::Interactive,
            _ => Stdio::Output,
        };
        let env = self.env.iter().map(Variable::resolve).collect::<Result<_>>()?;
        Ok(wire::Exec {
            argv,
            env,
            stdio,
            cwd: self.cwd.clone(),
            user: self.user.clone(),
            timeout: self.timeout.map(Into::into),
        })
    }

    /// Runs the command on this process's own streams, and returns the status to exit with.
    async fn attend(&self, session: &Session, rig: &str, exec: wire::Exec) -> Result<u8> {
        let remote = Remote::start(session, rig, &exec, None).await?;
        let raw_mode = if self.tty && self.interactive { RawMode::enter()? } else { None };
        let mut stdin = tokio::io::stdin();
        let ends = Ends {
            stdin: if self.interactive { Some(&mut stdin) } else { None },
            stdout: &mut Direct(io::stdout()),
            stderr: &mut Direct(io::stderr()),
            resizes: self.tty.then(tty::resizes).transpose()?,
        };
        let ending = tokio::select! {
            ending = remote.converse(ends) => ending,
            signal = tty::termination(), if raw_mode.is_some() => Ok(Ending::Signalled(signal?)),
        };
        drop(raw_mode);
        match ending {
            Err(error) if error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == ErrorKind::BrokenPipe) => {
                Ok(BROKEN_PIPE)
            }
            ending => self.conclude(ending?),
        }
    }

    fn conclude(&self, ending: Ending) -> Result<u8> {
        match (&ending, self.timeout) {
            (Ending::Detached { pid }, _) => {
                terminal::print(format_args!("{pid}\n"))?;
                terminal::note(format_args!("its output goes to {} in the rig", wire::output_path(*pid)));
            }
            (Ending::TimedOut, Some(limit)) => _ = terminal::report(&anyhow!("the command timed out after {limit}")),
            _ => _ = ending.complaint().map(|complaint| terminal::report(&anyhow!("{complaint}"))),
        }
        Ok(ending.exit_code())
    }
}
