//! A command in flight. However the guest behaves, its output has an end, and the end says what happened.

use std::time::Duration;

use rigs_protocol::exec::{Ending, Exec, Output};
use rigs_protocol::frame::{self, Frame, Frames};
use rigs_protocol::mux::Stream;
use rigs_qemu::{ExecStream, Lease};
use tokio::io::{ReadHalf, WriteHalf};
use tokio::time::{Instant, timeout_at};

use crate::refusal::{Code, Refusal};

/// The guest enforces the timeout. This is for one that does not.
const GRACE: Duration = Duration::from_secs(3);
/// What may still be on its way at the timeout, in pipes and windows, behind a slow reader.
const LATE_FRAMES: u32 = 2000;

pub struct Execution {
    pub notice: Option<String>,
    pub input: WriteHalf<Stream>,
    pub output: Outputs,
}

/// Dropping it ends the command's process tree, and the use of the rig.
pub struct Outputs {
    frames: Frames<ReadHalf<Stream>>,
    deadline: Option<Instant>,
    late_frames: u32,
    lease: Lease,
    began: rigs_gate::Mark,
    _slot: rigs_qemu::ExecSlot,
}

impl Execution {
    pub async fn start(lease: Lease, exec: Exec) -> Result<Self, Refusal> {
        if frame::encode(&exec).len() >= frame::TO_GUEST {
            let limit = frame::TO_GUEST >> 20;
            return Err(Code::InvalidAction.because(format!("the command and its variables are over {limit} MiB")));
        }
        let deadline = exec.timeout.and_then(|limit| Instant::now().checked_add(limit.saturating_add(GRACE)));
        let began = lease.gate().refusals().mark();
        let Ok(ExecStream { output: frames, input, slot }) = lease.exec(exec).await else {
            return Err(Code::Unavailable.because(lease.explain_loss().await));
        };
        Ok(Self {
            notice: lease.take_notice(),
            input,
            output: Outputs { frames, deadline, late_frames: 0, lease, began, _slot: slot },
        })
    }
}

impl Outputs {
    /// What the gate has refused since the command began, and how to allow it.
    pub fn refusals(&self) -> Option<String> {
        self.lease.gate().refusals().notice(self.began, || self.lease.owner().as_arguments())
    }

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
