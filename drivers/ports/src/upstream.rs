//! Passing one request to a server in a guest, over HTTP/1.1, and its answer back. Neither body is buffered.

use std::sync::{Arc, Mutex};

use http::header::{CONNECTION, COOKIE, HOST, TE, UPGRADE};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri, Version};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::copy_bidirectional_with_sizes;

use crate::{BUFFER, DialError, Door};

const MAX_IDLE: usize = 16;

/// Connections to one port of one guest that wait for another request.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Vec<SendRequest<Incoming>>>>);

impl Pool {
    pub async fn pass(
        &self,
        door: &dyn Door,
        port: u16,
        mut request: Request<Incoming>,
    ) -> Result<Response<Incoming>, DialError> {
        let client = hyper::upgrade::on(&mut request);
        let mut response = loop {
            let idle = self.0.lock().unwrap().pop();
            let was_idle = idle.is_some();
            let mut sender = match idle {
                Some(sender) => sender,
                None => connect(door, port).await?,
            };
            match sender.try_send_request(request).await {
                Ok(response) => {
                    tokio::spawn(self.clone().keep(sender));
                    break response;
                }
                // The server had closed it, and has seen nothing of this request.
                Err(mut failure) => request = failure.take_message().filter(|_| was_idle).ok_or_else(not_http)?,
            }
        };
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            tokio::spawn(join(client, hyper::upgrade::on(&mut response)));
        } else {
            remove_hop_headers(response.headers_mut());
        }
        *response.version_mut() = Version::HTTP_11;
        Ok(response)
    }

    async fn keep(self, mut sender: SendRequest<Incoming>) {
        if sender.ready().await.is_ok()
            && let mut idle = self.0.lock().unwrap()
            && idle.len() < MAX_IDLE
        {
            idle.push(sender);
        }
    }
}

fn not_http() -> DialError {
    DialError::Unavailable("what listens there did not answer in plain HTTP".to_owned())
}

async fn connect(door: &dyn Door, port: u16) -> Result<SendRequest<Incoming>, DialError> {
    let (sender, connection) = http1::handshake(TokioIo::new(door.dial(port).await?)).await.map_err(|_| not_http())?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}

async fn join(client: OnUpgrade, server: OnUpgrade) {
    if let Ok((client, server)) = tokio::try_join!(client, server) {
        let _ =
            copy_bidirectional_with_sizes(&mut TokioIo::new(client), &mut TokioIo::new(server), BUFFER, BUFFER).await;
    }
}

/// Makes a request of any version one of HTTP/1.1. The server sees the `Host` that the client asked for.
pub fn prepare(request: &mut Request<Incoming>, host: HeaderValue, scheme: &'static str) {
    *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    *request.version_mut() = Version::HTTP_11;
    let headers = request.headers_mut();
    let upgrade = headers.get(UPGRADE).cloned();
    remove_hop_headers(headers);
    if let Some(protocol) = upgrade {
        headers.extend([(UPGRADE, protocol), (CONNECTION, HeaderValue::from_static("upgrade"))]);
    }
    // HTTP/2 sends each cookie in a field of its own.
    let cookies: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if let (2.., Ok(joined)) = (cookies.len(), HeaderValue::from_bytes(&cookies.join(&b"; "[..]))) {
        headers.insert(COOKIE, joined);
    }
    headers.insert("x-forwarded-proto", HeaderValue::from_static(scheme));
    headers.insert("x-forwarded-host", host.clone());
    headers.insert(HOST, host);
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    for name in [CONNECTION.as_str(), UPGRADE.as_str(), TE.as_str(), "keep-alive", "proxy-connection"] {
        headers.remove(name);
    }
}
