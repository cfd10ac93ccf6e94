//! MCP over streamable HTTP, at the daemon's `/mcp`. It keeps no sessions: each request stands on its own token.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::map_request_with_state;
use http::StatusCode;
use rigs_client::{AGENT_HEADER, CONVERSATION_HEADER, Client, DEFAULT_AGENT, Home, WORKSPACE_HEADER, WORKTREE_HEADER};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use crate::agent::Agent;
use crate::server::Server;

/// The caller's token has been checked before a request gets here.
pub fn router(home: Home) -> Router {
    // No web page may call this. The Host needs no check of its own: a page that rebinds a name has no token.
    let config = StreamableHttpServerConfig::default().with_legacy_session_mode(false).with_json_response(true);
    let config = config.enforce_origin_validation().disable_allowed_hosts().with_max_request_body_bytes(16 << 20);
    let service = StreamableHttpService::new(|| Ok(Server(None)), Arc::new(NeverSessionManager::default()), config);
    Router::new().route_service("/mcp", service).route_layer(map_request_with_state(home, as_agent))
}

/// A person's token steps down to an agent, as it does in `rigctl mcp`.
async fn as_agent(State(home): State<Home>, mut request: Request) -> Result<Request, (StatusCode, String)> {
    let mut headers = http::HeaderMap::from_iter([(
        http::HeaderName::from_static(AGENT_HEADER),
        http::HeaderValue::from_static(DEFAULT_AGENT),
    )]);
    for name in ["authorization", AGENT_HEADER, CONVERSATION_HEADER, WORKSPACE_HEADER, WORKTREE_HEADER] {
        headers.extend(request.headers().get(name).map(|value| (http::HeaderName::from_static(name), value.clone())));
    }
    let agent = Agent::identify(Client::with_headers(&home, headers)).await;
    request
        .extensions_mut()
        .insert(agent.map_err(|error| (error.status().unwrap_or(StatusCode::BAD_GATEWAY), error.to_string()))?);
    Ok(request)
}
