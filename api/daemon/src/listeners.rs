//! The ways in: a Unix socket for `rigctl`, and a port. That speaks TLS, and on loopback also plain HTTP, for the web UI.

use std::{
    fs::{self, Permissions},
    io,
    net::{Ipv4Addr, SocketAddr},
    os::unix::fs::PermissionsExt,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rigs_client::Home;
use rigs_web::{Scheme, Web};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream, UnixListener},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use crate::{files, tls::Identity};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The first byte of every TLS connection.
const TLS_HANDSHAKE: u8 = 22;

pub(crate) struct Listeners {
    unix: UnixListener,
    tcp: TcpListener,
    pub address: SocketAddr,
    pub identity: Identity,
}

impl Listeners {
    pub async fn bind(home: &Home, address: Option<SocketAddr>) -> Result<Self> {
        let identity = Identity::load_or_create(home)?;
        let tcp = match address {
            Some(address) => TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?,
            None => bind_last_port(home).await?,
        };
        let unix = bind_socket(home).with_context(|| format!("cannot listen on {}", home.socket_file().display()))?;
        Ok(Self { address: tcp.local_addr()?, unix, tcp, identity })
    }

    pub fn serve(self, routes: Router, web: &Web) {
        let Self { unix, tcp, identity, .. } = self;
        let [plain, secure] = [Scheme::Http, Scheme::Https].map(|scheme| web.in_front_of(routes.clone(), scheme));
        tokio::spawn(async move {
            loop {
                let Some((stream, _)) = accepted(unix.accept().await).await else { continue };
                tokio::spawn(serve_connection(stream, routes.clone()));
            }
        });
        tokio::spawn(async move {
            loop {
                let Some((stream, _)) = accepted(tcp.accept().await).await else { continue };
                tokio::spawn(serve_port(stream, identity.acceptor.clone(), plain.clone(), secure.clone()));
            }
        });
    }
}

async fn serve_port(stream: TcpStream, tls: TlsAcceptor, plain: Router, secure: Router) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut first = [0];
    timeout(HANDSHAKE_TIMEOUT, stream.peek(&mut first)).await??;
    if first != [TLS_HANDSHAKE] && stream.local_addr()?.ip().to_canonical().is_loopback() {
        serve_connection(stream, plain).await;
    } else {
        serve_connection(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??, secure).await;
    }
    Ok(())
}

/// Keeping the port keeps the kubeconfigs that name it good across restarts.
async fn bind_last_port(home: &Home) -> Result<TcpListener> {
    let file = home.data.join("port");
    let last = fs::read_to_string(&file).ok().and_then(|port| port.trim().parse().ok()).unwrap_or(0);
    let candidates = [last, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    let listener = TcpListener::bind(&candidates[..]).await.context("cannot listen on loopback")?;
    let port = listener.local_addr()?.port();
    if port != last {
        files::write_private(&file, &format!("{port}\n"))?;
    }
    Ok(listener)
}

fn bind_socket(home: &Home) -> io::Result<UnixListener> {
    let socket = home.socket_file();
    // The lock is ours, so a socket here is a dead daemon's.
    let listener = rigs_platform::socket::listen(&socket)?;
    listener.set_nonblocking(true)?;
    fs::set_permissions(&socket, Permissions::from_mode(0o600))?;
    UnixListener::from_std(listener)
}

/// Pauses after a failure, which is most likely a lack of descriptors, so that the loop does not spin.
async fn accepted<T>(outcome: io::Result<T>) -> Option<T> {
    if let Err(cause) = &outcome {
        tracing::warn!(%cause, "cannot accept a connection");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    outcome.ok()
}

async fn serve_connection(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, routes: Router) {
    let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    if let Err(cause) = connection.with_upgrades().await {
        tracing::debug!(%cause, "a connection ended badly");
    }
}
