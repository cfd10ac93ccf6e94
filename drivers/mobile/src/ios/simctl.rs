//! CoreSimulator's devices, through `xcrun simctl`.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::program::{self, PATIENCE, Stdin};

#[derive(Deserialize)]
pub struct Listed {
    pub udid: String,
    pub name: String,
    pub state: String,
}

#[derive(Deserialize)]
pub struct DeviceType {
    pub name: String,
    pub identifier: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Runtime {
    pub name: String,
    pub identifier: String,
    version: String,
    is_available: bool,
    pub supported_device_types: Vec<DeviceType>,
}

pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new("xcrun");
    command.arg("simctl").args(arguments);
    command
}

pub async fn run_for(limit: Duration, arguments: &[&str]) -> rigs_verbs::error::Result<String> {
    program::run(command(arguments), Stdin::Nothing, limit).await?.text(&format!("`simctl {}`", arguments[0]))
}

pub async fn run(arguments: &[&str]) -> rigs_verbs::error::Result<String> {
    run_for(PATIENCE, arguments).await
}

async fn list<T: serde::de::DeserializeOwned>(what: &str) -> Result<T> {
    let mut listing: serde_json::Value = serde_json::from_str(&run(&["list", "-j", what]).await?)?;
    serde_json::from_value(listing[what].take()).with_context(|| format!("simctl's list of {what} cannot be read"))
}

pub async fn devices() -> Result<impl Iterator<Item = Listed>> {
    Ok(list::<BTreeMap<String, Vec<Listed>>>("devices").await?.into_values().flatten())
}

pub async fn newest_runtime() -> Result<Runtime> {
    ensure!(which::which("xcrun").is_ok(), "iOS rigs need a Mac with Xcode, and this host has no xcrun");
    let runtimes =
        list::<Vec<Runtime>>("runtimes").await.context("iOS rigs need Xcode; choose it with xcode-select")?;
    let usable = runtimes.into_iter().filter(|it| it.is_available && it.identifier.contains(".iOS-"));
    let newest =
        usable.max_by_key(|it| it.version.split('.').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>());
    newest.context("no iOS runtime is installed; run `xcodebuild -downloadPlatform iOS`")
}

pub async fn delete(device: &Listed) -> Result<()> {
    // It fails for one that is shut down already.
    let _ = run(&["shutdown", &device.udid]).await;
    Ok(run(&["delete", &device.udid]).await.map(drop)?)
}
