//! One HTTP request on a connection of its own, made as the gate would make it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use http::header::{HOST, USER_AGENT};
use http::{HeaderValue, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rigs_gate::{Gate, Host, Route};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

const TIME_TO_CONNECT: Duration = Duration::from_secs(30);
/// Some forges serve git only to a client that starts its name like this.
const AGENT: HeaderValue = HeaderValue::from_static("git/2 rigs");
const LFS_AGENT: HeaderValue = HeaderValue::from_static("git-lfs/3 rigs");

pub type Body = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;

static TLS: LazyLock<TlsConnector> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = ClientConfig::builder_with_provider(rigs_platform::crypto::provider().into());
    let config = config.with_safe_default_protocol_versions().expect("ring has them");
    Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into()
});

pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

pub fn empty() -> Body {
    full(Bytes::new())
}

pub async fn read(body: Incoming, limit: usize) -> Result<Bytes> {
    Ok(Limited::new(body, limit).collect().await.map_err(|error| anyhow!(error))?.to_bytes())
}

/// Says how a host is reached, or why it may not be.
pub trait Reach: Fn(&Host, u16) -> Result<Route> + Sync {}
impl<F: Fn(&Host, u16) -> Result<Route> + Sync> Reach for F {}

/// The request's URI is absolute. No error holds more of it than its host.
pub async fn send(gate: &Gate, reach: &impl Reach, mut request: Request<Body>) -> Result<Response<Incoming>> {
    let uri = request.uri().clone();
    let (name, is_secure) = (uri.host().context("the URL has no host")?, uri.scheme_str() != Some("http"));
    let (host, port) = (
        Host::parse(name).context("the URL's host is not valid")?,
        uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 }),
    );
    let authority = uri.port().map_or(name.to_owned(), |port| format!("{name}:{port}"));
    request.headers_mut().extend([(HOST, authority.try_into()?), (USER_AGENT, agent_for(uri.path()))]);
    *request.uri_mut() = uri.path_and_query().map_or("/", |path| path.as_str()).parse()?;

    let route = reach(&host, port)?;
    let connect = async {
        let stream = gate.dial(&host, port, route).await?;
        match is_secure {
            true => handshake(TLS.connect(name.to_owned().try_into()?, stream).await?).await,
            false => handshake(stream).await,
        }
    };
    let connected = tokio::time::timeout(TIME_TO_CONNECT, connect).await.context("it does not answer").flatten();
    let mut sender = connected.with_context(|| format!("cannot connect to {host}:{port}"))?;
    sender.send_request(request).await.with_context(|| format!("lost the connection to {host}"))
}

/// A repository or its owner may be named `lfs` too.
fn agent_for(path: &str) -> HeaderValue {
    let is_gits = ["/info/refs", "/git-upload-pack", "/git-receive-pack"].iter().any(|end| path.ends_with(end));
    if path.contains("/lfs/") && !is_gits { LFS_AGENT } else { AGENT }
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<hyper::client::conn::http1::SendRequest<Body>> {
    let (sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_named_lfs_is_still_fetched_as_git() {
        for path in ["/shop/lfs/info/refs", "/lfs/shop.git/git-upload-pack", "/shop/lfs/git-receive-pack"] {
            assert_eq!(agent_for(path), AGENT, "{path}");
        }
        assert_eq!(agent_for("/shop/web.git/info/lfs/objects/batch"), LFS_AGENT);
    }
}
