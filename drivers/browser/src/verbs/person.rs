//! What a person does to a browser through the human lane. None of it waits for an agent's action to end.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rigs_protocol::clip::Clip;
use rigs_verbs::error::{Error, Fault, Result, clip};
use rigs_verbs::gesture::{Gesture, Spot};
use rigs_verbs::screen::Button;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::input::held;
use super::outcome::blocked_by;
use crate::link::text;
use crate::page::{Page, element, parse};
use crate::protocol::Input;
use crate::session::Session;
use crate::state::{Point, State};
use crate::{Browser, Setting};

const PATIENCE: Duration = Duration::from_secs(30);
const FOR_AN_ADDRESS: Duration = Duration::from_secs(3);

/// How a page got the files that were dropped on it.
#[derive(Clone, Copy)]
pub enum Landing {
    DropEvent,
    FileInput,
    Not,
}

/// A browser, for as long as its connection lasts.
pub struct Visit(Arc<Session>);

impl Browser {
    pub async fn visit(&self, setting: &Setting) -> Result<Visit> {
        self.session(setting).await.map(Visit)
    }
}

fn chrome_of(state: &State) -> Value {
    let (current, tabs) = (state.tab(&state.current), state.tabs.iter().map(|tab| tab.number).collect::<Vec<_>>());
    json!({
        "tabs": tabs,
        "tab": current.map(|tab| tab.number),
        "loads": current.map(|tab| tab.loads),
        "isLoading": current.is_some_and(|tab| tab.is_loading),
        "dialog": state.dialog.as_ref().map(|it| json!({"kind": it.kind, "message": it.message})),
    })
}

impl Visit {
    /// `None` if a dialog opens meanwhile, which stops the page and all that waits for it.
    async fn on_page<T>(&self, work: impl AsyncFnOnce(Page<'_>) -> Result<T>) -> Result<Option<T>> {
        let session = &*self.0;
        session.link.read(|state| state.dialog.as_ref().map(blocked_by)).map_or(Ok(()), Err)?;
        let work = async { work(Page { session, tab: session.current_tab().await?, deadline: Instant::now() }).await };
        tokio::select! {
            opened = session.link.until(|state| state.dialog.is_some()) => opened.map(|()| None),
            done = timeout(PATIENCE, work) => done.map_err(|_| Fault::Timeout.because("the page does not answer"))?.map(Some),
        }
    }

    fn point(&self, at: &Spot) -> Point {
        at.on(self.0.viewport()).map(f64::from)
    }

    pub async fn follow(&self, gesture: &Gesture) -> Result<()> {
        let following = async |page: Page<'_>| {
            let (at, inputs) = match gesture {
                Gesture::Key { text } => return page.press(None, text).await.map(drop),
                Gesture::Type { text } => return page.type_text(None, &text.0).await.map(drop),
                Gesture::MouseMove { at } => (at, vec![]),
                Gesture::LeftMouseDown(press) => (&press.at, vec![Input::Down(Button::Left, press.count.0 as u8)]),
                Gesture::LeftMouseUp(press) => (&press.at, vec![Input::Up(Button::Left, press.count.0 as u8)]),
                Gesture::Click { at, button, .. } => (at, vec![Input::Down(*button, 1), Input::Up(*button, 1)]),
                Gesture::Scroll { at, by, .. } => (at, vec![Input::Wheel(by.map(f64::from))]),
            };
            page.send(&held(&gesture.modifiers(), [Input::Move(self.point(at))].into_iter().chain(inputs))).await
        };
        self.on_page(following).await?;
        if !matches!(gesture, Gesture::MouseMove { .. }) {
            self.0.link.touched.send_replace(());
        }
        Ok(())
    }

    pub async fn clipboard(&self) -> Result<Clip> {
        let reading = async |page: Page<'_>| match page.clipboard_text().await? {
            text if !text.is_empty() => Ok(Clip::Text(text)),
            _ => match page.call("readClipboardImage", json!({})).await {
                Ok(Value::String(png)) => {
                    BASE64_STANDARD.decode(png).map(Clip::Png).map_err(|_| Error::of_browser("it gave no picture"))
                }
                _ => Ok(Clip::Empty),
            },
        };
        Ok(self.on_page(reading).await?.unwrap_or_default())
    }

    pub async fn offer(&self, clip: &Clip) -> Result<()> {
        let (operation, request) = match (clip, clip.image()) {
            (_, Some((bytes, kind))) => {
                ("writeClipboardImage", json!({"data": BASE64_STANDARD.encode(bytes), "type": kind}))
            }
            (Clip::Text(text), _) => ("writeClipboard", json!({"text": text})),
            _ => return Err(Fault::Unsupported.because("a browser's clipboard takes only text or an image")),
        };
        let writing = async |page: Page<'_>| {
            page.check_secure_context().await?;
            page.call(operation, request).await
        };
        self.on_page(writing).await.map(drop)
    }

    pub async fn drop_files(&self, at: Spot, paths: &[String]) -> Result<Landing> {
        let point @ [x, y] = self.point(&at);
        let dropping = async |page: Page<'_>| {
            let protocol = &self.0.protocol;
            if protocol.drop_files(&page.tab, point, paths).await? {
                return Ok(Landing::DropEvent);
            }
            let input: Option<u32> =
                parse(page.call("fileInputAt", json!({"x": x, "y": y, "count": paths.len()})).await?)?;
            let Some(input) = input else { return Ok(Landing::Not) };
            protocol.set_files(&page.top().frame, &element(input), paths).await.map(|()| Landing::FileInput)
        };
        Ok(self.on_page(dropping).await?.unwrap_or(Landing::DropEvent))
    }

    /// What a browser's own window would show around the page: its tabs, its address and its dialog.
    pub async fn chrome(&self) -> Value {
        let place = timeout(FOR_AN_ADDRESS, self.on_page(async |page| page.call("whereabouts", json!({})).await));
        let (mut chrome, place) = (self.0.link.read(chrome_of), place.await);
        if let Ok(Ok(Some(place))) = place {
            (chrome["url"], chrome["title"]) =
                (clip(text(&place["url"]), 8000).into(), clip(text(&place["title"]), 300).into());
        }
        chrome
    }

    /// Resolves when more than the address differs from this.
    pub async fn changed_since(&self, shown: &Value) -> Result<()> {
        self.0
            .link
            .until(|state| {
                chrome_of(state).as_object().into_iter().flatten().any(|(name, value)| shown[name] != *value)
            })
            .await
    }
}
