//! Connecting to an allowed host: directly, or through the proxy that the host's environment names.

use std::io;
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::inspect::Proxied;
use crate::policy::{Route, is_private};
use crate::{Host, Reason, own_ports};

/// How long one address has to itself before the next is tried too.
const HEAD_START: Duration = Duration::from_millis(250);
/// Behind a proxy the host often has no resolver that answers.
const BRIEF_LOOK_UP: Duration = Duration::from_millis(500);
const LONGEST_PROXY_ANSWER: usize = 16 << 10;

static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);
/// Each takes a thread of the pool that the daemon's other work needs too.
static LOOK_UPS: Semaphore = Semaphore::const_new(256);

pub struct Upstream {
    pub stream: TcpStream,
    /// The narrowest route that allows this connection. A neighbour needs none.
    pub route: Option<Route>,
    /// Set if the stream leads to a proxy that takes plain HTTP requests.
    pub proxied: Option<Proxied>,
}

pub enum Failure {
    Refused(Reason),
    Unreachable,
}

impl From<Reason> for Failure {
    fn from(reason: Reason) -> Self {
        Self::Refused(reason)
    }
}

/// One for each guest.
pub struct Dialler {
    /// Its share of [`LOOK_UPS`], so that names which are slow to resolve hold up only the guest that asks for them.
    look_ups: Semaphore,
}

impl Dialler {
    pub fn new() -> Self {
        Self { look_ups: Semaphore::new(16) }
    }

    pub async fn dial(&self, host: &Host, port: u16, route: Route) -> Result<Upstream, Failure> {
        let admit = |address: &SocketAddr| route.admit(address.ip(), own_ports::includes(*address));
        let addresses = match (route, proxy_for(host, port)) {
            (Route::Pinned(address), _) => vec![SocketAddr::new(address, port)],
            (Route::Found { .. }, None) => self.look_up(host, port).await,
            (Route::Found { .. }, Some(proxy)) => {
                timeout(BRIEF_LOOK_UP, self.look_up(host, port))
                    .await
                    .unwrap_or_default()
                    .iter()
                    .try_for_each(admit)?;
                let (stream, proxied) = through(&proxy, host, port).await.map_err(|cause| {
                    tracing::warn!("the proxy did not connect to {host}:{port}: {cause}");
                    Reason::Proxy
                })?;
                return Ok(Upstream { stream, route: Some(route), proxied });
            }
        };
        let (admitted, refused): (Vec<_>, Vec<_>) = addresses.into_iter().partition(|address| admit(address).is_ok());
        if admitted.is_empty() {
            refused.iter().try_for_each(admit)?;
        }
        let (stream, address) = first_to_answer(admitted).await.ok_or(Failure::Unreachable)?;
        let route =
            if let Route::Found { .. } = route { Route::Found { private: is_private(address.ip()) } } else { route };
        Ok(Upstream { stream, route: Some(route), proxied: None })
    }

    async fn look_up(&self, host: &Host, port: u16) -> Vec<SocketAddr> {
        match host {
            Host::Address(address) => vec![SocketAddr::new(*address, port)],
            Host::Name(name) => {
                let _share = self.look_ups.acquire().await;
                let (turn, target) = (LOOK_UPS.acquire().await, (name.clone(), port));
                // The turn goes with the thread, which runs on even if the guest gives up.
                let found =
                    tokio::task::spawn_blocking(move || (std::net::ToSocketAddrs::to_socket_addrs(&target), turn));
                found.await.ok().and_then(|(addresses, _)| addresses.ok()).into_iter().flatten().collect()
            }
        }
    }
}

async fn first_to_answer(addresses: Vec<SocketAddr>) -> Option<(TcpStream, SocketAddr)> {
    let (mut waiting, mut attempts) = (addresses.into_iter(), FuturesUnordered::new());
    loop {
        attempts.extend(waiting.next().map(|address| async move { Some((connect(address).await.ok()?, address)) }));
        tokio::select! {
            attempt = attempts.next() => if let Some(connected) = attempt? { return Some(connected) },
            () = sleep(HEAD_START), if waiting.len() > 0 => {}
        }
    }
}

async fn connect(address: impl tokio::net::ToSocketAddrs) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn proxy_for(host: &Host, port: u16) -> Option<Intercept> {
    let scheme = if port == 80 { "http" } else { "https" };
    PROXIES.intercept(&format!("{scheme}://{host}:{port}/").parse().ok()?)
}

/// Most proxies open no tunnel to port 80, and take its requests themselves.
async fn through(proxy: &Intercept, host: &Host, port: u16) -> io::Result<(TcpStream, Option<Proxied>)> {
    let uri = proxy.uri();
    if uri.scheme_str() != Some("http") {
        return Err(io::Error::other("only http:// proxies are supported"));
    }
    let mut stream = connect(format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80))).await?;
    let credentials = proxy.basic_auth().and_then(|value| value.to_str().ok());
    let headers = credentials.map(|value| format!("Proxy-Authorization: {value}\r\n")).unwrap_or_default();
    if port == 80 {
        return Ok((stream, Some(Proxied { origin: format!("http://{host}"), headers })));
    }
    stream
        .write_all(format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n{headers}\r\n").as_bytes())
        .await?;
    // Byte by byte, since what follows may be the server's first words.
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\n") && answer.len() < LONGEST_PROXY_ANSWER {
        answer.push(stream.read_u8().await?);
    }
    match String::from_utf8_lossy(&answer).split(' ').nth(1).and_then(|status| status.get(..3)?.parse().ok()) {
        Some(200..300) => Ok((stream, None)),
        status => Err(io::Error::other(format!("it answered with status {}", status.unwrap_or(0)))),
    }
}
