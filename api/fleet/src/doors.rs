//! Connections to the ports of a guest on another host, for forwards and dev domains.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::StatusCode;
use http::header::{CONNECTION, UPGRADE};
use hyper_util::rt::TokioIo;
use rigs_access::Principal;
use rigs_controllers::{Controllers, Doors};
use rigs_driver::Id;
use rigs_ports::{DialError, Door, Line};

use crate::Peers;
use crate::peers::splice;

const PATH: &str = "/peer/ports";
const PROTOCOL: &str = "rigs-port/1";
const NOT_LISTENING: StatusCode = StatusCode::CONFLICT;
const MAX_COMPLAINT: usize = 4096;

struct Remote {
    peers: Arc<Peers>,
    host: String,
    machine: Id,
}

pub fn through(peers: Arc<Peers>) -> Doors {
    Box::new(move |host, machine| Arc::new(Remote { peers: peers.clone(), host: host.to_owned(), machine }))
}

impl Remote {
    async fn connect(&self, port: u16) -> anyhow::Result<Result<Box<dyn Line>, DialError>> {
        let request = http::Request::post(format!("{PATH}/{}/{port}", self.machine));
        let request = request.header(CONNECTION, "upgrade").header(UPGRADE, PROTOCOL).body(Body::empty())?;
        let answer = self.peers.send(&self.host, &Principal::owner(), request).await?;
        Ok(match answer.status() {
            StatusCode::SWITCHING_PROTOCOLS => Ok(Box::new(TokioIo::new(hyper::upgrade::on(answer).await?))),
            NOT_LISTENING => Err(DialError::NotListening),
            _ => {
                let complaint = axum::body::to_bytes(answer.into_body(), MAX_COMPLAINT).await?;
                Err(DialError::Unavailable(String::from_utf8_lossy(&complaint).into_owned()))
            }
        })
    }
}

impl Door for Remote {
    fn dial(&self, port: u16) -> BoxFuture<'_, Result<Box<dyn Line>, DialError>> {
        let unreachable =
            |error| Err(DialError::Unavailable(format!("cannot reach the host {}: {error:#}", self.host)));
        self.connect(port).map(move |outcome| outcome.unwrap_or_else(unreachable)).boxed()
    }
}

/// The other end. It is served only to hosts, and [`crate::routing`] never passes a request on to it.
pub fn router(controllers: Arc<Controllers>) -> Router {
    Router::new().route(&format!("{PATH}/{{machine}}/{{port}}"), post(dial)).with_state(controllers)
}

async fn dial(
    State(controllers): State<Arc<Controllers>>,
    Path((machine, port)): Path<(String, u16)>,
    request: Request,
) -> Response {
    let Some(door) = Id::parse(&machine).and_then(|machine| controllers.door(&machine)) else {
        return (StatusCode::NOT_FOUND, "its host has no such machine").into_response();
    };
    match door.dial(port).await {
        Ok(line) => {
            tokio::spawn(splice(hyper::upgrade::on(request), line));
            (StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, PROTOCOL)]).into_response()
        }
        Err(DialError::NotListening) => NOT_LISTENING.into_response(),
        Err(DialError::Unavailable(cause)) => (StatusCode::SERVICE_UNAVAILABLE, cause).into_response(),
    }
}
