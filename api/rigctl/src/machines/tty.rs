//! This process's own standard streams and terminal, as a command in a rig needs them.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll};

use rigs_protocol::exec::WindowSize;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::io::AsyncWrite;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

/// Writes straight to a descriptor, and blocks. A thread in between would only add latency: with a stalled reader
/// there is nothing else to do.
pub struct Direct<T>(pub T);

impl<T: AsFd> AsyncWrite for Direct<T> {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            match rustix::io::write(&self.0, bytes) {
                // Whoever started us may have left the descriptor non-blocking.
                Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], None),
                written => return Poll::Ready(Ok(written?)),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

pub fn window_size() -> WindowSize {
    let size = tcgetwinsize(io::stdout()).or_else(|_| tcgetwinsize(io::stdin())).ok().filter(|size| size.ws_col > 0);
    size.map_or(WindowSize { columns: 80, rows: 24 }, |size| WindowSize { columns: size.ws_col, rows: size.ws_row })
}

pub fn resizes() -> io::Result<mpsc::Receiver<WindowSize>> {
    let (mut changes, (sender, sizes)) = (signal(SignalKind::window_change())?, mpsc::channel(1));
    // The first is sent at once, for a change that came while the command was starting.
    tokio::spawn(async move { while sender.send(window_size()).await.is_ok() && changes.recv().await.is_some() {} });
    Ok(sizes)
}

/// Passes every key on, ctrl+C too, until it is dropped.
pub struct RawMode(Termios);

impl RawMode {
    /// `None` if the input is not a terminal.
    pub fn enter() -> io::Result<Option<Self>> {
        if !io::stdin().is_terminal() {
            return Ok(None);
        }
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Some(Self(before)))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}

/// Resolves with the number of a signal that would have ended this process.
pub async fn termination() -> io::Result<u8> {
    let kinds = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()];
    let [terminate, interrupt, hang_up] = kinds.map(async |kind| {
        signal(kind)?.recv().await;
        Ok(kind.as_raw_value() as u8)
    });
    tokio::select! { number = terminate => number, number = interrupt => number, number = hang_up => number }
}
