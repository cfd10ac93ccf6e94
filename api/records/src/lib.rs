//! Serves the store as the subset of the Kubernetes REST API that `kube-runtime` and `kubectl` use.
//!
//! In a fleet, [`relay`] serves the same subset from a cluster.
//!
//! Either router trusts its caller: authentication is layered on by whoever exposes it.

mod discovery;
mod error;
mod events;
pub mod limits;
mod openapi;
mod presentation;
mod read;
mod relay;
mod request;
mod selector;
mod table;
#[cfg(test)]
mod tests;
mod watch;
mod write;

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    response::Response,
    routing::{MethodRouter, any, get},
};
pub use error::ApiError;
use http::{Method, StatusCode, header::CONTENT_TYPE};
use rigs_store::Store;
pub use write::read_body;

use crate::request::Call;
pub use crate::request::Subject;

type Result<T, E = ApiError> = std::result::Result<T, E>;

pub fn router(store: Store) -> Router {
    around(any(serve).with_state(store))
}

/// The cluster is asked with the daemon's credential, so nothing but our own kinds gets through.
pub fn relay(cluster: kube::Client) -> Router {
    around(any(relay::relay).with_state(cluster))
}

fn around(records: MethodRouter) -> Router {
    let health = get(async || "ok");
    Router::new()
        .route("/api/{*path}", records.clone())
        .route("/apis/{*path}", records)
        .merge(discovery::router())
        .merge(openapi::router())
        .route("/healthz", health.clone())
        .route("/livez", health.clone())
        .route("/readyz", health)
}

async fn serve(State(store): State<Store>, request: Request) -> Result<Response> {
    let (head, body) = request.into_parts();
    let call = Call::parse(&head)?;
    let has_workspace = call.namespace.is_some() || !call.kind.namespaced;
    match (head.method, call.name.is_some()) {
        (Method::GET, _) if call.options.watch => watch::watch(store, call),
        (Method::GET, true) => read::get(&store, &call),
        (Method::GET, false) => read::list(&store, &call),
        (Method::POST, false) if has_workspace => write::create(&store, call, body).await,
        (Method::PUT, true) => write::replace(&store, call, body).await,
        (Method::PATCH, true) => write::patch(&store, call, body).await,
        (Method::DELETE, true) if !call.status => write::delete(&store, call, body).await,
        (Method::DELETE, false) if has_workspace => write::delete_collection(&store, call, body).await,
        (method, _) => Err(ApiError::method_not_allowed(&method)),
    }
}

fn json_response(status: StatusCode, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
    response
}
