//! Serving the host: one session at a time, and a task for each request in it.

use std::io;
use std::rc::Rc;

use rigs_protocol::frame::{self, Frames};
use rigs_protocol::handshake::{self, Nonce};
use rigs_protocol::{Reply, Request, mux};
use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt, BufStream};

use crate::port::Port;
use crate::{Agent, desktop, exec, identity, network, ports, stale, storage, surface};

/// A virtio-serial port delivers at most one page for each read.
const PAGE: usize = 4096;

pub async fn serve(agent: Rc<Agent>) -> anyhow::Result<()> {
    let mut bell = Port::open(rigs_protocol::Port::Bell)?;
    let mut channel = Port::open(rigs_protocol::Port::Session)?;
    let mut nonce = ring(&mut bell).await?;
    loop {
        // Dropping a session closes its streams, which ends its foreground commands.
        let session = async {
            let _ = session(&agent, &mut channel, nonce).await;
            // A host that is still there must not wait for answers that will never come.
            let _ = channel.write_all(&mux::FAREWELL).await;
            std::future::pending().await
        };
        nonce = tokio::select! { biased; next = ring(&mut bell) => next?, never = session => never };
    }
}

async fn ring(bell: &mut Port) -> io::Result<Nonce> {
    let mut heard = Vec::with_capacity(PAGE);
    loop {
        bell.read_buf(&mut heard).await?;
        if let Some(nonce) = Nonce::last_in(&heard) {
            return Ok(nonce);
        }
    }
}

async fn session(agent: &Rc<Agent>, port: &mut Port, nonce: Nonce) -> io::Result<()> {
    port.ends_with_host = false;
    let mut channel = BufStream::with_capacity(PAGE, PAGE, port);
    handshake::answer(&mut channel, nonce).await?;
    channel.get_mut().ends_with_host = true;
    mux::guest(channel, |stream| drop(tokio::task::spawn_local(request(agent.clone(), stream)))).await;
    Ok(())
}

async fn request(agent: Rc<Agent>, stream: mux::Stream) -> io::Result<()> {
    let (reader, mut writer) = tokio::io::split(stream);
    let mut frames = Frames::new(reader, frame::TO_GUEST);
    let outcome = match frames.next().await?.parse()? {
        Request::Exec(command) => {
            let outcome = exec::run(&agent.processes, command, frames, writer).await;
            agent.processes.writeback.after_a_command(agent.processes.worktree.folder().is_some());
            return outcome;
        }
        Request::MakeWorktree(name) => {
            let account = agent.processes.accounts.find(None).map_err(anyhow::Error::msg);
            return reply(&mut writer, account.and_then(|it| agent.processes.worktree.make(&name, &it))).await;
        }
        Request::Background { pid, kill } => {
            return reply(&mut writer, agent.processes.background.status(pid, kill).await).await;
        }
        Request::Activity => return reply(&mut writer, agent.processes.activity()).await,
        Request::Dial(port) => return ports::dial(port, frames.into_inner().unsplit(writer)).await,
        Request::Ports(known) => tokio::select! {
            ports = ports::changed(&agent.processes, known) => return reply(&mut writer, Ok(ports)).await,
            _hang_up = frames.next() => return Ok(()),
        },
        Request::AttachBrowser => return agent.browser.attach(frames.into_inner(), writer).await,
        Request::Desktop(ask) => return desktop::relay(ask, frames.into_inner().unsplit(writer)).await,
        Request::Install(files) => surface::install(&agent, &files),
        Request::EndStaleConnections => stale::end_connections(),
        Request::Furnish { authorities, files } => network::furnish(&authorities, &files),
        Request::Identify { identity, entropy, now } => identity::assume(&identity, entropy, now),
        Request::SetHostName(name) => identity::set_host_name(&name),
        Request::SetClock(now) => identity::set_clock(now),
        Request::GrowDisk(bytes) => tokio::task::spawn_blocking(move || storage::grow(bytes)).await?,
        Request::Sync => Ok(tokio::task::spawn_blocking(rustix::fs::sync).await?),
        Request::Setup { key, jobs } => agent.jobs.set_up(&agent, key, jobs).await,
        Request::Services(services) => {
            agent.jobs.keep_running(&agent, services);
            Ok(())
        }
    };
    reply(&mut writer, outcome).await
}

async fn reply<T: Serialize>(writer: &mut (impl AsyncWrite + Unpin), outcome: anyhow::Result<T>) -> io::Result<()> {
    let reply: Reply<T> = outcome.map_err(|error| format!("{error:#}"));
    frame::send(writer, &reply).await
}
