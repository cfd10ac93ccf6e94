//! The HTTP routes beside the record API. The daemon puts its authentication and its table of roles in front of them.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::rejection::QueryRejection;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use futures::StreamExt;
use http::StatusCode;
use http::header::{CONNECTION, CONTENT_TYPE, UPGRADE};
use hyper::upgrade::OnUpgrade;
use kube::ResourceExt;
use kube::api::ListParams;
use rigs_access::Principal;
use rigs_client::{EXEC_PROTOCOL, TETHER_PATH, WHOAMI_PATH, WhoAmI};
use rigs_crds::{Grant, Rig, Surface};
use rigs_verbs::{AccessRequest, Effect};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::chokepoint::{Chokepoint, Intent};
use crate::refusal::{Code, Refusal};
use crate::target::{InConversation, Named, Target, Wish};
use crate::verbs::{BATCH_LIMIT, PATIENCE};
use crate::{human, openapi, stream};

/// `rigctl` asks again, and meanwhile shows what the rig is doing.
const BRIEF_PATIENCE: Duration = Duration::from_millis(500);
const BODY_LIMIT: usize = 16 << 20;
const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Door = State<Chokepoint>;
type Who = Extension<Principal>;

pub fn router(chokepoint: Chokepoint) -> Router {
    let (rig, conversation) =
        ("/v1/workspaces/{workspace}/rigs/{rig}", "/v1/workspaces/{workspace}/conversations/{conversation}");
    let on_named = async |door, who, Path(named), body| act(door, who, Target::Named(named), body).await;
    let on_reused =
        |surface| post(async move |door, who, place, wish, body| reuse(door, who, place, surface, wish, body).await);
    let control = |held| {
        async move |State(door): Door, Extension(who): Who, Path(named)| door.set_control(&who, &named, held).await
    };
    Router::new()
        .route("/v1/openapi.json", get(async || Json(openapi::description())))
        .route(WHOAMI_PATH, get(whoami))
        .route("/v1/workspaces/{workspace}/rigs", get(list))
        .route(&format!("{rig}/actions"), post(on_named))
        .route(&format!("{rig}/exec"), post(exec))
        .route(&format!("{rig}/touch"), post(touch))
        .route(&format!("{rig}/log"), get(log))
        .route(&format!("{rig}/take"), post(control(true)))
        .route(&format!("{rig}/release"), post(control(false)))
        .route(&format!("{rig}/audit"), get(audit))
        .route(&format!("{conversation}/terminal/actions"), on_reused(Surface::Terminal))
        .route(&format!("{conversation}/browser/actions"), on_reused(Surface::Browser))
        .route(&format!("{conversation}/computer/actions"), on_reused(Surface::Computer))
        .route(&format!("{conversation}/android/actions"), on_reused(Surface::Android))
        .route(&format!("{conversation}/ios/actions"), on_reused(Surface::Ios))
        .route(&format!("{conversation}/requests"), post(request_access))
        .route(&format!("{TETHER_PATH}/{{token}}"), post(tether))
        .route("/metrics", get(async |State(door): Door| ([(CONTENT_TYPE, METRICS_TYPE)], door.controllers.metrics())))
        .merge(human::routes(rig))
        .layer(DefaultBodyLimit::max(BODY_LIMIT))
        .with_state(chokepoint)
}

type Sent = Result<Bytes, axum::extract::rejection::BytesRejection>;

fn parse(body: Sent) -> Result<Value, Refusal> {
    let body =
        body.map_err(|_| Code::InvalidAction.because(format!("the request is over {} MiB", BODY_LIMIT >> 20)))?;
    serde_json::from_slice(&body)
        .map_err(|error| Code::InvalidAction.because(format!("the action is not JSON: {error}")))
}

fn answer(outcome: Result<Value, Refusal>) -> Response {
    match outcome {
        Ok(result) => Json(result).into_response(),
        Err(refusal) => (refusal.code.describe().1, Json(refusal.to_json())).into_response(),
    }
}

async fn act(State(door): Door, Extension(who): Who, target: Target, body: Sent) -> Response {
    answer(match parse(body) {
        Ok(Value::Array(batch)) if batch.len() > BATCH_LIMIT => {
            Err(Code::InvalidAction.because(format!("a batch holds at most {BATCH_LIMIT} actions")))
        }
        Ok(Value::Array(batch)) => Ok(door.act_in_turn(&who, &target, &batch).await.into()),
        Ok(action) => door.act(&who, &target, &action).await,
        Err(refusal) => Err(refusal),
    })
}

async fn reuse(
    door: Door,
    who: Who,
    Path(place): Path<InConversation>,
    surface: Surface,
    wish: Result<Query<Wish>, QueryRejection>,
    body: Sent,
) -> Response {
    let suits = |wish: &Wish| {
        (wish.engine.is_none() || surface == Surface::Browser) && (wish.device.is_none() || !surface.is_vm())
    };
    match wish.ok().map(|Query(wish)| wish).filter(suits) {
        Some(wish) => act(door, who, Target::Reused(place, Wish { surface, ..wish }), body).await,
        None => answer(Err(Code::InvalidAction
            .because("a browser takes an `engine` (chromium, firefox or webkit), and a phone a `device`"))),
    }
}

async fn request_access(
    State(door): Door,
    Extension(who): Who,
    Path(place): Path<InConversation>,
    body: Sent,
) -> Response {
    let asking = async {
        let request = serde_path_to_error::deserialize(parse(body)?)
            .map_err(|error| Code::InvalidAction.because(error.to_string()))?;
        let AccessRequest { host, domain, port, reason, rig } = request;
        place.check(&who)?;
        let rig = match rig {
            Some(rig) => door.get(&Named { workspace: place.workspace, rig }).await?,
            None => {
                // The request is for the rig that the next command will run in, so that one is opened now.
                let opening = Intent {
                    classes: &[rigs_crds::ActionClass::EnclosureControl],
                    ..Intent::plain("open", Effect::Observes)
                };
                let target = Target::Reused(place, Wish::default());
                match door.locate(&who, &target).await? {
                    Some(rig) => rig,
                    None => door.pass(&who, &target, &opening, PATIENCE).await?.rig,
                }
            }
        };
        let grant = Grant { rig_uid: String::new(), host, domain, port };
        let text = door.request_access(&who, &rig, grant, &reason.unwrap_or_default(), true).await?;
        Ok(json!({"ok": true, "rig": rig.name_any(), "text": text}))
    };
    answer(asking.await)
}

#[derive(Deserialize)]
struct Copy {
    /// The rig whose files are this command's input.
    from: Option<String>,
}

async fn exec(
    State(door): Door,
    Extension(who): Who,
    Path(named): Path<Named>,
    Query(copy): Query<Copy>,
    upgrade: Option<Extension<OnUpgrade>>,
    headers: http::HeaderMap,
    body: Bytes,
) -> Result<Response, Refusal> {
    let other_version =
        || Code::InvalidAction.because("the daemon is another version of rigctl; run `rigctl stop --keep`");
    let upgrade =
        upgrade.filter(|_| headers.get(UPGRADE).is_some_and(|it| it == EXEC_PROTOCOL)).ok_or_else(other_version)?;
    let exec = serde_json::from_slice(&body).map_err(|_| other_version())?;
    let pass = door.pass(&who, &Target::Named(named), &stream::intent(&exec, &body), BRIEF_PATIENCE).await?;
    if let Some(rig) = copy.from {
        door.pass_mark_on(&door.get(&Named { rig, ..Named::of(&pass.rig) }).await?, &pass.rig)?;
    }
    let execution = pass.exec(exec).await?;
    tokio::spawn(stream::relay(upgrade.0, pass, execution));
    Ok((StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, EXEC_PROTOCOL)]).into_response())
}

async fn touch(State(door): Door, Extension(who): Who, Path(named): Path<Named>) -> Result<(), Refusal> {
    let intent =
        Intent { classes: &[rigs_crds::ActionClass::EnclosureControl], ..Intent::plain("wake", Effect::Observes) };
    door.pass(&who, &Target::Named(named), &intent, BRIEF_PATIENCE).await.map(drop)
}

/// By name or by id, whether or not the record is still there.
async fn log(State(door): Door, Extension(who): Who, Path(named): Path<Named>) -> Result<Vec<u8>, Refusal> {
    let history = door.driver.history();
    let id = door.id_of_recorded(&who, &named).await?.or_else(|| history.find(&named.workspace, &named.rig));
    id.map(|id| [history.log(&id), door.phones.log(&id)].concat()).ok_or_else(|| named.not_found())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reading {
    after: u64,
    follow: bool,
}

async fn audit(
    State(door): Door,
    Extension(who): Who,
    Path(named): Path<Named>,
    Query(reading): Query<Reading>,
) -> Result<Body, Refusal> {
    let known =
        door.id_of_recorded(&who, &named).await?.or_else(|| door.driver.history().find(&named.workspace, &named.rig));
    let id = match known {
        Some(id) => Some(id.to_string()),
        None => door
            .audit
            .find(&named.workspace, &named.rig)
            .await
            .map_err(|error| Code::Unavailable.because(error.to_string()))?,
    };
    let start = (door.audit, id.ok_or_else(|| named.not_found())?, reading.after);
    Ok(Body::from_stream(futures::stream::try_unfold(start, move |(audit, id, after)| async move {
        let rows = audit.after(&id, after, reading.follow).await?;
        let lines: String = rows.iter().flat_map(|(_, line)| [line, "\n"]).collect();
        anyhow::Ok(rows.last().map(|(last, _)| (lines, (audit, id, *last))))
    })))
}

/// All that an agent learns of the rigs of other conversations.
async fn list(State(door): Door, Extension(who): Who, Path(workspace): Path<String>) -> Result<Json<Value>, Refusal> {
    let live = ListParams::default().fields("status.phase!=closed,status.phase!=failed");
    let rigs = if rigs_crds::is_name(&workspace) { door.rigs(&workspace).list(&live).await?.items } else { Vec::new() };
    let describe = |rig: &Rig| {
        let (phase, controller) =
            (rig.status.as_ref().map(|status| status.phase).unwrap_or_default(), door.controllers.seat(rig).holder());
        json!({"name": rig.name_any(), "surface": rig.spec.surface, "phase": phase, "display": rig.spec.display(), "controller": controller, "yours": who.reaches(rig)})
    };
    Ok(Json(json!({"rigs": rigs.iter().map(describe).collect::<Vec<_>>()})))
}

async fn whoami(State(door): Door, Extension(who): Who) -> Result<Json<WhoAmI>, Refusal> {
    if let Some((path, workspace)) = who.worktree.as_ref().zip(who.workspace.as_ref()) {
        let checked = rigs_access::limits::worktree_of(&door.policies(workspace).await?, &who, path);
        checked.map_err(|why| Code::Denied.because(why))?;
    }
    let Principal { name, role, workspace, conversation, .. } = who;
    Ok(Json(WhoAmI { name, role, workspace, conversation }))
}

/// The answer never ends. When its caller goes, however that happens, the rigs that carry the token close.
async fn tether(State(door): Door, Path(token): Path<String>) -> Body {
    let held = door.controllers.tether(token);
    Body::from_stream(futures::stream::pending::<Result<Bytes, !>>().inspect(move |_| {
        let _held = &held;
    }))
}
