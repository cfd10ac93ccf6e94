//! What is built into this host's cache, and has no record: the built-in images and WebDriverAgent. Imports too.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};
use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use futures::TryStreamExt;
use http::StatusCode;
use rigs_client::Client;
use rigs_images::{Cache, Progress, Report, recipe};
use rigs_records::ApiError;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::io::StreamReader;

use crate::Web;

const WEB_DRIVER_AGENT: &str = "webdriveragent";

/// By name: how far a build is, or why it failed.
pub type Builds = Arc<Mutex<HashMap<String, Result<Progress, String>>>>;

pub async fn list(State(web): State<Web>) -> Json<Value> {
    let agent = (WEB_DRIVER_AGENT, rigs_mobile::web_driver_agent_cache_name().await.ok());
    let (cached, builds) = (Cache::new(&web.home.cache).list(), web.builds.lock().unwrap());
    let describe = |(name, entry): (&str, Option<String>)| {
        let bytes = cached.iter().find(|it| Some(&it.name) == entry.as_ref()).map(|it| it.bytes);
        let (progress, failure) = builds.get(name).map_or((None, None), |it| (it.as_ref().ok(), it.as_ref().err()));
        let (step, percent) = (progress.map(|it| &it.step), progress.and_then(|it| it.percent));
        json!({"name": name, "canBuild": entry.is_some(), "bytes": bytes, "step": step, "percent": percent, "failure": failure})
    };
    Json(
        recipe::ALL
            .iter()
            .map(|recipe| (recipe.name, Some(recipe.cache_name())))
            .chain([agent])
            .map(describe)
            .collect(),
    )
}

pub async fn build(State(web): State<Web>, Path(name): Path<String>) -> Result<StatusCode, ApiError> {
    let recipe = recipe::ALL.iter().find(|recipe| recipe.name == name);
    if recipe.is_none() && name != WEB_DRIVER_AGENT {
        return Err(ApiError::no_such_path());
    }
    let (builds, key) = (web.builds.clone(), name.clone());
    let report: Report = Arc::new(move |progress| drop(builds.lock().unwrap().insert(key.clone(), Ok(progress))));
    report("starting".into());
    tokio::spawn(async move {
        let cache = Cache::new(&web.home.cache);
        let built = match recipe {
            Some(recipe) => rigs_qemu::build_default_image(recipe, &cache, allows_emulation(&web).await, &report).await,
            None => rigs_mobile::web_driver_agent(&cache, &report).await,
        };
        let mut builds = web.builds.lock().unwrap();
        match built {
            Ok(_) => builds.remove(&name),
            Err(error) => builds.insert(name, Err(format!("{error:#}"))),
        }
    });
    Ok(StatusCode::ACCEPTED)
}

/// Without mmdebstrap, an image is built in a machine.
async fn allows_emulation(web: &Web) -> bool {
    async { Client::connect(&web.home).await?.info().await }.await.is_ok_and(|host| host.allow_emulation)
}

#[derive(Deserialize)]
pub struct Import {
    name: Option<String>,
    sha256: Option<String>,
}

/// Saves the upload, and has `rigctl image import` take it.
pub async fn import(
    State(web): State<Web>,
    Path(workspace): Path<String>,
    Query(Import { name, sha256 }): Query<Import>,
    body: Body,
) -> Result<Vec<u8>, ApiError> {
    let importing = async {
        // It has no name, so nothing is left of it however this ends.
        let mut upload = tokio::fs::File::from_std(tempfile::tempfile_in(&web.home.data)?);
        let mut bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        tokio::io::copy_buf(&mut bytes, &mut upload).await.context("cannot save the upload")?;
        tokio::io::AsyncSeekExt::rewind(&mut upload).await?;
        let flags = [("workspace", Some(workspace)), ("name", name), ("sha256", sha256)];
        let mut command = tokio::process::Command::new(rigs_platform::host::own_program()?);
        command.args(["image", "import", "/dev/stdin"]).stdin(upload.into_std().await).env_remove("RIG_TOKEN");
        command.args(flags.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?))));
        let output = command.kill_on_drop(true).output().await?;
        let complaint = String::from_utf8_lossy(&output.stderr).replace("/dev/stdin", "the file");
        ensure!(output.status.success(), "{}", complaint.rsplit("error: ").next().unwrap_or_default().trim());
        Ok(output.stdout)
    };
    importing.await.map_err(|error| ApiError::bad_request(format!("{error:#}")))
}
