//! An iOS simulator of the rig's own. Its name is its ownership mark, and is recorded before it exists.

mod agent;
pub mod build;
mod simctl;

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use rigs_crds::RigSpec;
use rigs_driver::Id;
use rigs_images::{Cache, Report};
use rigs_keeper::{Keeper, Launch, Stop};
use rigs_protocol::picture::Size;
use rigs_verbs::error::{Fault, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;

use self::agent::{Agent, mute};
use crate::device::{Device, Health, Input, Point};
use crate::program::{self, Finished, PATIENCE, Stdin, TIME_TO_INSTALL};
use crate::tree::{self, Element};

const TAP: Duration = Duration::from_millis(50);
/// Before WebDriverAgent is launched again.
const TIME_TO_LISTEN: Duration = Duration::from_secs(60);

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    name: String,
    device_type: String,
    runtime: String,
    /// WebDriverAgent's.
    port: u16,
}

impl Choice {
    pub async fn make(spec: &RigSpec, name: String) -> anyhow::Result<Self> {
        let runtime = simctl::newest_runtime().await?;
        let (mut types, wanted) = (runtime.supported_device_types.iter(), spec.device.as_deref());
        let found = match wanted {
            Some(wanted) => types.find(|it| it.name.eq_ignore_ascii_case(wanted) || it.identifier == wanted),
            None => types
                .filter(|it| it.name.starts_with("iPhone"))
                .min_by_key(|it| (std::cmp::Reverse(generation(&it.name)), it.name.len())),
        };
        let device_type = found.map(|it| it.identifier.clone()).with_context(|| {
            let known: Vec<_> = runtime.supported_device_types.iter().map(|it| &*it.name).collect();
            format!("{} has no device type {}; it has {}", runtime.name, wanted.unwrap_or("iPhone"), known.join(", "))
        })?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        Ok(Self { name, device_type, runtime: runtime.identifier, port })
    }
}

/// 16 for an iPhone 16 Pro.
fn generation(name: &str) -> Option<u32> {
    name.split(' ').nth(1)?.parse().ok()
}

pub async fn readiness() -> anyhow::Result<String> {
    let runtime = simctl::newest_runtime().await?;
    which::which("npm").context("iOS rigs fetch WebDriverAgent with npm; install Node.js")?;
    Ok(runtime.name)
}

/// Deletes the simulators that have this data directory's mark, and whose folder is gone.
pub async fn sweep(mark: &str, is_known: impl Fn(&Id) -> bool) {
    if which::which("xcrun").is_err() {
        return;
    }
    let is_orphan =
        |it: &simctl::Listed| it.name.strip_prefix(mark).and_then(Id::parse).is_some_and(|id| !is_known(&id));
    for device in simctl::devices().await.into_iter().flatten().filter(is_orphan).collect::<Vec<_>>() {
        let outcome = simctl::delete(&device).await;
        tracing::warn!(name = device.name, ?outcome, "deleting a simulator that has no rig");
    }
}

pub struct Simulator {
    choice: Choice,
    folder: PathBuf,
    cache: Cache,
    agent: Agent,
    /// When the agent was launched, until it listens.
    launched: Mutex<Option<Instant>>,
}

impl Simulator {
    pub fn new(choice: Choice, folder: &Path, cache: Cache) -> Self {
        Self { agent: Agent::on(choice.port), choice, folder: folder.to_owned(), cache, launched: Mutex::default() }
    }

    /// simctl takes a device's name as well as its id.
    fn name(&self) -> &str {
        &self.choice.name
    }

    async fn listed(&self) -> anyhow::Result<Option<simctl::Listed>> {
        Ok(simctl::devices().await?.find(|device| device.name == self.name()))
    }

    async fn launch_agent(&self) -> Result<()> {
        *self.launched.lock().unwrap() = Some(Instant::now());
        let mut command = simctl::command(&["launch", "--terminate-running-process", self.name(), build::BUNDLE_ID]);
        command.env("SIMCTL_CHILD_USE_IP", "127.0.0.1").env("SIMCTL_CHILD_USE_PORT", self.choice.port.to_string());
        program::run(command, Stdin::Nothing, PATIENCE).await?.output("launching WebDriverAgent").map(drop)
    }

    async fn touch(&self, [from, to]: [Point; 2], time: Duration) -> Result<serde_json::Value> {
        let go = |[x, y]: Point, time: Duration| json!({"type": "pointerMove", "x": x, "y": y, "duration": time.as_millis()});
        let middle = if from == to { json!({"type": "pause", "duration": time.as_millis()}) } else { go(to, time) };
        let steps = json!([go(from, Duration::ZERO), {"type": "pointerDown"}, middle, {"type": "pointerUp"}]);
        let finger =
            json!({"type": "pointer", "id": "finger", "parameters": {"pointerType": "touch"}, "actions": steps});
        self.agent.in_session("actions", Some(&json!({"actions": [finger]}))).await
    }
}

/// An iPhone ignores the keys of a hardware keyboard, so these are typed.
fn typed_by(key: &str) -> Option<&str> {
    match key.strip_prefix("XCUIKeyboardKey") {
        None => Some(key),
        Some("Return") => Some("\n"),
        Some("Tab") => Some("\t"),
        Some("Delete") => Some("\u{8}\u{7f}"),
        Some(_) => None,
    }
}

#[async_trait]
impl Device for Simulator {
    async fn start(&self, report: &Report) -> anyhow::Result<Option<u32>> {
        let Choice { name, device_type, runtime, .. } = &self.choice;
        if Keeper::attach(&self.folder).await.is_none() {
            // A simulator is no child of anyone's, so its keeper only waits for the deadline.
            let at_the_deadline = ["xcrun", "simctl", "shutdown", name].map(String::from).into();
            let launch = Launch { at_the_deadline, ..Launch::plain("/bin/sleep".into(), vec![i32::MAX.to_string()]) };
            Keeper::launch_unconfined(&self.folder, launch).await?;
        }
        match self.listed().await? {
            Some(device) if device.state == "Booted" && self.agent.is_listening().await => return Ok(None),
            Some(_) => {}
            None => drop(simctl::run(&["create", name, device_type, runtime]).await?),
        }
        report("booting the simulator".into());
        simctl::run_for(TIME_TO_INSTALL, &["bootstatus", name, "-b"]).await?;
        let built = build::agent(&self.cache, report).await?;
        simctl::run_for(TIME_TO_INSTALL, &["install", name, &built.path().join(build::APP).to_string_lossy()]).await?;
        Ok(self.launch_agent().await.map(|()| None)?)
    }

    async fn check(&self) -> Health {
        if self.agent.is_listening().await {
            *self.launched.lock().unwrap() = None;
            return Health::Ready;
        }
        match self.listed().await {
            Ok(None) => return Health::Dead("the simulator was deleted".to_owned()),
            Ok(Some(device)) if device.state == "Shutdown" => {
                return Health::Dead("the simulator was shut down".to_owned());
            }
            Ok(Some(_)) => {}
            Err(error) => return Health::Waiting(format!("{error:#}")),
        }
        let launched = *self.launched.lock().unwrap();
        match launched {
            Some(at) if at.elapsed() < TIME_TO_LISTEN => {}
            Some(_) => return Health::Dead("WebDriverAgent did not start".to_owned()),
            None => drop(self.launch_agent().await),
        }
        Health::Waiting("WebDriverAgent is starting".to_owned())
    }

    async fn release(&self) -> anyhow::Result<()> {
        if let Some(device) = self.listed().await? {
            let _ = simctl::run(&["terminate", &device.udid, build::BUNDLE_ID]).await;
            simctl::delete(&device).await?;
        }
        Keeper::stop_in(&self.folder, Stop::Now).await
    }

    async fn take(&self, input: Input<'_>) -> Result<()> {
        let (agent, nothing) = (&self.agent, json!({}));
        let on_device =
            async |verb, argument| simctl::run_for(TIME_TO_INSTALL, &[verb, self.name(), argument]).await.map(drop);
        match input {
            Input::Tap(at) => self.touch([at; 2], TAP).await.map(drop),
            Input::Stroke(path, time) => self.touch(path, time).await.map(drop),
            Input::Text(text) => agent.in_session("wda/keys", Some(&json!({"value": [text]}))).await.map(drop),
            Input::Key(key, flags) if !self.choice.device_type.contains("iPad") => {
                let text = typed_by(key).filter(|_| flags == 0).ok_or_else(|| {
                    Fault::Unsupported.because(
                        "an iPhone takes only enter, backspace, tab and plain characters; an iPad takes all keys",
                    )
                })?;
                self.take(Input::Text(text)).await
            }
            Input::Key(key, flags) => {
                let keys = json!({"keys": [{"key": key, "modifierFlags": flags}]});
                // Element 0 is the app in front.
                agent.in_session("wda/element/0/keyboardInput", Some(&keys)).await.map(drop)
            }
            Input::Home => agent.request("wda/homescreen", Some(&nothing)).await.map(drop),
            Input::Lock(true) => agent.request("wda/lock", Some(&nothing)).await.map(drop),
            Input::Lock(false) => agent.request("wda/unlock", Some(&nothing)).await.map(drop),
            Input::Install(path) => on_device("install", &path.to_string_lossy()).await,
            Input::Start(app) => on_device("launch", app).await,
            Input::Stop(app) => match on_device("terminate", app).await {
                Err(error) if error.quoted.contains("found nothing to terminate") => Ok(()),
                ended => ended,
            },
            Input::Uninstall(app) => on_device("uninstall", app).await,
            Input::Open(url) => on_device("openurl", url).await,
            Input::Clipboard(text) => {
                let copied =
                    program::run(pasteboard("pbcopy", self.name()), Stdin::Bytes(text.into()), PATIENCE).await?;
                copied.output("`simctl pbcopy`").map(drop)
            }
            Input::Rotate(_) | Input::ClearData(_) => Err(crate::device::no_such_verb()),
        }
    }

    async fn screenshot(&self) -> Result<Vec<u8>> {
        let encoded = self.agent.request("screenshot", None).await?;
        BASE64_STANDARD.decode(encoded.as_str().unwrap_or_default()).map_err(mute)
    }

    async fn size(&self, pixels: Size) -> Result<Size> {
        let screen = self.agent.request("wda/screen", None).await?;
        let scale =
            screen["scale"].as_f64().filter(|it| (1.0..=4.0).contains(it)).ok_or_else(|| mute("it gave no scale"))?;
        Ok(pixels.map(|side| ((f64::from(side) / scale).round() as u32).max(1)))
    }

    async fn elements(&self) -> Result<Vec<Element>> {
        tree::parse(self.agent.request("source?format=xml", None).await?.as_str().unwrap_or_default(), agent::element)
    }

    async fn run(&self, argv: &[String], limit: Duration) -> Result<Finished> {
        let mut command = simctl::command(&["spawn", self.name()]);
        command.args(argv);
        program::run(command, Stdin::Nothing, limit).await
    }

    async fn clipboard(&self) -> Result<String> {
        program::run(pasteboard("pbpaste", self.name()), Stdin::Nothing, PATIENCE).await?.text("`simctl pbpaste`")
    }
}

/// Its encoding follows the locale.
fn pasteboard(verb: &str, device: &str) -> std::process::Command {
    let mut command = simctl::command(&[verb, device]);
    command.env("LC_ALL", "en_US.UTF-8");
    command
}
