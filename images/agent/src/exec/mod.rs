//! One exec, from its request to its last message.

mod detached;
mod plumbing;
mod relay;

use std::io;
use std::pin::pin;

use rigs_protocol::exec::{Ending, Exec, Output, Stdio};
use rigs_protocol::frame::{self, Frames};
use rigs_protocol::mux::Stream;
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::{Mutex, watch};

pub use self::detached::Background;
use self::plumbing::Plumbing;
pub use self::plumbing::pipe;
use crate::process::{Kind, Process, Processes};

type FromHost = Frames<ReadHalf<Stream>>;
type ToHost = Mutex<WriteHalf<Stream>>;

pub async fn run(processes: &Processes, exec: Exec, input: FromHost, output: WriteHalf<Stream>) -> io::Result<()> {
    let output = Mutex::new(output);
    let (mut process, plumbing) = match start(processes, &exec) {
        Ok(started) => started,
        Err(ending) => return send(&output, Output::Ended(ending)).await,
    };
    let (announce_end, main_ended) = watch::channel(false);
    let finished = {
        let wait = async {
            let ending = process.wait(exec.timeout).await;
            announce_end.send_replace(true);
            Ok(ending)
        };
        let run = pin!(async { tokio::try_join!(wait, relay::output(&plumbing, &output, main_ended)) });
        tokio::select! { biased; run = run => run, hang_up = relay::input(input, &plumbing, &output) => Err(hang_up) }
    };
    match finished {
        Ok((ending, still_open)) => {
            drop(process);
            send(&output, Output::Ended(ending)).await?;
            drop(output);
            if still_open {
                plumbing.discard_output().await;
            }
            Ok(())
        }
        Err(error) => {
            drop(plumbing);
            process.end_tree().await;
            Err(error)
        }
    }
}

/// The error is the exec's whole answer, which for a detached command is a good one.
fn start(processes: &Processes, exec: &Exec) -> Result<(Process, Plumbing), Ending> {
    let account = processes.accounts.find(exec.user.as_deref()).map_err(Ending::Failed)?;
    if exec.stdio == Stdio::Detached {
        return Err(Ending::Detached { pid: processes.background.start(processes, exec, &account)? });
    }
    let (plumbing, ends) = Plumbing::new(exec.stdio, &account)
        .map_err(|error| Ending::Failed(format!("cannot connect the command's input and output: {error}")))?;
    Ok((processes.spawn(Kind::Exec, exec, &account, ends.stdio(&processes.null))?, plumbing))
}

async fn send(output: &ToHost, message: Output<'_>) -> io::Result<()> {
    frame::send(&mut *output.lock().await, &message).await
}
