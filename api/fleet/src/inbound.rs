//! Requests from other hosts. Each vouches for the principal that it names.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::response::IntoResponse;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rigs_access::Principal;
use rigs_controllers::{Controllers, Fleet};
use rigs_records::ApiError;
use tokio::io::{self, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream, copy_buf, duplex, sink, split};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::peers::{BUFFER, HANDSHAKE_TIMEOUT, tune};
use crate::{PRINCIPAL_HEADER, Peers, doors, tls};

/// `routes` expect a [`Principal`], and check its role.
pub fn serve(peers: &Peers, listener: TcpListener, routes: Router, controllers: Arc<Controllers>) -> Result<()> {
    let (fleet, members) = (peers.fleet.clone(), peers.fleet.clone());
    let acceptor = peers.identity.acceptor(move |shown| members.host_with(shown).is_some())?;
    let routes = routes.merge(doors::router(controllers)).with_state(());
    let hidden_from_guests = rigs_gate::OwnPort::new(listener.local_addr()?.port());
    tokio::spawn(async move {
        let _hidden = hidden_from_guests;
        loop {
            let Ok((stream, address)) = listener.accept().await else {
                // Most likely there are no descriptors left.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let served = serve_connection(stream, acceptor.clone(), fleet.clone(), routes.clone());
            tokio::spawn(async move { served.await.inspect_err(|error| tracing::debug!(%address, "{error:#}")) });
        }
    });
    Ok(())
}

async fn serve_connection(stream: TcpStream, acceptor: TlsAcceptor, fleet: Arc<Fleet>, routes: Router) -> Result<()> {
    tune(&stream)?;
    let stream = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await??;
    let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).context("it has no certificate")?;
    let (fingerprint, routes) = (tls::fingerprint(shown), TowerToHyperService::new(routes));
    let service = service_fn(move |mut request: Request<Incoming>| {
        // For each request, since a connection can outlast its host's membership.
        let admitted = fleet.host_with(&fingerprint).and_then(|host| principal(request.headers(), host)).map(|who| {
            request.extensions_mut().insert(who);
            routes.call(request)
        });
        async move {
            let refusal =
                ApiError::new(StatusCode::FORBIDDEN, "Forbidden", "the host that passed this on is not in the fleet");
            let Some(answer) = admitted else { return Ok::<_, !>(refusal.into_response()) };
            answer.await
        }
    });
    let (pipe, pumped) = duplex(BUFFER);
    tokio::spawn(pump(stream, pumped));
    Ok(http1::Builder::new().serve_connection(TokioIo::new(pipe), service).with_upgrades().await?)
}

/// Routes write to an upgraded connection and drop it, as one may a Unix socket. TLS would keep their last bytes in its
/// buffer, and a close with input unread would reset the connection. So this flushes, and reads on to the end.
async fn pump(stream: impl AsyncRead + AsyncWrite, pipe: DuplexStream) -> io::Result<()> {
    let ((from_peer, mut to_peer), (from_route, mut to_route)) = (split(stream), split(pipe));
    let inward = async {
        let mut from_peer = BufReader::with_capacity(BUFFER, from_peer);
        let _ = copy_buf(&mut from_peer, &mut to_route).await;
        to_route.shutdown().await?;
        copy_buf(&mut from_peer, &mut sink()).await
    };
    let outward = async {
        copy_buf(&mut BufReader::with_capacity(BUFFER, from_route), &mut to_peer).await?;
        to_peer.shutdown().await
    };
    tokio::try_join!(inward, outward).map(drop)
}

fn principal(headers: &HeaderMap, entry: String) -> Option<Principal> {
    let mut who: Principal =
        serde_json::from_slice(&BASE64_STANDARD.decode(headers.get(PRINCIPAL_HEADER)?).ok()?).ok()?;
    who.entry = Some(entry);
    Some(who)
}
