//! A command that runs in a rig, from this side: starting it, and moving its input and output.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use http::Request;
use http::header::{CONNECTION, UPGRADE};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use rigs_client::{EXEC_PROTOCOL, Error, NOT_READY, STILL_PROVISIONING, full};
use rigs_protocol::exec::{CHUNK, Ending, Exec, Input, Output, Window, WindowSize};
use rigs_protocol::frame::{self, Frames};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::session::Session;
use crate::terminal::{self, Progress};

/// For a rig that is neither starting nor answering.
const PATIENCE: Duration = Duration::from_secs(120);

/// Asks again for as long as the daemon says that the rig is on its way, and shows what it is doing.
pub async fn when_ready<T>(mut ask: impl AsyncFnMut() -> rigs_client::Result<T>) -> Result<T> {
    let (mut outcome, mut progress, mut give_up) = (ask().await, Progress::start(), Instant::now() + PATIENCE);
    loop {
        let message = match outcome {
            Err(Error::Refused(refusal)) if refusal.reason == STILL_PROVISIONING => {
                give_up = Instant::now() + PATIENCE;
                refusal.message
            }
            Err(Error::Refused(refusal)) if refusal.reason == NOT_READY && Instant::now() < give_up => refusal.message,
            outcome => return Ok(outcome?),
        };
        outcome = progress.during(message, ask()).await;
    }
}

pub struct Remote(TokioIo<Upgraded>);

/// Where a command's input comes from and its output goes.
pub struct Ends<'a> {
    pub stdin: Option<&'a mut (dyn AsyncRead + Unpin)>,
    pub stdout: &'a mut (dyn AsyncWrite + Unpin),
    pub stderr: &'a mut (dyn AsyncWrite + Unpin),
    pub resizes: Option<mpsc::Receiver<WindowSize>>,
}

impl Remote {
    /// `from` names the rig whose files are its input.
    pub async fn start(session: &Session, rig: &str, exec: &Exec, from: Option<&str>) -> Result<Self> {
        let route =
            from.filter(|from| rigs_crds::is_name(from)).map_or("exec".to_owned(), |from| format!("exec?from={from}"));
        let request = Request::post(rigs_client::rig_path(&session.workspace, rig, &route));
        let request =
            request.header(CONNECTION, "upgrade").header(UPGRADE, EXEC_PROTOCOL).body(serde_json::to_vec(exec)?)?;
        let response = when_ready(async || session.client.stream(request.clone().map(full)).await).await?;
        Ok(Self(TokioIo::new(hyper::upgrade::on(response).await.context("the daemon did not start the command")?)))
    }

    /// Dropping the future hangs up, which ends the command.
    pub async fn converse(self, Ends { stdin, stdout, stderr, resizes }: Ends<'_>) -> Result<Ending> {
        let (from_daemon, to_daemon) = tokio::io::split(self.0);
        let (window, has_terminal) = (Window::default(), resizes.is_some());
        let receive = async {
            let mut frames = Frames::new(from_daemon, frame::FROM_GUEST);
            loop {
                let frame = frames.next().await.context("lost the connection to the daemon; the command was ended")?;
                match frame.parse()? {
                    Output::Stdout(bytes) => stdout.write_all(bytes).await?,
                    Output::Stderr(bytes) => stderr.write_all(bytes).await?,
                    Output::Consumed(count) => window.give_back(count),
                    Output::Notice(notice) => {
                        terminal::note(format_args!("note: {notice}"));
                        // In raw mode a new line does not return the cursor.
                        if has_terminal && console::user_attended_stderr() {
                            stderr.write_all(b"\r").await?;
                        }
                    }
                    Output::Ended(ending) => return Ok(ending),
                }
            }
        };
        tokio::select! {
            ending = receive => ending,
            Err(error) = send(to_daemon, stdin, resizes, &window) => Err(error).context("cannot read the input"),
        }
    }
}

/// Fails only if the input does. If the daemon goes, the receiving side says why.
async fn send(
    mut daemon: impl AsyncWrite + Unpin,
    mut stdin: Option<&mut (dyn AsyncRead + Unpin)>,
    mut resizes: Option<mpsc::Receiver<WindowSize>>,
    window: &Window,
) -> io::Result<()> {
    let mut buffer = Vec::new();
    loop {
        let read = async {
            let stdin = stdin.as_mut()?;
            window.room_for(CHUNK).await;
            buffer.resize(CHUNK, 0);
            Some(stdin.read(&mut buffer).await)
        };
        let message = tokio::select! {
            Some(size) = async { resizes.as_mut()?.recv().await } => Input::Resize(size),
            Some(length) = read => match length? {
                0 => Input::EndOfStdin,
                length => Input::Stdin(&buffer[..length]),
            },
            else => return Ok(()),
        };
        match message {
            Input::Stdin(bytes) => window.take(bytes.len()).await,
            Input::EndOfStdin => stdin = None,
            Input::Resize(_) => {}
        }
        if frame::send(&mut daemon, &message).await.is_err() {
            return Ok(());
        }
    }
}
