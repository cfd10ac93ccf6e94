//! A browser rig's browser.

mod randomness;
mod relay;
mod websocket;

use std::fs;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use rigs_protocol::browser::{FOLDER, START, START_PAGE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::spawn_local;

pub use self::randomness::without_wipe_on_fork;
pub use self::relay::Browser;
pub use self::websocket::bridge;
use crate::{Agent, localhost, surface};

pub fn start_if_installed(agent: &Rc<Agent>) -> Result<()> {
    let Ok(page) = fs::read_to_string(Path::new(FOLDER).join(START_PAGE)) else { return Ok(()) };
    localhost::divert().context("diverting localhost")?;
    let listener = std::net::TcpListener::bind(("0.0.0.0", 80))?;
    listener.set_nonblocking(true)?;
    spawn_local(serve_page(TcpListener::from_std(listener)?, page));

    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let (relayer, line) = (agent.clone(), tokio::net::UnixStream::from_std(ours)?);
    let relay = async move { relayer.browser.relay(line).await };
    surface::run(agent, "browser", surface::USER, &format!("{FOLDER}/{START}"), theirs.as_fd(), relay)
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
