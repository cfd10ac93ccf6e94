//! What stands between a browser and the API: the page, the checks of `Host` and `Origin`, and sessions.

use std::net::IpAddr;
use std::time::SystemTime;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::map_request_with_state;
use axum::routing::{get, post};
use http::header::{AUTHORIZATION, HOST, ORIGIN, SEC_WEBSOCKET_PROTOCOL};
use http::uri::Authority;
use http::{HeaderMap, StatusCode};
use rigs_access::Tokens;
use rigs_records::ApiError;

use crate::sessions::{self, PREFIX};
use crate::{Web, assets, streams};

/// The other routes include the kubeconfig and the links, which would outlast the session.
pub fn is_open_to_sessions(path: &str) -> bool {
    ["/api/", "/apis/", "/v1/", "/rig/", "/ui/"].iter().any(|start| path.starts_with(start))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scheme {
    /// On loopback, and for the page alone.
    Http,
    Https,
}

impl Web {
    /// `api` does its own authentication.
    pub fn in_front_of(&self, api: Router, scheme: Scheme) -> Router {
        Router::new()
            .route("/ui/sessions", post(sessions::log_in).layer(DefaultBodyLimit::max(1024)).with_state(self.clone()))
            .route("/ui/streams", get(streams::serve).with_state(api.clone()))
            .merge(assets::routes())
            .fallback_service(api)
            .layer(map_request_with_state((self.clone(), scheme), admit))
            .with_state(())
    }
}

async fn admit(State((web, scheme)): State<(Web, Scheme)>, mut request: Request) -> Result<Request, ApiError> {
    let forbidden = |why| ApiError::new(StatusCode::FORBIDDEN, "Forbidden", why);
    check_origin(scheme, request.headers()).map_err(forbidden)?;
    match session_in(request.headers()) {
        Some(_) if !is_open_to_sessions(request.uri().path()) => {
            return Err(forbidden("a browser's session cannot do this; use rigctl"));
        }
        Some(session) => {
            let token = web.sessions.token_of(session, SystemTime::now()).unwrap_or_default();
            request.headers_mut().insert(AUTHORIZATION, format!("Bearer {token}").parse().expect("it was a header"));
        }
        None if scheme == Scheme::Http => drop(request.headers_mut().remove(AUTHORIZATION)),
        None => {}
    }
    Ok(request)
}

/// A page can set no header on a WebSocket but its list of protocols.
fn session_in(headers: &HeaderMap) -> Option<&str> {
    let protocols = headers.get(SEC_WEBSOCKET_PROTOCOL).and_then(|it| it.to_str().ok()).unwrap_or_default();
    Tokens::bearer(headers).into_iter().chain(protocols.split(',').map(str::trim)).find(|it| it.starts_with(PREFIX))
}

/// Any port will do, since a tunnel has its own. Under TLS it is the certificate that stops a rebound name.
fn check_origin(scheme: Scheme, headers: &HeaderMap) -> Result<(), &'static str> {
    let host = headers.get(HOST).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let is_loopback = |name: &str| {
        name == "localhost" || name.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
    };
    let own = match scheme {
        Scheme::Http if !host.parse().is_ok_and(|it: Authority| is_loopback(it.host())) => {
            return Err("plain HTTP is served only as localhost or a loopback address; use https");
        }
        Scheme::Http => "http://",
        Scheme::Https => "https://",
    };
    match headers.get(ORIGIN) {
        Some(origin) if origin.as_bytes().strip_prefix(own.as_bytes()) != Some(host.as_bytes()) => {
            Err("only the daemon's own page may call it from a browser")
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_pages_own_origin_and_only_loopback_names_pass() {
        let passes = |scheme, host: &str, origin: &str| {
            let given = [(HOST, host), (ORIGIN, origin)].into_iter().filter(|(_, value)| !value.is_empty());
            check_origin(scheme, &given.map(|(name, value)| (name, value.parse().unwrap())).collect()).is_ok()
        };
        assert!(passes(Scheme::Http, "localhost:7", "http://localhost:7") && passes(Scheme::Http, "[::1]:7", ""));
        assert!(passes(Scheme::Https, "rigs.example", "https://rigs.example"));
        for origin in ["http://localhost:3000", "http://localhost:70", "https://localhost:7", "null"] {
            assert!(!passes(Scheme::Http, "localhost:7", origin), "{origin}");
        }
        for host in ["", "shop.localhost:7", "localhost.example:7", "127.0.0.1.example", "192.0.2.7:7"] {
            assert!(!passes(Scheme::Http, host, ""), "{host}");
        }
    }
}
