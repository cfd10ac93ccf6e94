//! A command in flight. However the guest behaves, its output has an end, and the end says what happened.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use rigs_protocol::exec::{CHUNK, Ending, Exec, Input, Output, Window};
use rigs_protocol::frame::{self, Frame, Frames};
use rigs_protocol::mux::Stream;
use rigs_qemu::{ExecSlot, ExecStream, Lease};
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use crate::refusal::{Code, Refusal};

/// The guest enforces the timeout. This is for one that does not.
const GRACE: Duration = Duration::from_secs(3);
/// What may still be on its way at the timeout, in pipes and windows, behind a slow reader.
const LATE_FRAMES: u32 = 2000;
/// Of stderr, this much is kept for a caller that only wants to know what went wrong.
const COMPLAINT_LIMIT: usize = 2000;

pub struct Execution {
    pub input: WriteHalf<Stream>,
    pub output: Outputs,
}

/// Dropping it ends the command's process tree.
pub struct Outputs {
    frames: Frames<ReadHalf<Stream>>,
    deadline: Option<Instant>,
    late_frames: u32,
    lease: Arc<Lease>,
    _slot: ExecSlot,
}

/// A command's input, in pieces of at most [`CHUNK`]. It ends when the sender is dropped.
pub type Feed = mpsc::Receiver<Vec<u8>>;

pub fn feed_of(bytes: &[u8]) -> Feed {
    let (sender, feed) = mpsc::channel(bytes.len() / CHUNK + 1);
    bytes.chunks(CHUNK).for_each(|chunk| _ = sender.try_send(chunk.to_vec()));
    feed
}

impl Execution {
    pub async fn start(lease: Arc<Lease>, exec: Exec) -> Result<Self, Refusal> {
        if frame::encode(&exec).len() >= frame::TO_GUEST {
            let limit = frame::TO_GUEST >> 20;
            return Err(Code::InvalidAction.because(format!("the command and its variables are over {limit} MiB")));
        }
        let deadline = exec.timeout.and_then(|limit| Instant::now().checked_add(limit.saturating_add(GRACE)));
        let Ok(ExecStream { output: frames, input, slot }) = lease.exec(exec).await else {
            return Err(Code::Unavailable.because("the command did not start").quoting(lease.explain_loss().await));
        };
        Ok(Self { input, output: Outputs { frames, deadline, late_frames: 0, lease, _slot: slot } })
    }

    /// Feeds the command and hands each piece of its output to `take`. `None` if `take` had enough, which ends it.
    pub async fn drive(self, feed: Option<Feed>, mut take: impl Taker) -> Option<Ending> {
        let (Self { mut input, mut output }, window) = (self, Window::default());
        let write = async {
            let Some(mut feed) = feed else { return };
            while let Some(chunk) = feed.recv().await {
                window.take(chunk.len()).await;
                let _ = frame::send(&mut input, &Input::Stdin(&chunk)).await;
            }
            let _ = frame::send(&mut input, &Input::EndOfStdin).await;
        };
        let read = async {
            loop {
                let frame = output.next().await;
                match frame.as_ref().map_err(Ending::clone).and_then(message) {
                    Ok(Output::Consumed(count)) => window.give_back(count),
                    Ok(piece) => take.take(piece).await.continue_value()?,
                    Err(ending) => return Some(ending),
                }
            }
        };
        tokio::select! { ending = read => ending, never = async { (write.await, std::future::pending().await).1 } => never }
    }

    /// For one of the agent's own programs: only success counts, and stderr says what went wrong.
    pub async fn succeed(self, feed: Option<Feed>, stdout: impl Taker) -> Result<(), Refusal> {
        let mut complaint = Vec::new();
        match self.drive(feed, Complaining { stdout, complaint: &mut complaint }).await {
            None | Some(Ending::Exited(0)) => Ok(()),
            Some(Ending::TimedOut) => Err(Code::Timeout.because("the rig took too long")),
            Some(ending) => Err(Code::Failed
                .because("the rig could not do it")
                .quoting(ending.complaint().map_or_else(|| String::from_utf8_lossy_owned(complaint), String::from))),
        }
    }
}

/// Where a command's output goes.
pub trait Taker: Send {
    fn take(&mut self, piece: Output) -> impl Future<Output = ControlFlow<()>> + Send;
}

impl<F: FnMut(Output) -> ControlFlow<()> + Send> Taker for F {
    fn take(&mut self, piece: Output) -> impl Future<Output = ControlFlow<()>> + Send {
        std::future::ready(self(piece))
    }
}

/// Into another command's [`Feed`].
pub struct Pipe(pub mpsc::Sender<Vec<u8>>);

impl Taker for Pipe {
    async fn take(&mut self, piece: Output<'_>) -> ControlFlow<()> {
        match piece {
            Output::Stdout(bytes) if self.0.send(bytes.to_vec()).await.is_err() => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    }
}

struct Complaining<'a, T> {
    stdout: T,
    complaint: &'a mut Vec<u8>,
}

impl<T: Taker> Taker for Complaining<'_, T> {
    async fn take(&mut self, piece: Output<'_>) -> ControlFlow<()> {
        let Output::Stderr(bytes) = piece else { return self.stdout.take(piece).await };
        self.complaint.extend(bytes.iter().take(COMPLAINT_LIMIT - self.complaint.len()));
        ControlFlow::Continue(())
    }
}

impl Outputs {
    /// Parse the frame with [`message`].
    pub async fn next(&mut self) -> Result<Frame, Ending> {
        let now = Instant::now();
        self.late_frames += u32::from(self.deadline.is_some_and(|deadline| deadline < now));
        let frame = match self.deadline {
            _ if self.late_frames > LATE_FRAMES => return Err(Ending::TimedOut),
            Some(deadline) => {
                timeout_at(deadline.max(now + GRACE / 3), self.frames.next()).await.or(Err(Ending::TimedOut))?
            }
            None => self.frames.next().await,
        };
        match frame {
            Ok(frame) => Ok(frame),
            Err(_) => Err(Ending::Failed(self.lease.explain_loss().await)),
        }
    }
}

/// The error is the last message, whether the guest's own or ours.
pub fn message(frame: &Frame) -> Result<Output<'_>, Ending> {
    match frame.parse() {
        Ok(Output::Ended(ending)) => Err(ending),
        Ok(Output::Notice(_)) | Err(_) => Err(Ending::Failed("the guest sent a malformed message".to_owned())),
        Ok(output) => Ok(output),
    }
}
