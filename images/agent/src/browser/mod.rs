//! A browser rig's browser. It belongs to the machine, not to a session, and the machine ends with it.

mod localhost;
mod relay;
mod websocket;

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use rigs_protocol::browser::{FOLDER, START, START_PAGE};
use rigs_protocol::exec::Exec;
use rustix::system::RebootCommand;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::TcpListener;
use tokio::task::spawn_local;

pub use self::relay::Browser;
pub use self::websocket::bridge;
use crate::descriptor::Descriptor;
use crate::process::Kind;
use crate::{Agent, jobs};

pub fn install(agent: &Rc<Agent>, files: &BTreeMap<String, String>) -> Result<()> {
    fs::create_dir_all(FOLDER)?;
    files.iter().try_for_each(|(name, content)| fs::write(Path::new(FOLDER).join(name), content))?;
    start_if_installed(agent)
}

pub fn start_if_installed(agent: &Rc<Agent>) -> Result<()> {
    let Ok(page) = fs::read_to_string(Path::new(FOLDER).join(START_PAGE)) else { return Ok(()) };
    localhost::divert().context("diverting localhost")?;
    let listener = std::net::TcpListener::bind(("0.0.0.0", 80))?;
    listener.set_nonblocking(true)?;
    spawn_local(serve_page(TcpListener::from_std(listener)?, page));

    let account = agent.processes.accounts.find(Some("rig")).map_err(|cause| anyhow!(cause))?;
    let ((ours, theirs), (log, complaints)) = (UnixStream::pair()?, crate::exec::pipe(&account)?);
    let exec = Exec::new(["/bin/sh", &format!("{FOLDER}/{START}")]);
    let started =
        agent.processes.spawn(Kind::Job, &exec, &account, [theirs.as_fd(), theirs.as_fd(), complaints.as_fd()]);
    let mut process = started.map_err(|ending| anyhow!("the browser {}", jobs::describe(&ending)))?;
    spawn_local(jobs::log_lines(agent.clone(), "browser | ".to_owned(), Descriptor::new(log, Interest::READABLE)?));

    ours.set_nonblocking(true)?;
    let (agent, line) = (agent.clone(), tokio::net::UnixStream::from_std(ours)?);
    spawn_local(async move {
        let cause = tokio::select! {
            ending = process.wait(None) => jobs::describe(&ending),
            () = agent.browser.relay(line) => "no longer answered".to_owned(),
        };
        process.end_tree().await;
        agent.keeper.log(format!("the browser {cause}\n").as_bytes()).await;
        rustix::fs::sync();
        // The host takes it for a crash, and applies the rig's restart policy.
        let _ = rustix::system::reboot(RebootCommand::Restart);
    });
    Ok(())
}

async fn serve_page(listener: TcpListener, page: String) {
    let head = format!("HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\nContent-Length: {}", page.len());
    let answer: Rc<str> = format!("{head}\r\n\r\n{page}").into();
    while let Ok((mut client, _)) = listener.accept().await {
        let answer = answer.clone();
        spawn_local(async move {
            let mut request = vec![0; 16 << 10];
            while let Ok(1..) = client.read(&mut request).await {
                let _ = client.write_all(answer.as_bytes()).await;
            }
        });
    }
}
