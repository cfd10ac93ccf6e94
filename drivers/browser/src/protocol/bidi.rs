//! Firefox, over WebDriver BiDi.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rigs_verbs::Picture;
use rigs_verbs::error::{Error, Fault, Result};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Frame, Input, JPEG, JPEG_QUALITY, Navigation, Protocol, Recovery, World, actions, end_of_history};
use crate::link::{Link, take, take_text, text};
use crate::picture;
use crate::state::{Dialog, Size, State, Tab};

pub struct Bidi(pub Arc<Link>);

impl Bidi {
    async fn call(&self, context: &str, method: &str, mut params: Value) -> Result<Value> {
        params["context"] = context.into();
        self.0.call(method, params).await
    }

    /// The remote value that the expression gives.
    async fn run(&self, frame: &Frame, world: World, expression: &str) -> Result<Value> {
        let mut target = json!({"context": frame.id()});
        if world == World::Ours {
            target["sandbox"] = "rigs".into();
        }
        let params = json!({"expression": expression, "target": target, "awaitPromise": true});
        match self.0.call("script.evaluate", params).await? {
            answer if answer["type"] == "success" => Ok(take(answer, "/result")),
            thrown => Err(Error::of_browser(text(&thrown["exceptionDetails"]["text"]))),
        }
    }
}

#[async_trait]
impl Protocol for Bidi {
    async fn begin(&self) -> Result<()> {
        // The command that starts the session cannot be repeated, so it waits until one that can has been answered.
        while timeout(Duration::from_secs(10), self.0.call("session.status", json!({}))).await.is_err() {}
        let prompts = json!({"default": "ignore", "beforeUnload": "accept"});
        let session = json!({"capabilities": {"alwaysMatch": {"unhandledPromptBehavior": prompts}}});
        // If an earlier daemon got this far, the session is there already, and the next command tells.
        let _ = self.0.call("session.new", session).await;
        let network = ["beforeRequestSent", "responseCompleted", "fetchError"].map(|it| format!("network.{it}"));
        let events: Vec<_> = network.iter().map(String::as_str).chain(["browsingContext", "log"]).collect();
        self.0.call("session.subscribe", json!({"events": events})).await?;
        let tree = self.0.call("browsingContext.getTree", json!({"maxDepth": 0})).await?;
        let tabs = tree["contexts"].as_array().into_iter().flatten();
        self.0.update(|state| tabs.for_each(|tab| state.tab_opened(text(&tab["context"]), "")));
        Ok(())
    }

    async fn evaluate(&self, frame: &Frame, world: World, expression: &str) -> Result<String> {
        take_text(self.run(frame, world, expression).await?, "/value")
    }

    /// A new document makes `guest/reseed.js` run in its process.
    async fn reseed(&self) -> Result<()> {
        let flash = "document.documentElement.appendChild(document.createElement('iframe')).remove(),''";
        for tab in self.0.read(State::tabs_that_run) {
            self.evaluate(&Frame { tab, path: Vec::new() }, World::Ours, flash).await?;
        }
        Ok(())
    }

    async fn frame_of(&self, parent: &Frame, element: &str) -> Result<String> {
        take_text(self.run(parent, World::Ours, &format!("{element}.contentWindow")).await?, "/value/context")
    }

    async fn set_files(&self, frame: &Frame, element: &str, paths: &[String]) -> Result<()> {
        let element = json!({"sharedId": take(self.run(frame, World::Ours, element).await?, "/sharedId")});
        self.call(frame.id(), "input.setFiles", json!({"element": element, "files": paths})).await.map(drop)
    }

    async fn go(&self, tab: &Tab, navigation: Navigation<'_>) -> Result<()> {
        let cache = |behavior| {
            self.0.call("network.setCacheBehavior", json!({"cacheBehavior": behavior, "contexts": [tab.id]}))
        };
        let is_hard = matches!(navigation, Navigation::Reload { hard: true });
        let (method, params) = match navigation {
            Navigation::To(url) => ("browsingContext.navigate", json!({"url": url, "wait": "complete"})),
            Navigation::Reload { .. } => ("browsingContext.reload", json!({"wait": "complete"})),
            Navigation::Travel(delta) => ("browsingContext.traverseHistory", json!({"delta": delta})),
            Navigation::Stop => {
                return self.run(&Frame { tab: tab.clone(), path: Vec::new() }, World::Ours, "stop()").await.map(drop);
            }
        };
        if is_hard {
            cache("bypass").await?;
        }
        // The cache comes back even if the load outlasts the action.
        let _restore = is_hard.then(|| Finally(Some(|| drop(cache("default")))));
        match self.call(&tab.id, method, params).await {
            Err(error) if error.quoted.starts_with("no such history entry") => Err(end_of_history()),
            Err(error) if error.quoted.starts_with("invalid argument") => Err(error),
            // Another navigation or a download has taken its place, and the events say how that goes.
            Err(error) if error.quoted.contains("ABORTED") || error.quoted.contains("canceled") => Ok(()),
            Err(error) if error.fault == Fault::Protocol => {
                self.0.update(|state| (state.load_ended(&tab.id), state.load_failed(&tab.id, &error.quoted)).1);
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    async fn input(&self, tab: &Tab, inputs: &[Input]) -> Result<()> {
        let actions = actions::of(inputs, self.0.read(|state| state.pointer));
        self.call(&tab.id, "input.performActions", json!({"actions": actions})).await.map(drop)
    }

    async fn answer(&self, dialog: &Dialog, accept: bool, text: Option<&str>) -> Result<()> {
        let answer = json!({"accept": accept, "userText": text.unwrap_or_default()});
        self.call(&dialog.tab, "browsingContext.handleUserPrompt", answer).await.map(drop)
    }

    async fn capture(&self, tab: &Tab, area: Option<Size>) -> Result<Picture> {
        let mut params = json!({"format": {"type": JPEG, "quality": f64::from(JPEG_QUALITY) / 100.0}});
        if let Some([width, height]) = area {
            params["origin"] = "document".into();
            params["clip"] = json!({"type": "box", "x": 0, "y": 0, "width": width, "height": height});
        }
        picture::checked(
            take_text(self.call(&tab.id, "browsingContext.captureScreenshot", params).await?, "/data")?,
            JPEG,
        )
    }

    async fn resize(&self, tab: &Tab, [width, height]: Size) -> Result<()> {
        let viewport = json!({"viewport": {"width": width, "height": height}});
        self.call(&tab.id, "browsingContext.setViewport", viewport).await.map(drop)
    }

    async fn open_tab(&self) -> Result<()> {
        self.0.call("browsingContext.create", json!({"type": "tab", "background": true})).await.map(drop)
    }

    async fn show_tab(&self, tab: &Tab) -> Result<()> {
        self.call(&tab.id, "browsingContext.activate", json!({})).await.map(drop)
    }

    async fn close_tab(&self, tab: &Tab) -> Result<()> {
        self.call(&tab.id, "browsingContext.close", json!({})).await.map(drop)
    }

    async fn interrupt(&self, _: &Tab) -> Result<Recovery> {
        Ok(Recovery::None)
    }
}

struct Finally<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|last| last());
    }
}

pub fn interpret(link: &Link, event: &Value) {
    let params = &event["params"];
    let field = |name: &str| text(&params[name]);
    let (context, request) = (field("context"), &params["request"]);
    let request_id = text(&request["request"]);
    match text(&event["method"]).split_once('.').unwrap_or_default().1 {
        "contextCreated" if params["parent"].is_null() => link.update(|state| state.tab_opened(context, "")),
        "contextDestroyed" => link.update(|state| state.tab_closed(context)),
        "navigationStarted" => link.update(|state| state.load_began(context)),
        "load" => link.update(|state| state.load_ended(context)),
        "navigationFailed" => link.update(|state| state.load_ended(context)),
        "userPromptOpened" if field("type") != "beforeunload" => {
            link.update(|state| state.dialog_opened(context, field("type"), field("message")));
        }
        "userPromptClosed" => link.update(|state| state.dialog = None),
        "downloadWillBegin" => link.update(|state| {
            state.download_began(field("url"), field("suggestedFilename"));
            state.load_ended(context);
        }),
        "downloadEnd" => {
            link.update(|it| {
                it.download_ended(field("url"), field("status") == "complete", params["filepath"].as_str())
            });
        }
        "entryAdded" => match params["args"].as_array() {
            Some(values) => link.logs.logged(field("level"), &values.iter().map(show).collect::<Vec<_>>().join(" ")),
            None => link.logs.logged(field("level"), field("text")),
        },
        "beforeRequestSent" => link.logs.requested(request_id, text(&request["method"]), text(&request["url"])),
        "responseCompleted" => link.logs.answered(request_id, &params["response"]["status"].to_string()),
        "fetchError" => {
            link.logs.answered(request_id, field("errorText"));
            if params["navigation"].is_string() && !field("errorText").contains("ABORTED") {
                link.update(|state| (state.load_ended(context), state.load_failed(context, field("errorText"))).1);
            }
        }
        _ => {}
    }
}

/// A remote value, as a console would show it.
fn show(remote: &Value) -> String {
    let entry = |it: &Value| if it.is_array() { format!("{}: {}", text(&it[0]), show(&it[1])) } else { show(it) };
    match &remote["value"] {
        Value::String(text) => text.clone(),
        Value::Array(entries) => {
            let shown = entries.iter().map(entry).collect::<Vec<_>>().join(", ");
            if remote["type"] == "array" { format!("[{shown}]") } else { format!("{{{shown}}}") }
        }
        Value::Null | Value::Object(_) => text(&remote["type"]).to_owned(),
        plain => plain.to_string(),
    }
}
