//! Chromium, over the DevTools Protocol.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use rigs_verbs::Picture;
use rigs_verbs::browser::Key;
use rigs_verbs::error::{Error, Result};
use rigs_verbs::screen::Button;
use serde_json::{Value, json};

use super::{Frame, Input, JPEG, JPEG_QUALITY, Navigation, Protocol, Recovery, World, end_of_history};
use crate::link::{Link, take, take_text, text};
use crate::picture;
use crate::state::{DOWNLOADS, Dialog, Point, Size, Tab};

const SHIFT: u8 = 8;
/// Among a drag's operations.
const COPY: u8 = 1;

pub struct DevTools(pub Arc<Link>);

pub fn call(link: &Link, session: &str, method: &str, params: Value) -> impl Future<Output = Result<Value>> + use<> {
    link.command(json!({"sessionId": session, "method": method, "params": params}))
}

/// A new target waits until its events have been turned on.
pub fn auto_attach(kind: &str) -> Value {
    json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": [{"type": kind}]})
}

impl DevTools {
    fn call(&self, tab: &Tab, method: &str, params: Value) -> impl Future<Output = Result<Value>> + use<> {
        call(&self.0, &tab.handle, method, params)
    }

    fn session_of(&self, frame: &Frame) -> String {
        self.0.read(|state| {
            frame.path.iter().rev().find_map(|id| state.frames.get(id)).unwrap_or(&frame.tab.handle).clone()
        })
    }

    /// The remote object that the expression gives.
    async fn run(&self, frame: &Frame, world: World, expression: &str) -> Result<Value> {
        let (session, mut params) = (self.session_of(frame), json!({"expression": expression, "awaitPromise": true}));
        if world == World::Ours {
            let known = self.0.worlds.lock().unwrap().get(frame.id()).cloned();
            params["contextId"] = match known {
                Some(context) => context,
                None => {
                    let ours = json!({"frameId": frame.id(), "worldName": "rigs"});
                    let made = call(&self.0, &session, "Page.createIsolatedWorld", ours).await?;
                    let context = json!(made["executionContextId"].as_u64());
                    self.0.worlds.lock().unwrap().insert(frame.id().to_owned(), context.clone());
                    context
                }
            };
        }
        let answer = call(&self.0, &session, "Runtime.evaluate", params).await;
        let answer = answer.inspect_err(|_| self.0.worlds.lock().unwrap().clear())?;
        match &answer["exceptionDetails"] {
            Value::Null => Ok(take(answer, "/result")),
            thrown => Err(Error::of_browser(text(&thrown["exception"]["description"]))),
        }
    }

    async fn on_element(&self, frame: &Frame, element: &str, method: &str, mut params: Value) -> Result<Value> {
        params["objectId"] = take(self.run(frame, World::Ours, element).await?, "/objectId");
        call(&self.0, &self.session_of(frame), method, params).await
    }
}

fn key_event(key: &Key, is_down: bool, modifiers: u8) -> Value {
    let typed = match &*key.name {
        _ if !is_down || modifiers & !SHIFT != 0 => "",
        "Enter" => "\r",
        name if key.is_character() => name,
        _ => "",
    };
    let code = match key.code {
        b' ' => "Space".to_owned(),
        b'0'..=b'9' => format!("Digit{}", key.name),
        b'A'..=b'Z' => format!("Key{}", char::from(key.code)),
        _ if key.is_character() => String::new(),
        _ if key.modifier_bit() != 0 => format!("{}Left", key.name),
        _ => key.name.clone(),
    };
    let kind = if !is_down {
        "keyUp"
    } else if typed.is_empty() {
        "rawKeyDown"
    } else {
        "keyDown"
    };
    json!({"type": kind, "key": key.name, "code": code, "windowsVirtualKeyCode": key.code, "text": typed})
}

#[async_trait]
impl Protocol for DevTools {
    async fn begin(&self) -> Result<()> {
        let downloads = json!({"behavior": "allow", "downloadPath": DOWNLOADS, "eventsEnabled": true});
        self.0.call("Browser.setDownloadBehavior", downloads).await?;
        let clipboard = json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]});
        self.0.call("Browser.grantPermissions", clipboard).await?;
        self.0.call("Target.setAutoAttach", auto_attach("page")).await.map(drop)
    }

    async fn evaluate(&self, frame: &Frame, world: World, expression: &str) -> Result<String> {
        take_text(self.run(frame, world, expression).await?, "/value")
    }

    async fn frame_of(&self, parent: &Frame, element: &str) -> Result<String> {
        take_text(self.on_element(parent, element, "DOM.describeNode", json!({})).await?, "/node/frameId")
    }

    async fn set_files(&self, frame: &Frame, element: &str, paths: &[String]) -> Result<()> {
        self.on_element(frame, element, "DOM.setFileInputFiles", json!({"files": paths})).await.map(drop)
    }

    async fn go(&self, tab: &Tab, navigation: Navigation<'_>) -> Result<()> {
        let (method, params) = match navigation {
            Navigation::Stop => return self.call(tab, "Page.stopLoading", json!({})).await.map(drop),
            Navigation::To(url) => ("Page.navigate", json!({"url": url})),
            Navigation::Reload { hard } => ("Page.reload", json!({"ignoreCache": hard})),
            Navigation::Travel(steps) => {
                let history = self.call(tab, "Page.getNavigationHistory", json!({})).await?;
                let index = history["currentIndex"].as_u64().and_then(|at| at.checked_add_signed(steps.into()));
                let entry =
                    index.and_then(|index| history["entries"].get(index as usize)).ok_or_else(end_of_history)?;
                ("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]}))
            }
        };
        self.0.update(|state| state.load_began(&tab.id));
        let answer =
            self.call(tab, method, params).await.inspect_err(|_| self.0.update(|it| it.load_ended(&tab.id)))?;
        if let (Some(cause), false) = (answer["errorText"].as_str(), answer["isDownload"] == true) {
            self.0.update(|state| state.load_failed(&tab.id, cause));
        }
        Ok(())
    }

    async fn input(&self, tab: &Tab, inputs: &[Input]) -> Result<()> {
        let (mut pointer, is_held) = self.0.read(|state| (state.pointer, state.is_button_down));
        let (mut held, mut modifiers) = (is_held.then_some(Button::Left), 0);
        let send = |input: &Input| {
            let mouse = |kind: &str, button: Option<Button>, count: u8| json!({"type": kind, "button": button.map_or(json!("none"), |it| json!(it)), "clickCount": count});
            let mut event = match input {
                Input::Move(to) => {
                    pointer = *to;
                    mouse("mouseMoved", held, 0)
                }
                Input::Down(button, count) => mouse("mousePressed", Some(*held.insert(*button)), *count),
                Input::Up(button, count) => {
                    held = None;
                    mouse("mouseReleased", Some(*button), *count)
                }
                Input::Wheel([right, down]) => json!({"type": "mouseWheel", "deltaX": right, "deltaY": down}),
                Input::KeyDown(key) | Input::KeyUp(key) => {
                    let is_down = matches!(input, Input::KeyDown(_));
                    modifiers = if is_down { modifiers | key.modifier_bit() } else { modifiers & !key.modifier_bit() };
                    key_event(key, is_down, modifiers)
                }
            };
            event["modifiers"] = modifiers.into();
            if event.get("key").is_some() {
                return self.call(tab, "Input.dispatchKeyEvent", event);
            }
            (event["x"], event["y"]) = (pointer[0].into(), pointer[1].into());
            event["buttons"] = held.map_or(0, |button| [1, 4, 2][button as usize]).into();
            self.call(tab, "Input.dispatchMouseEvent", event)
        };
        let sent: Vec<_> = inputs.iter().map(send).collect();
        try_join_all(sent).await.map(drop)
    }

    async fn answer(&self, dialog: &Dialog, accept: bool, text: Option<&str>) -> Result<()> {
        let tab = self.0.read(|state| state.tab(&dialog.tab).cloned()).unwrap_or_default();
        let answer = json!({"accept": accept, "promptText": text.unwrap_or_default()});
        self.call(&tab, "Page.handleJavaScriptDialog", answer).await.map(drop)
    }

    async fn drop_files(&self, tab: &Tab, [x, y]: Point, paths: &[String]) -> Result<bool> {
        let data = json!({"items": [], "files": paths, "dragOperationsMask": COPY});
        for kind in ["dragEnter", "dragOver", "drop"] {
            self.call(tab, "Input.dispatchDragEvent", json!({"type": kind, "x": x, "y": y, "data": data})).await?;
        }
        Ok(true)
    }

    async fn capture(&self, tab: &Tab, area: Option<Size>) -> Result<Picture> {
        let mut params = json!({"format": "jpeg", "quality": JPEG_QUALITY, "captureBeyondViewport": area.is_some()});
        if let Some([width, height]) = area {
            params["clip"] = json!({"x": 0, "y": 0, "width": width, "height": height, "scale": 1});
        }
        picture::checked(take_text(self.call(tab, "Page.captureScreenshot", params).await?, "/data")?, JPEG)
    }

    async fn cast(&self, tab: &Tab, [width, height]: Size) -> Result<bool> {
        self.call(tab, "Page.stopScreencast", json!({})).await?;
        let params = json!({"format": "jpeg", "quality": JPEG_QUALITY, "maxWidth": width, "maxHeight": height});
        self.call(tab, "Page.startScreencast", params).await.map(|_| true)
    }

    async fn resize(&self, tab: &Tab, [width, height]: Size) -> Result<()> {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call(tab, "Emulation.setDeviceMetricsOverride", metrics).await.map(drop)
    }

    async fn open_tab(&self) -> Result<()> {
        self.0.call("Target.createTarget", json!({"url": "about:blank"})).await.map(drop)
    }

    async fn show_tab(&self, tab: &Tab) -> Result<()> {
        self.0.call("Target.activateTarget", json!({"targetId": tab.id})).await.map(drop)
    }

    async fn close_tab(&self, tab: &Tab) -> Result<()> {
        self.0.call("Target.closeTarget", json!({"targetId": tab.id})).await.map(drop)
    }

    async fn interrupt(&self, tab: &Tab) -> Result<Recovery> {
        if tab.has_crashed {
            return Ok(Recovery::None);
        }
        // While a navigation waits for its server, the page gets no commands.
        drop(self.call(tab, "Page.stopLoading", json!({})));
        drop(self.call(tab, "Runtime.terminateExecution", json!({})));
        Ok(Recovery::ScriptEnded)
    }
}
