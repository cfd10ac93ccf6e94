//! The YAML editor's checks and its diff, by the code behind `rigctl apply`. Nothing is written here.

use axum::Json;
use axum::extract::{Path, State};
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use rigs_client::Client;
use rigs_manifest::{Action, Fault, Faults, Manifests, Step, declared_yaml};
use rigs_records::ApiError;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Web;

#[derive(Deserialize)]
pub struct Draft {
    text: String,
    /// The record that the text started as, if it did.
    #[serde(default)]
    base: Value,
}

pub async fn yaml(Json(record): Json<Value>) -> String {
    declared_yaml(&record)
}

pub async fn plan(
    State(web): State<Web>,
    Path(workspace): Path<String>,
    headers: HeaderMap,
    Json(draft): Json<Draft>,
) -> Result<Json<Value>, ApiError> {
    let token = headers.get(AUTHORIZATION).map(|token| (AUTHORIZATION, token.clone()));
    let (client, runtime) =
        (Client::with_headers(&web.home, token.into_iter().collect()), tokio::runtime::Handle::current());
    // Documents stay on one thread.
    let planned = tokio::task::spawn_blocking(move || runtime.block_on(steps(&client, &workspace, &draft))).await;
    let describe = |fault: Fault| json!({"line": fault.line, "message": fault.message});
    Ok(Json(
        match planned
            .map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", error.to_string()))?
        {
            Ok(steps) => json!({"steps": steps, "faults": []}),
            Err(Faults(faults)) => {
                json!({"steps": [], "faults": faults.into_iter().take(200).map(describe).collect::<Value>()})
            }
        },
    ))
}

async fn steps(client: &Client, workspace: &str, Draft { text, base }: &Draft) -> Result<Vec<Value>, Faults> {
    let (mut steps, mut faults) = (Vec::new(), Vec::new());
    for document in Manifests::of_text(text, workspace)?.documents {
        let step = match client.records(document.kind, document.workspace()).find::<Value>(document.name()).await {
            Ok(Some(live)) if live["metadata"]["uid"] == base["metadata"]["uid"] => document.step_of_edit(base, live),
            Ok(live) => document.step(live.unwrap_or_default(), workspace, false),
            Err(error) => Err(Faults(vec![document.locate(&rigs_crds::Fault::invalid("kind", error.to_string()))])),
        };
        match step {
            Ok(step) => steps.push(describe(&step)),
            Err(Faults(found)) => faults.extend(found),
        }
    }
    if faults.is_empty() { Ok(steps) } else { Err(Faults(faults)) }
}

fn describe(step: &Step) -> Value {
    let request = match step.action {
        Action::Create => json!({"create": step.desired}),
        Action::Replace => json!({"delete": step.live["metadata"]["uid"], "create": step.desired}),
        Action::Update => json!({"patch": step.patch()}),
        Action::Keep | Action::Prune => Value::Null,
    };
    let collection = step.kind.collection_path(step.workspace());
    json!({"label": step.label(), "outcome": step.outcome(), "diff": step.diff(), "collection": collection, "name": step.name(), "request": request})
}
