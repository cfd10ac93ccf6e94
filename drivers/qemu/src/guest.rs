//! A session with a guest's agent. Nothing that it says is trusted, and it may never answer.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use rigs_protocol::exec::{CHUNK, Ending, Exec, Input, Output, Window};
use rigs_protocol::frame::{self, Frames};
use rigs_protocol::handshake::{self, Nonce};
use rigs_protocol::mux::{self, MAX_DIALS, MAX_STREAMS, Opener, Stream};
use rigs_protocol::{Reply, Request};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufStream, ReadHalf, WriteHalf};
use tokio::net::UnixStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::vm::Monitor;

pub const SESSION_SOCKET: &str = "session.sock";
pub const BELL_SOCKET: &str = "bell.sock";

const PATIENCE: Duration = Duration::from_secs(60);
/// An answer can be lost to the last daemon's connection, which QEMU may not have let go of yet.
const FIRST_RING: Duration = Duration::from_millis(400);
/// A port can stay mute until its connection is replaced. That is tried once, since a stopped QEMU accepts none.
const RING_AFTER_REPLUGGING: Duration = FIRST_RING.saturating_mul(8);
const LONGEST_RING: Duration = Duration::from_secs(8);
const LONGEST_COMPLAINT: usize = 500;
const LONGEST_OUTPUT: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("its agent is from another version of rigctl")]
pub struct OtherVersion;

#[derive(Clone)]
pub struct Guest {
    opener: Opener,
    /// Execs may not take the last few streams, which the machine's own task needs.
    exec_slots: Arc<Semaphore>,
    dial_slots: Arc<Semaphore>,
    ended: CancellationToken,
    clock_set: Arc<Mutex<Option<(Instant, SystemTime)>>>,
    /// For a desktop's input, which must not wait for the machine's task. QEMU takes the next when this one has closed.
    pub(crate) input: Arc<tokio::sync::Mutex<Option<Monitor>>>,
}

/// A running command. Dropping it ends the command's process tree.
pub struct ExecStream {
    pub output: Frames<ReadHalf<Stream>>,
    pub input: WriteHalf<Stream>,
    pub slot: ExecSlot,
}

/// To be kept for as long as the stream is.
pub type ExecSlot = OwnedSemaphorePermit;

pub fn connect(socket: &Path) -> io::Result<UnixStream> {
    let stream = rigs_platform::socket::connect(socket)?;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

impl Guest {
    /// Waits for as long as the guest takes.
    pub async fn connect(folder: &Path) -> Result<Self> {
        let plug_in = || {
            io::Result::Ok((
                BufStream::new(connect(&folder.join(SESSION_SOCKET))?),
                connect(&folder.join(BELL_SOCKET))?,
            ))
        };
        let (mut channel, mut bell) = plug_in()?;
        let mut patience = FIRST_RING;
        let version = loop {
            let nonce = Nonce::new(rigs_platform::crypto::random());
            bell.write_all(nonce.as_bytes()).await?;
            match timeout(patience, handshake::greet(&mut channel, nonce)).await {
                Ok(version) => break version?,
                Err(_) => patience = LONGEST_RING.min(2 * patience),
            }
            if patience == RING_AFTER_REPLUGGING {
                (channel, bell) = plug_in()?;
            }
        };
        anyhow::ensure!(version == rigs_protocol::VERSION, OtherVersion);

        let (opener, pump) = mux::host(channel);
        let ended = CancellationToken::new();
        let guard = ended.clone().drop_guard();
        let input = Arc::<tokio::sync::Mutex<_>>::default();
        let (pumping, unplugged) =
            (ended.clone().run_until_cancelled_owned(async move { (pump.await, drop(guard)) }), input.clone());
        tokio::spawn(async move { (pumping.await, *unplugged.lock().await = None) });
        let [exec_slots, dial_slots] = [MAX_STREAMS - 8, MAX_DIALS].map(|slots| Arc::new(Semaphore::new(slots)));
        Ok(Self { opener, exec_slots, dial_slots, ended, clock_set: Arc::default(), input })
    }

    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }

    pub fn is_live(&self) -> bool {
        !self.ended.is_cancelled()
    }

    /// Fails every command that is in flight.
    pub fn hang_up(&self) {
        self.ended.cancel();
    }

    async fn open(&self, request: &Request) -> io::Result<(Frames<ReadHalf<Stream>>, WriteHalf<Stream>)> {
        let (reader, mut writer) = tokio::io::split(self.opener.open().await?);
        frame::send(&mut writer, request).await?;
        Ok((Frames::new(reader, frame::FROM_GUEST), writer))
    }

    /// The outer error is the session's, and the inner one the agent's.
    pub async fn ask_patiently<T: DeserializeOwned>(&self, request: &Request) -> Result<Reply<T>> {
        let exchange = async { self.open(request).await?.0.next().await?.parse::<Reply<T>>() };
        let reply = exchange.await.context("the session with the guest ended")?;
        Ok(reply.map_err(|text| text.chars().filter(|it| !it.is_control()).take(LONGEST_COMPLAINT).collect()))
    }

    pub async fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let reply = timeout(PATIENCE, self.ask_patiently(&request)).await.context("the guest does not answer")?;
        reply?.map_err(|complaint| anyhow!(complaint))
    }

    /// Beyond the limit of commands at once, waits its turn.
    pub async fn exec(&self, exec: Exec) -> Result<ExecStream> {
        let slot = self.exec_slots.clone().acquire_owned().await?;
        let (output, input) = self.open(&Request::Exec(exec)).await.context("the session with the guest ended")?;
        Ok(ExecStream { output, input, slot })
    }

    /// Runs a command for its effect.
    pub async fn run(&self, exec: Exec) -> Result<Ending> {
        Ok(self.output(exec).await?.0)
    }

    /// Runs a command for the start of its standard output.
    pub async fn output(&self, exec: Exec) -> Result<(Ending, Vec<u8>)> {
        let (mut stream, mut stdout) = (self.exec(exec).await?, Vec::new());
        let ending = async {
            loop {
                match stream.output.next().await?.parse()? {
                    Output::Ended(ending) => return anyhow::Ok((ending, stdout)),
                    Output::Stdout(bytes) if stdout.len() < LONGEST_OUTPUT => stdout.extend(bytes),
                    _ => {}
                }
            }
        };
        timeout(PATIENCE, ending).await.context("the guest does not answer")?
    }

    /// Runs a command with blocking code at the other end of its input and output. If it fails, its stderr says why.
    pub async fn converse<T: Send + 'static>(
        &self,
        exec: Exec,
        talk: impl FnOnce(std::os::unix::net::UnixStream) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (ExecStream { mut output, mut input, slot: _slot }, window) = (self.exec(exec).await?, Window::default());
        let (ours, theirs) = UnixStream::pair()?;
        let ((mut from_host, mut to_host), theirs) = (ours.into_split(), theirs.into_std()?);
        theirs.set_nonblocking(false)?;
        let talking = crate::blocking(move || talk(theirs));
        let inward = async {
            let mut buffer = vec![0; CHUNK];
            while let length @ 1.. = from_host.read(&mut buffer).await? {
                window.take(length).await;
                frame::send(&mut input, &Input::Stdin(&buffer[..length])).await?;
            }
            std::future::pending::<io::Result<()>>().await
        };
        let outward = async {
            let mut complaint = Vec::new();
            loop {
                match output.next().await.context("the session with the guest ended")?.parse()? {
                    Output::Stdout(bytes) => _ = to_host.write_all(bytes).await,
                    Output::Stderr(bytes) => complaint.extend(bytes.iter().take(LONGEST_COMPLAINT - complaint.len())),
                    Output::Consumed(count) => window.give_back(count),
                    Output::Ended(Ending::Exited(0)) => return Ok(()),
                    Output::Ended(ending) => {
                        let said = String::from_utf8_lossy(complaint.trim_ascii());
                        let why = ending.complaint().unwrap_or(if said.is_empty() { "it was killed" } else { &said });
                        bail!(
                            "in the rig: {}",
                            why.chars()
                                .filter(|it| *it == '\n' || !it.is_control())
                                .take(LONGEST_COMPLAINT)
                                .collect::<String>()
                        )
                    }
                    Output::Notice(_) => {}
                }
            }
        };
        let guests_part = async {
            tokio::select! { ended = outward => ended, Err(error) = inward => Err(error.into()) }
        };
        tokio::pin!(talking);
        let ended = tokio::select! { ended = guests_part => ended, talked = &mut talking => return talked };
        // A `talk` that is still waiting for the guest ends with the socket.
        drop((from_host, to_host));
        ended?;
        talking.await
    }

    /// `None` if nothing listens. Beyond the limit of connections at once, waits its turn.
    pub async fn dial(&self, port: u16) -> Option<(Stream, OwnedSemaphorePermit)> {
        let slot = self.dial_slots.clone().acquire_owned().await.ok()?;
        let mut stream = self.stream(&Request::Dial(port)).await?;
        (stream.read_u8().await.ok()? == rigs_protocol::DIALLED).then_some((stream, slot))
    }

    /// For a request after which the stream carries something else than frames.
    pub async fn stream(&self, request: &Request) -> Option<Stream> {
        let mut stream = self.opener.open().await.ok()?;
        frame::send(&mut stream, request).await.ok().map(|()| stream)
    }

    /// Sends a request that carries the time.
    pub async fn tell_time(&self, request: impl FnOnce(SystemTime) -> Request) -> Result<()> {
        let (instant, now) = (Instant::now(), SystemTime::now());
        self.ask::<()>(request(now)).await?;
        *self.clock_set.lock().unwrap() = Some((instant, now));
        Ok(())
    }

    /// Whether the host has slept, or its clock has been stepped, since the guest's was set.
    pub fn clock_is_stale(&self) -> bool {
        self.clock_set.lock().unwrap().is_none_or(|(instant, wall)| {
            let drift = (wall + instant.elapsed()).elapsed().unwrap_or_else(|ahead| ahead.duration());
            drift > Duration::from_millis(250)
        })
    }
}
