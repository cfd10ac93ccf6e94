//! Moving bytes between a command and the host.

use std::io;

use rigs_protocol::exec::{CHUNK, Input, Output};
use tokio::sync::{mpsc, watch};

use super::plumbing::Plumbing;
use super::{FromHost, ToHost, send};
use crate::descriptor::Descriptor;

/// The most that a pipe can hold, and so the most that an ended command can have left unread.
const PIPE_LIMIT: usize = 1024 * 1024;
const END_OF_FILE_KEY: u8 = 0x04;

/// Runs until the host hangs up. It never stops reading; the host keeps to the stdin window.
pub async fn input(mut frames: FromHost, plumbing: &Plumbing, host: &ToHost) -> io::Error {
    let (queue, mut queued) = mpsc::unbounded_channel();
    let receive = async {
        loop {
            let frame = frames.next().await?;
            match frame.parse()? {
                Input::Resize(size) => plumbing.resize(size),
                Input::Stdin(_) | Input::EndOfStdin => drop(queue.send(frame)),
            }
        }
    };
    let feed = async {
        let mut stdin = plumbing.stdin.take();
        while let Some(frame) = queued.recv().await {
            match (frame.parse()?, &stdin) {
                (Input::Stdin(bytes), Some(open)) => match open.write_all(bytes).await {
                    Ok(()) => send(host, Output::Consumed(bytes.len() as u32)).await?,
                    Err(_) => stdin = None,
                },
                (Input::EndOfStdin, Some(open)) if plumbing.is_terminal() => {
                    let _ = open.write_all(&[END_OF_FILE_KEY]).await;
                }
                _ => stdin = None,
            }
        }
        Ok(())
    };
    let outcome: io::Result<()> = tokio::select! { biased; outcome = receive => outcome, outcome = feed => outcome };
    outcome.err().unwrap_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

/// Sends all that the command writes until its main process ends. True if something else may still write.
pub async fn output(plumbing: &Plumbing, host: &ToHost, main_ended: watch::Receiver<bool>) -> io::Result<bool> {
    let stdout = forward(Some(&plumbing.stdout), |bytes| Output::Stdout(bytes), host, main_ended.clone());
    let stderr = forward(plumbing.stderr.as_ref(), |bytes| Output::Stderr(bytes), host, main_ended);
    tokio::try_join!(stdout, stderr).map(|(stdout_open, stderr_open)| stdout_open || stderr_open)
}

async fn forward(
    source: Option<&Descriptor>,
    message: fn(&[u8]) -> Output,
    host: &ToHost,
    mut main_ended: watch::Receiver<bool>,
) -> io::Result<bool> {
    let Some(source) = source else { return Ok(false) };
    let mut buffer = Vec::with_capacity(4096);
    loop {
        tokio::select! {
            biased;
            _ = main_ended.wait_for(|ended| *ended) => break,
            open = source.read(&mut buffer) => if !open { return Ok(false) },
        }
        send(host, message(&buffer)).await?;
        if buffer.len() == buffer.capacity() && buffer.len() < CHUNK {
            // A talkative command: fewer, larger reads.
            buffer = Vec::with_capacity(CHUNK);
            let _ = rustix::pipe::fcntl_setpipe_size(source.fd(), PIPE_LIMIT);
        }
    }
    let mut drained = 0;
    while drained < PIPE_LIMIT {
        match source.read_now(&mut buffer) {
            Some(true) => send(host, message(&buffer)).await?,
            Some(false) => return Ok(false),
            None => break,
        }
        drained += buffer.len();
    }
    Ok(true)
}
