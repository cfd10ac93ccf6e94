//! The web UI. The page in `page/` is a client like any other: it writes records and sends actions.
//!
//! The [`front`] stands between a browser and the API. The other modules do what a browser cannot: read manifests, hold
//! many watches on one connection, and reach the image cache.

mod assets;
mod front;
mod images;
mod manifests;
mod sessions;
mod streams;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
pub use front::Scheme;
use rigs_client::Home;

use crate::sessions::Sessions;

#[derive(Clone)]
pub struct Web {
    home: Home,
    sessions: Arc<Sessions>,
    builds: images::Builds,
}

impl Web {
    /// `secret` seals the sessions.
    pub fn new(home: &Home, address: SocketAddr, secret: &str) -> Self {
        Self { home: home.clone(), sessions: Sessions::new(address, secret).into(), builds: Default::default() }
    }

    /// For the daemon to put behind its authentication and its table of roles.
    pub fn routes(&self) -> Router {
        Router::new()
            .route("/daemon/logins", post(sessions::invite))
            .route("/v1/workspaces/{workspace}/manifests/plan", post(manifests::plan))
            .route("/v1/workspaces/{workspace}/manifests/yaml", post(manifests::yaml))
            .route("/v1/workspaces/{workspace}/images", post(images::import))
            .route("/v1/host/images", get(images::list))
            .route("/v1/host/images/{name}", post(images::build))
            .with_state(self.clone())
    }
}
