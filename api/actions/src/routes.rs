//! The HTTP routes beside the record API. The daemon puts its authentication in front of them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use futures::StreamExt;
use http::StatusCode;
use http::header::{CONNECTION, CONTENT_TYPE, UPGRADE};
use hyper::upgrade::OnUpgrade;
use rigs_client::{EXEC_PROTOCOL, TETHER_PATH};
use rigs_controllers::Controllers;
use rigs_protocol::exec::Exec;
use rigs_protocol::frame;
use serde_json::json;

use crate::chokepoint::{Action, Chokepoint, Outcome, Target};
use crate::refusal::{Code, Refusal};
use crate::{json, stream};

/// For a caller that gets one answer.
const PATIENCE: Duration = Duration::from_secs(120);
/// `rigctl` asks again, and meanwhile shows what the rig is doing.
const BRIEF_PATIENCE: Duration = Duration::from_millis(500);
const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn router(chokepoint: Chokepoint, controllers: Arc<Controllers>) -> Router {
    let of_a_rig = Router::new()
        .route("/actions", post(act))
        .route("/exec", post(exec))
        .route("/touch", post(touch))
        .route("/log", get(log))
        .layer(DefaultBodyLimit::max(2 * frame::TO_GUEST))
        .with_state(chokepoint);
    Router::new()
        .route(&format!("{TETHER_PATH}/{{token}}"), post(tether))
        .route("/metrics", get(metrics))
        .with_state(controllers)
        .nest("/v1/workspaces/{workspace}/rigs/{rig}", of_a_rig)
}

async fn start(
    chokepoint: &Chokepoint,
    target: &Target,
    exec: Exec,
    patience: Duration,
) -> Result<crate::execution::Execution, Refusal> {
    match chokepoint.act(target, Action::Exec(exec), patience).await? {
        Outcome::Running(execution) => Ok(*execution),
        Outcome::Done => Err(Code::Unavailable.because("the command was not started")),
    }
}

async fn act(State(chokepoint): State<Chokepoint>, Path(target): Path<Target>, body: Bytes) -> Response {
    let answer = async {
        let (exec, stdin) = json::Request::parse(&body)?;
        json::collect(start(&chokepoint, &target, exec, PATIENCE).await?, stdin).await
    };
    match answer.await {
        Ok(answer) => Json(answer).into_response(),
        Err(Refusal { code, message }) => {
            let (code, status) = code.describe();
            (status, Json(json!({"ok": false, "error": {"code": code, "message": message}}))).into_response()
        }
    }
}

async fn exec(
    State(chokepoint): State<Chokepoint>,
    Path(target): Path<Target>,
    upgrade: Option<Extension<OnUpgrade>>,
    headers: http::HeaderMap,
    body: Bytes,
) -> Result<Response, Refusal> {
    let other_version =
        || Code::InvalidAction.because("the daemon is another version of rigctl; run `rigctl stop --keep`");
    let upgrade =
        upgrade.filter(|_| headers.get(UPGRADE).is_some_and(|it| it == EXEC_PROTOCOL)).ok_or_else(other_version)?;
    let exec = serde_json::from_slice(&body).map_err(|_| other_version())?;
    tokio::spawn(stream::relay(upgrade.0, start(&chokepoint, &target, exec, BRIEF_PATIENCE).await?));
    Ok((StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, EXEC_PROTOCOL)]).into_response())
}

async fn touch(State(chokepoint): State<Chokepoint>, Path(target): Path<Target>) -> Result<(), Refusal> {
    chokepoint.act(&target, Action::Touch, BRIEF_PATIENCE).await.map(drop)
}

async fn log(State(chokepoint): State<Chokepoint>, Path(target): Path<Target>) -> Result<Vec<u8>, Refusal> {
    chokepoint.log(&target).await
}

/// The answer never ends. When its caller goes, however that happens, the rigs that carry the token close.
async fn tether(State(controllers): State<Arc<Controllers>>, Path(token): Path<String>) -> Body {
    let held = controllers.tether(token);
    Body::from_stream(futures::stream::pending::<Result<Bytes, Infallible>>().inspect(move |_| {
        let _held = &held;
    }))
}

async fn metrics(State(controllers): State<Arc<Controllers>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, METRICS_TYPE)], controllers.metrics())
}
