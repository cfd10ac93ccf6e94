//! Requests to other hosts, over connections that are kept and used again.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::StatusCode;
use http::header::{AUTHORIZATION, COOKIE, EXPECT};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use rigs_access::Principal;
use rigs_controllers::Fleet;
use rigs_crds::Peer;
use rigs_records::ApiError;
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::{Identity, PRINCIPAL_HEADER};

pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// For each host.
const MAX_IDLE: usize = 8;
pub const BUFFER: usize = 64 << 10;

pub struct Peers {
    pub(crate) fleet: Arc<Fleet>,
    pub(crate) identity: Identity,
    /// By the fingerprint that the other end has shown.
    idle: Mutex<HashMap<String, Vec<SendRequest<Body>>>>,
}

/// A host that vanishes says nothing, and must not hold a command or a rig open for ever.
pub fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, Duration::from_secs(15))?;
    sockopt::set_tcp_keepintvl(stream, Duration::from_secs(5))?;
    Ok(sockopt::set_tcp_keepcnt(stream, 3)?)
}

/// Joins an upgraded connection to another line, until either ends.
pub async fn splice(upgrade: OnUpgrade, mut other: impl AsyncRead + AsyncWrite + Unpin) {
    if let Ok(upgraded) = upgrade.await {
        let _ = tokio::io::copy_bidirectional_with_sizes(&mut TokioIo::new(upgraded), &mut other, BUFFER, BUFFER).await;
    }
}

impl Peers {
    pub fn new(fleet: Arc<Fleet>, identity: Identity) -> Arc<Self> {
        let peers = Arc::new(Self { fleet, identity, idle: Mutex::default() });
        peers.fleet.connect_doors(crate::doors::through(peers.clone()));
        peers
    }

    /// Any request, with its stream or its upgrade. The caller's token stays here.
    pub(crate) async fn forward(self: &Arc<Self>, host: &str, who: &Principal, mut request: Request) -> Response {
        let ours = request.extensions_mut().remove::<OnUpgrade>();
        let mut answer = match self.send(host, who, request).await {
            Ok(answer) => answer,
            Err(error) => {
                let why = format!("cannot reach the host {host}: {error:#}; `rigctl get hosts` says how it is");
                return ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", why).into_response();
            }
        };
        if let (StatusCode::SWITCHING_PROTOCOLS, Some(ours)) = (answer.status(), ours) {
            let (theirs, revoked) = (hyper::upgrade::on(&mut answer), who.revoked());
            tokio::spawn(async move {
                let Ok(theirs) = theirs.await else { return };
                tokio::select! { () = splice(ours, TokioIo::new(theirs)) => {}, () = revoked => {} }
            });
        }
        answer
    }

    pub(crate) async fn send(self: &Arc<Self>, host: &str, who: &Principal, mut request: Request) -> Result<Response> {
        let headers = request.headers_mut();
        [AUTHORIZATION, COOKIE, EXPECT].iter().for_each(|name| _ = headers.remove(name));
        headers.insert(PRINCIPAL_HEADER, BASE64_STANDARD.encode(serde_json::to_vec(who)?).try_into()?);
        let peer = self.fleet.peer(host).context("it is not in the fleet")?;
        let mut sender = match self.take_idle(&peer).filter(|_| !self.fleet.is_lost(host)) {
            Some(sender) => sender,
            None => timeout(HANDSHAKE_TIMEOUT, self.connect(&peer)).await.context("it does not answer")??,
        };
        let answer = sender.send_request(request).await?;
        let peers = self.clone();
        tokio::spawn(async move {
            // It is ready again once the answer has been read to its end, and never after an upgrade.
            if sender.ready().await.is_ok() {
                let mut all = peers.idle.lock().unwrap();
                let idle = all.entry(peer.fingerprint).or_default();
                idle.extend((idle.len() < MAX_IDLE).then_some(sender));
            }
        });
        Ok(answer.map(Body::new))
    }

    fn take_idle(&self, peer: &Peer) -> Option<SendRequest<Body>> {
        let mut all = self.idle.lock().unwrap();
        let idle = all.get_mut(&peer.fingerprint)?;
        idle.retain(SendRequest::is_ready);
        idle.pop()
    }

    async fn connect(&self, peer: &Peer) -> Result<SendRequest<Body>> {
        let address: SocketAddr = peer.address.parse()?;
        let stream = TcpStream::connect(address).await.with_context(|| format!("at {address}"))?;
        tune(&stream)?;
        let stream = self.identity.connector(peer.fingerprint.clone())?.connect(address.ip().into(), stream).await?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender)
    }
}
