//! What only a browser can do, and the three ways to ask for it.

mod actions;
mod bidi;
mod devtools;
mod devtools_events;
mod http;
mod webdriver;

use std::sync::Arc;

use async_trait::async_trait;
use rigs_crds::Engine;
use rigs_verbs::Picture;
use rigs_verbs::browser::Key;
use rigs_verbs::error::{Error, Fault, Result};
use rigs_verbs::screen::Button;

use crate::Setting;
use crate::link::{Interpreter, Link};
use crate::state::{Dialog, Point, Size, Tab};

const JPEG: &str = "image/jpeg";
const JPEG_QUALITY: u8 = 75;

#[derive(Clone)]
pub struct Frame {
    pub tab: Tab,
    /// The protocol's ids of the frames from the top one down.
    pub path: Vec<String>,
}

impl Frame {
    fn id(&self) -> &str {
        self.path.last().unwrap_or(&self.tab.id)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum World {
    /// Where the page's scripts cannot see or change ours, if the protocol has such a place.
    Ours,
    Pages,
}

#[derive(Clone, Copy)]
pub enum Navigation<'a> {
    To(&'a str),
    Reload { hard: bool },
    Travel(i8),
    Stop,
}

#[derive(Clone)]
pub enum Input {
    Move(Point),
    /// With which click of a row it is, from 1.
    Down(Button, u8),
    Up(Button, u8),
    Wheel(Point),
    KeyDown(Key),
    KeyUp(Key),
}

/// What it took to get a tab to answer again.
pub enum Recovery {
    ScriptEnded,
    /// Nothing helps but another tab.
    None,
    TabsReplaced,
}

#[async_trait]
pub trait Protocol: Send + Sync {
    /// Sets up the session of a new browser. From then on its events say which tabs there are.
    async fn begin(&self) -> Result<()>;

    /// The expression gives a string, or a promise of one.
    async fn evaluate(&self, frame: &Frame, world: World, expression: &str) -> Result<String>;
    /// The id of the frame inside the element that an expression gives.
    async fn frame_of(&self, parent: &Frame, element: &str) -> Result<String>;
    async fn set_files(&self, frame: &Frame, element: &str, paths: &[String]) -> Result<()>;

    /// When this returns, the tab is marked as loading unless the load is over.
    async fn go(&self, tab: &Tab, navigation: Navigation<'_>) -> Result<()>;
    /// All of it is carried out, even if the caller goes away.
    async fn input(&self, tab: &Tab, inputs: &[Input]) -> Result<()>;
    async fn answer(&self, dialog: &Dialog, accept: bool, text: Option<&str>) -> Result<()>;
    /// `None` leaves it to the page.
    async fn read_clipboard(&self, _tab: &Tab) -> Result<Option<String>> {
        Ok(None)
    }
    /// As if they were dragged in from outside. False if the protocol cannot.
    async fn drop_files(&self, _tab: &Tab, _at: Point, _paths: &[String]) -> Result<bool> {
        Ok(false)
    }

    /// Gives the generators in the browser's memory new seeds, where nothing in the guest sees to that.
    async fn reseed(&self) -> Result<()> {
        Ok(())
    }
    /// Of the viewport, or of this much of the document.
    async fn capture(&self, tab: &Tab, area: Option<Size>) -> Result<Picture>;
    /// Has the tab push its frames to the link. False if it cannot.
    async fn cast(&self, _tab: &Tab, _bounds: Size) -> Result<bool> {
        Ok(false)
    }
    async fn resize(&self, tab: &Tab, viewport: Size) -> Result<()>;

    async fn open_tab(&self) -> Result<()>;
    async fn show_tab(&self, tab: &Tab) -> Result<()>;
    async fn close_tab(&self, tab: &Tab) -> Result<()>;
    /// For a tab that has crashed or does not answer.
    async fn interrupt(&self, tab: &Tab) -> Result<Recovery>;
}

pub fn of(setting: &Setting, link: Arc<Link>) -> Box<dyn Protocol> {
    match setting.engine {
        Engine::Chromium => Box::new(devtools::DevTools(link)),
        Engine::Firefox => Box::new(bidi::Bidi(link)),
        Engine::Webkit => Box::new(webdriver::WebDriver::new(link, setting.guest.clone())),
    }
}

pub fn interpreter(engine: Engine) -> Interpreter {
    match engine {
        Engine::Chromium => devtools_events::interpret,
        Engine::Firefox => bidi::interpret,
        Engine::Webkit => webdriver::interpret,
    }
}

fn end_of_history() -> Error {
    Fault::Failed.because("the history has no page in that direction")
}
