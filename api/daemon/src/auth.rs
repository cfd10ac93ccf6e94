//! Nothing is served without a token, on the Unix socket either.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    middleware::map_request_with_state,
};
use http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use rigs_records::ApiError;
use ring::digest::{Digest, SHA256, digest};

/// Who made a request. Every authenticated request carries one as an extension.
#[derive(Clone, Debug)]
pub struct Principal {
    pub name: Arc<str>,
}

pub(crate) fn require_token(routes: Router, admin_token: &str) -> Router {
    let admin = (digest(&SHA256, admin_token.as_bytes()), Principal { name: "admin".into() });
    let routes = routes.fallback(async || ApiError::no_such_path());
    // Giving the state now builds each route once, rather than for every request.
    routes.layer(map_request_with_state(admin, authenticate)).with_state(())
}

pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

async fn authenticate(
    State((hash, admin)): State<(Digest, Principal)>,
    mut request: Request,
) -> Result<Request, ApiError> {
    // Comparing hashes lets the time taken say nothing about the token.
    if bearer_token(request.headers()).is_none_or(|token| digest(&SHA256, token.as_bytes()).as_ref() != hash.as_ref()) {
        let message = "the token is missing or not valid; check RIG_TOKEN, or run `rigctl kubeconfig` again";
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, "Unauthorized", message));
    }
    request.extensions_mut().insert(admin);
    Ok(request)
}
