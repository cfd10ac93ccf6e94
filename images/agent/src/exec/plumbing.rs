//! The pipes or the terminal between the agent and a command.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rigs_protocol::exec::{Stdio, WindowSize};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::io::Interest;

use crate::account::Account;
use crate::descriptor::Descriptor;

/// The agent's ends.
pub struct Plumbing {
    pub stdin: Cell<Option<Descriptor>>,
    pub stdout: Descriptor,
    /// A terminal has one output.
    pub stderr: Option<Descriptor>,
}

/// The command's ends.
pub enum Ends {
    Pipes { stdin: Option<OwnedFd>, stdout: OwnedFd, stderr: OwnedFd },
    Terminal(OwnedFd),
}

impl Ends {
    pub fn stdio<'a>(&'a self, null: &'a File) -> [BorrowedFd<'a>; 3] {
        match self {
            Self::Pipes { stdin, stdout, stderr } => {
                [stdin.as_ref().map_or(null.as_fd(), AsFd::as_fd), stdout.as_fd(), stderr.as_fd()]
            }
            Self::Terminal(terminal) => [terminal.as_fd(); 3],
        }
    }
}

impl Plumbing {
    pub fn new(stdio: Stdio, account: &Account) -> io::Result<(Self, Ends)> {
        match stdio {
            Stdio::Terminal(size) => Self::terminal(size, account),
            _ => Self::pipes(stdio == Stdio::Interactive, account),
        }
    }

    fn pipes(with_stdin: bool, account: &Account) -> io::Result<(Self, Ends)> {
        let (their_stdin, stdin) = with_stdin.then(|| pipe(account)).transpose()?.unzip();
        let ((stdout, their_stdout), (stderr, their_stderr)) = (pipe(account)?, pipe(account)?);
        let plumbing = Self {
            stdin: Cell::new(stdin.map(|fd| Descriptor::new(fd, Interest::WRITABLE)).transpose()?),
            stdout: Descriptor::new(stdout, Interest::READABLE)?,
            stderr: Some(Descriptor::new(stderr, Interest::READABLE)?),
        };
        Ok((plumbing, Ends::Pipes { stdin: their_stdin, stdout: their_stdout, stderr: their_stderr }))
    }

    fn terminal(size: WindowSize, account: &Account) -> io::Result<(Self, Ends)> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let ours = pty::openpt(flags)?;
        pty::unlockpt(&ours)?;
        let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
        rustix::fs::fchown(&theirs, Some(account.uid), None)?;
        let stdin = Cell::new(Some(Descriptor::new(ours.try_clone()?, Interest::WRITABLE)?));
        let plumbing = Self { stdin, stdout: Descriptor::new(ours, Interest::READABLE)?, stderr: None };
        plumbing.resize(size);
        Ok((plumbing, Ends::Terminal(theirs)))
    }

    pub fn is_terminal(&self) -> bool {
        self.stderr.is_none()
    }

    pub fn resize(&self, WindowSize { columns, rows }: WindowSize) {
        let _ = tcsetwinsize(self.stdout.fd(), Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 });
    }

    /// Children left in the background would die of SIGPIPE at their next word if nobody read on.
    pub async fn discard_output(self) {
        async fn discard(source: Option<Descriptor>) {
            let Some(source) = source else { return };
            let mut buffer = Vec::with_capacity(4096);
            while source.read(&mut buffer).await {}
        }
        drop(self.stdin);
        tokio::join!(discard(Some(self.stdout)), discard(self.stderr));
    }
}

/// The user owns the pipe, or `echo > /dev/stderr` would be refused.
pub fn pipe(account: &Account) -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
    rustix::fs::fchown(&reader, Some(account.uid), None)?;
    Ok((reader, writer))
}
