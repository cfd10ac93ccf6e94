//! WebKit, over W3C WebDriver. That has no events and few commands, so `guest/webkit.py` adds its own on the link.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rigs_verbs::Picture;
use rigs_verbs::error::{Error, Result};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::sleep;

use super::http::Client;
use super::{Frame, Input, Navigation, Protocol, Recovery, World, actions, end_of_history};
use crate::link::{Link, take_text, text};
use crate::state::{Dialog, Size, State, Tab};
use crate::{Guest, picture};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
const PAUSE: Duration = Duration::from_millis(20);

/// The tab and the frames that the driver's commands go to, if that is known.
type Position = Option<(String, Vec<String>)>;

pub struct WebDriver {
    link: Arc<Link>,
    client: Client,
    position: Mutex<Position>,
}

impl WebDriver {
    pub fn new(link: Arc<Link>, guest: Arc<dyn Guest>) -> Self {
        Self { link, client: Client::new(guest), position: Mutex::default() }
    }

    async fn request(&self, path: &str, body: Option<Value>) -> Result<Value> {
        let answer =
            self.client.request(&self.link.read(|state| format!("/session/{}/{path}", state.session)), body).await;
        if answer.as_ref().is_err_and(|error| error.quoted.starts_with("invalid session id")) {
            self.link.update(crash);
        }
        answer
    }

    async fn script(&self, expression: &str) -> Result<Value> {
        self.request("execute/sync", Some(json!({"script": format!("return {expression}"), "args": []}))).await
    }

    async fn tell_window(&self, tab: &str, method: &str, mut params: Value) -> Result<Value> {
        params["tab"] = tab.into();
        self.link.call(method, params).await
    }

    /// The driver's commands go to this frame for as long as the guard is held.
    async fn at(&self, tab: &str, path: &[String]) -> Result<MutexGuard<'_, Position>> {
        let (mut position, wanted) = (self.position.lock().await, Some((tab.to_owned(), path.to_vec())));
        if *position != wanted {
            match position.take() {
                Some((known, _)) if known == tab => self.request("frame", Some(json!({"id": null}))).await?,
                _ => self.request("window", Some(json!({"handle": self.handle_of(tab).await?}))).await?,
            };
            for frame in path {
                self.request("frame", Some(json!({"id": {ELEMENT: frame}}))).await?;
            }
            *position = wanted;
        }
        Ok(position)
    }

    /// The driver and the window each have their own names for a tab.
    async fn handle_of(&self, tab: &str) -> Result<String> {
        let tabs = self.link.read(|state| state.tabs.clone());
        if let Some(known) = tabs.iter().find(|it| it.id == tab && !it.handle.is_empty()) {
            return Ok(known.handle.clone());
        }
        let handles = self.request("window/handles", None).await?;
        let handles = handles.as_array().into_iter().flatten().map(text);
        let unknown: Vec<_> = handles.filter(|handle| tabs.iter().all(|tab| tab.handle != *handle)).collect();
        for handle in &unknown {
            if unknown.len() > 1 {
                self.tell_window(tab, "mark", json!({"mark": tab})).await?;
                self.request("window", Some(json!({"handle": handle}))).await?;
            }
            if unknown.len() == 1 || self.script("self.rigsTab").await? == tab {
                self.link
                    .update(|state| state.change_tab(tab, |tab| tab.handle = rigs_verbs::error::clip(handle, 128)));
                return Ok((*handle).to_owned());
            }
        }
        Err(Error::of_browser("the tab is gone"))
    }

    async fn element(&self, expression: &str) -> Result<String> {
        take_text(self.script(expression).await?, &format!("/{ELEMENT}"))
    }
}

#[async_trait]
impl Protocol for WebDriver {
    async fn begin(&self) -> Result<()> {
        let wanted =
            json!({"pageLoadStrategy": "none", "unhandledPromptBehavior": "ignore", "timeouts": {"script": null}});
        let wanted = json!({"capabilities": {"alwaysMatch": wanted}});
        // Neither the driver nor the window says when it has started.
        while self.link.is_live() {
            if let Ok(session) = self.client.request("/session", Some(wanted.clone())).await {
                self.link.update(|state| state.session = rigs_verbs::error::clip(text(&session["sessionId"]), 128));
                return Ok(());
            }
            sleep(10 * PAUSE).await;
        }
        Err(Error::lost())
    }

    async fn evaluate(&self, frame: &Frame, _: World, expression: &str) -> Result<String> {
        let _position = self.at(&frame.tab.id, &frame.path).await?;
        take_text(self.script(expression).await?, "")
    }

    /// Each of WebKit's processes draws a new seed from the kernel after 1.6 MB.
    async fn reseed(&self) -> Result<()> {
        for tab in self.link.read(State::tabs_that_run) {
            let _position = self.at(&tab.id, &[]).await?;
            self.script("Array.from({length:25},()=>crypto.getRandomValues(new Uint8Array(65536))).length").await?;
        }
        Ok(())
    }

    async fn frame_of(&self, parent: &Frame, element: &str) -> Result<String> {
        let _position = self.at(&parent.tab.id, &parent.path).await?;
        self.element(element).await
    }

    async fn set_files(&self, frame: &Frame, element: &str, paths: &[String]) -> Result<()> {
        let _position = self.at(&frame.tab.id, &frame.path).await?;
        // The driver adds to the files that are there.
        let element = self.element(&format!("Object.assign({element},{{value:''}})")).await?;
        self.request(&format!("element/{element}/value"), Some(json!({"text": paths.join("\n")}))).await.map(drop)
    }

    async fn go(&self, tab: &Tab, navigation: Navigation<'_>) -> Result<()> {
        let (method, params) = match navigation {
            Navigation::To(url) => ("go", json!({"url": url})),
            Navigation::Reload { hard } => ("reload", json!({"hard": hard})),
            Navigation::Travel(steps) => ("travel", json!({"steps": steps})),
            Navigation::Stop => ("stop", json!({})),
        };
        if self.tell_window(&tab.id, method, params).await? == false { Err(end_of_history()) } else { Ok(()) }
    }

    async fn input(&self, tab: &Tab, inputs: &[Input]) -> Result<()> {
        let actions = actions::of(inputs, self.link.read(|state| state.pointer));
        // Going to a frame moves the focus there, and only the pointer needs the top one.
        let is_typing = inputs.iter().all(|input| matches!(input, Input::KeyDown(_) | Input::KeyUp(_)));
        let stay = self.position.lock().await.clone().filter(|(known, _)| is_typing && *known == tab.id);
        let _position = self.at(&tab.id, &stay.unwrap_or_default().1).await?;
        self.request("actions", Some(json!({"actions": actions}))).await.map(drop)
    }

    async fn answer(&self, dialog: &Dialog, accept: bool, text: Option<&str>) -> Result<()> {
        let mut position = self.position.lock().await;
        if position.as_ref().is_none_or(|(tab, _)| *tab != dialog.tab) {
            *position = None;
            self.request("window", Some(json!({"handle": self.handle_of(&dialog.tab).await?}))).await?;
        }
        if accept && dialog.kind == "prompt" {
            self.request("alert/text", Some(json!({"text": text.unwrap_or_default()}))).await?;
        }
        self.request(if accept { "alert/accept" } else { "alert/dismiss" }, Some(json!({}))).await.map(drop)
    }

    /// A page may read it only right after a click.
    async fn read_clipboard(&self, tab: &Tab) -> Result<Option<String>> {
        take_text(self.tell_window(&tab.id, "clipboard", json!({})).await?, "").map(Some)
    }

    async fn capture(&self, tab: &Tab, area: Option<Size>) -> Result<Picture> {
        // The driver pictures only the viewport.
        if let Some(area) = area {
            self.link.update(|state| state.change_tab(&tab.id, |tab| tab.viewport = None));
            self.resize(tab, area).await?;
        }
        let _position = self.at(&tab.id, &[]).await?;
        picture::checked(take_text(self.request("screenshot", None).await?, "")?, "image/png")
    }

    async fn resize(&self, tab: &Tab, [width, height]: Size) -> Result<()> {
        self.tell_window(&tab.id, "resize", json!({"width": width, "height": height})).await?;
        let _position = self.at(&tab.id, &[]).await?;
        while self.script("[innerWidth,innerHeight]").await? != json!([width, height]) {
            sleep(PAUSE).await;
        }
        Ok(())
    }

    async fn open_tab(&self) -> Result<()> {
        // The driver opens a tab only from one that is there.
        let Some(any) = self.link.read(|state| state.tabs.last().map(|tab| tab.id.clone())) else {
            return self.begin().await;
        };
        let _position = self.at(&any, &[]).await?;
        self.request("window/new", Some(json!({"type": "tab"}))).await.map(drop)
    }

    async fn show_tab(&self, tab: &Tab) -> Result<()> {
        self.tell_window(&tab.id, "focus", json!({})).await.map(drop)
    }

    async fn close_tab(&self, tab: &Tab) -> Result<()> {
        self.tell_window(&tab.id, "close", json!({})).await.map(drop)
    }

    async fn interrupt(&self, tab: &Tab) -> Result<Recovery> {
        // The driver ends its session with the page's process. The cookies are in another.
        self.tell_window(&tab.id, "terminate", json!({})).await?;
        self.begin().await?;
        self.link.until(|state| state.tab(&tab.id).is_none() && !state.tabs.is_empty()).await?;
        Ok(Recovery::TabsReplaced)
    }
}

/// The driver's session ends with any of the browser's processes, and takes all tabs with it.
fn crash(state: &mut State) {
    state.tabs.iter_mut().for_each(|tab| tab.has_crashed = true);
}

pub fn interpret(link: &Link, event: &Value) {
    let params = &event["params"];
    let field = |name: &str| text(&params[name]);
    let (tab, id) = (field("tab"), field("id"));
    match text(&event["method"]) {
        "opened" => link.update(|state| state.tab_opened(tab, "")),
        "closed" => link.update(|state| state.tab_closed(tab)),
        "crashed" => link.update(crash),
        "loading" => link.update(|state| state.load_began(tab)),
        "loaded" => link.update(|state| state.load_ended(tab)),
        "failed" => link.update(|state| state.load_failed(tab, field("cause"))),
        "dialog" => link.update(|state| state.dialog_opened(tab, field("type"), field("message"))),
        "download" => link.update(|state| state.download_began(id, field("name"))),
        "downloaded" => link.update(|state| state.download_ended(id, params["ok"] == true, None)),
        "console" => field("line").split_once(' ').into_iter().for_each(|(level, text)| link.logs.logged(level, text)),
        "request" => link.logs.requested(id, field("method"), field("url")),
        "response" => link.logs.answered(id, field("outcome")),
        _ => {}
    }
}
