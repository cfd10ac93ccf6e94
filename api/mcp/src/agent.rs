//! Turning tool calls into requests to the daemon, and their answers into text.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use rigs_client::{Client, Collection, WhoAmI, conversation_path, rig_path};
use rigs_crds::{DEFAULT_WORKSPACE, Engine, Kind, Rig, RigSpec, Surface, is_name};
use rigs_verbs::Verbs;
use rigs_verbs::browser::Browser;
use rigs_verbs::computer::Computer;
use rigs_verbs::phone::{Android, Ios};
use rigs_verbs::terminal::Terminal;
use rmcp::model::ContentBlock;
use serde_json::{Map, Value, json};

use crate::tools;

/// The agent that tool calls are made as.
#[derive(Clone)]
pub struct Agent {
    pub client: Client,
    pub workspace: String,
    pub conversation: String,
}

fn take_name(arguments: &mut Map<String, Value>, field: &str) -> Result<Option<String>> {
    match arguments.remove(field) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(name)) => Ok(Some(name).filter(|name| !name.is_empty())),
        Some(_) => bail!("invalidAction: `{field}` must be a name"),
    }
}

/// A model has seen only the picture, so its coordinates are the picture's, and so are those that it is told.
fn seen_in_the_picture(arguments: &mut Map<String, Value>) -> &mut Map<String, Value> {
    let is_given = |field: &str| arguments.get(field).is_some_and(|value| !value.is_null() && value != "");
    let gets_some = arguments.get("action").is_some_and(|verb| verb == "cursor_position" || verb == "windows");
    if (gets_some || ["coordinate", "to_coordinate", "region"].into_iter().any(is_given)) && !is_given("space") {
        arguments.insert("space".to_owned(), json!("screenshot"));
    }
    arguments
}

impl Agent {
    pub async fn identify(client: Client) -> rigs_client::Result<Self> {
        let WhoAmI { workspace, conversation, .. } = client.whoami().await?;
        Ok(Self {
            client,
            workspace: workspace.unwrap_or(DEFAULT_WORKSPACE.to_owned()),
            conversation: conversation.unwrap_or_default(),
        })
    }

    /// Only those of its own conversation.
    pub fn rigs(&self) -> Collection {
        self.client.records(Kind::of::<Rig>(), Some(&self.workspace))
    }

    /// `None` if there is no such tool.
    pub async fn call(&self, tool: &str, mut arguments: Map<String, Value>) -> Option<Result<Vec<ContentBlock>>> {
        Some(match tool {
            Terminal::TOOL => self.act(&mut arguments, "terminal/actions").await,
            Browser::TOOL => self.browse(&mut arguments).await,
            Computer::TOOL => self.act(seen_in_the_picture(&mut arguments), "computer/actions").await,
            Android::TOOL => self.use_phone(&mut arguments, Android::SURFACE).await,
            Ios::TOOL => self.use_phone(&mut arguments, Ios::SURFACE).await,
            tools::LIST => self.list().await.map(|text| vec![ContentBlock::text(text)]),
            tools::CLOSE => self.close(&mut arguments).await.map(|text| vec![ContentBlock::text(text)]),
            tools::REQUEST_ACCESS => {
                self.post(conversation_path(&self.workspace, &self.conversation, "requests"), &arguments).await
            }
            _ => return None,
        })
    }

    async fn post(&self, path: String, arguments: &Map<String, Value>) -> Result<Vec<ContentBlock>> {
        let answer = self.client.act(&path, serde_json::to_vec(arguments)?.into()).await?;
        match (answer["text"].as_str(), &answer["error"]) {
            (Some(text), _) => {
                let picture = answer["image"].as_str().zip(answer["mimeType"].as_str());
                let picture = picture.map(|(data, kind)| ContentBlock::image(data, kind));
                Ok([ContentBlock::text(text)].into_iter().chain(picture).collect())
            }
            (None, error) => bail!(
                "{}: {}",
                error["code"].as_str().unwrap_or_default(),
                error["message"].as_str().unwrap_or_default()
            ),
        }
    }

    async fn browse(&self, arguments: &mut Map<String, Value>) -> Result<Vec<ContentBlock>> {
        let engine: Option<Engine> = serde_json::from_value(arguments.remove("engine").unwrap_or_default())
            .map_err(|_| anyhow!("invalidAction: `engine` must be chromium, firefox or webkit"))?;
        if engine.is_some() {
            self.check_named(arguments, "engine", |spec| spec.engine() == engine).await?;
        }
        self.act(seen_in_the_picture(arguments), &format!("browser/actions?engine={}", engine.unwrap_or_default()))
            .await
    }

    async fn use_phone(&self, arguments: &mut Map<String, Value>, surface: Surface) -> Result<Vec<ContentBlock>> {
        let device = take_name(arguments, "device")?;
        if device.is_some() {
            self.check_named(arguments, "device", |spec| spec.device == device).await?;
        }
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(device.map(|it| ("device", it))).finish();
        self.act(seen_in_the_picture(arguments), &format!("{surface}/actions?{query}")).await
    }

    /// Models often repeat a rig's engine or device beside its name. That is only a fault if the two disagree.
    async fn check_named(
        &self,
        arguments: &Map<String, Value>,
        field: &str,
        agrees: impl Fn(&RigSpec) -> bool,
    ) -> Result<()> {
        let Some(name) = arguments.get("rig").and_then(Value::as_str).filter(|name| is_name(name)) else {
            return Ok(());
        };
        if self.rigs().find::<Rig>(name).await?.is_some_and(|rig| !agrees(&rig.spec)) {
            bail!("invalidAction: {name} has another {field}, for life; leave out `rig` or `{field}`");
        }
        Ok(())
    }

    /// `route` is the conversation's, for when no rig is named.
    async fn act(&self, arguments: &mut Map<String, Value>, route: &str) -> Result<Vec<ContentBlock>> {
        let path = match take_name(arguments, "rig")? {
            Some(rig) => rig_path(&self.workspace, &rig, "actions"),
            None => conversation_path(&self.workspace, &self.conversation, route),
        };
        self.post(path, arguments).await
    }

    async fn overview(&self) -> Result<Vec<Value>> {
        let mut listing: Value =
            serde_json::from_slice(&self.client.get(&format!("/v1/workspaces/{}/rigs", self.workspace)).await?)?;
        Ok(serde_json::from_value(listing["rigs"].take())?)
    }

    async fn list(&self) -> Result<String> {
        let line = |rig: &Value| {
            let text = |field: &str| rig[field].as_str().unwrap_or_default();
            let display = rig["display"].as_object().map(|size| format!(", {}x{}", size["width"], size["height"]));
            let controller = rig["controller"].as_str().map(|person| format!(", controlled by {person}"));
            let whose = if rig["yours"] == true { "yours" } else { "another conversation's" };
            format!(
                "{}: {}, {}{}{}, {whose}",
                text("name"),
                text("surface"),
                text("phase"),
                display.unwrap_or_default(),
                controller.unwrap_or_default()
            )
        };
        let lines: Vec<_> = self.overview().await?.iter().map(line).collect();
        Ok(if lines.is_empty() { "No rig is open. A *_use tool opens one.".to_owned() } else { lines.join("\n") })
    }

    async fn close(&self, arguments: &mut Map<String, Value>) -> Result<String> {
        let name = match take_name(arguments, "rig")? {
            // A misspelt name must not close the wrong rig.
            _ if !arguments.is_empty() => bail!("invalidAction: rig_close takes only `rig`"),
            Some(name) => name,
            None => {
                let rigs = self.overview().await?;
                match rigs
                    .iter()
                    .filter(|rig| rig["yours"] == true)
                    .filter_map(|rig| rig["name"].as_str())
                    .collect::<Vec<_>>()[..]
                {
                    [] => return Ok("This conversation has no rig open.".to_owned()),
                    [only] => only.to_owned(),
                    ref several => bail!("invalidAction: say which with `rig`: {}", several.join(", ")),
                }
            }
        };
        let mut rig: Option<Rig> = Some(self.rigs().patch(&name, &json!({"spec": {"state": "closed"}})).await?);
        while rig.is_some_and(|rig| !rig.status.is_some_and(|status| status.phase.is_final())) {
            tokio::time::sleep(Duration::from_millis(5)).await;
            rig = self.rigs().find(&name).await?;
        }
        Ok(format!("Closed {name}. The next *_use call opens a new rig."))
    }
}
