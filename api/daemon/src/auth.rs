//! Nothing is served without a token, on the Unix socket either, and nothing to a token that has been revoked.

use axum::{
    Extension, Router,
    body::{Body, HttpBody},
    extract::{MatchedPath, RawPathParams, Request, State},
    middleware::{Next, from_fn_with_state, map_request},
    response::Response,
};
use futures::StreamExt;
use http::StatusCode;
use rigs_access::{Denial, Principal, Tokens, routes};
use rigs_records::ApiError;

pub(crate) fn require_token(routes: Router, tokens: Tokens) -> Router {
    let routes = routes.fallback(async || ApiError::no_such_path());
    // Giving the state now builds each route once, rather than for every request.
    routes.layer(from_fn_with_state(tokens, authenticate)).with_state(())
}

/// For the routes outside the record API, which has a guard of its own.
pub(crate) fn require_role(routes: Router) -> Router {
    routes.route_layer(map_request(authorize))
}

fn unauthorized() -> ApiError {
    let message = "the token is missing or not valid; check RIG_TOKEN, or run `rigctl kubeconfig` again";
    ApiError::new(StatusCode::UNAUTHORIZED, "Unauthorized", message)
}

fn forbidden(why: String) -> ApiError {
    ApiError::new(StatusCode::FORBIDDEN, "Forbidden", why)
}

/// An answer that comes before the body has ends the connection, and with it the client's next request.
async fn with_small_body_read(request: Request) -> Result<Request, ApiError> {
    const SMALL: u64 = 64 << 10;
    if !matches!(request.body().size_hint().exact(), Some(1..=SMALL)) {
        return Ok(request);
    }
    let (head, body) = request.into_parts();
    Ok(Request::from_parts(head, rigs_records::read_body(body).await?.into()))
}

async fn authenticate(State(tokens): State<Tokens>, request: Request, next: Next) -> Result<Response, ApiError> {
    let mut request = with_small_body_read(request).await?;
    let who = tokens.identify(request.headers()).await.map_err(|denial| match denial {
        Denial::Unknown => unauthorized(),
        Denial::Forbidden(why) => forbidden(why),
    })?;
    request.extensions_mut().insert(who.clone());
    if who.token.is_none() {
        return Ok(next.run(request).await);
    }
    let response = tokio::select! { biased; response = next.run(request) => response, () = who.revoked() => return Err(unauthorized()) };
    Ok(response.map(|body| match body.size_hint().exact() {
        Some(_) => body,
        None => Body::from_stream(body.into_data_stream().take_until(who.revoked())),
    }))
}

async fn authorize(
    Extension(who): Extension<Principal>,
    route: MatchedPath,
    parameters: RawPathParams,
    request: Request,
) -> Result<Request, ApiError> {
    let workspace = parameters.iter().find_map(|(name, value)| (name == "workspace").then_some(value));
    routes::check(&who, request.method().as_str(), route.as_str(), workspace).map(|()| request).map_err(forbidden)
}
