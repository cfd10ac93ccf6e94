//! What the host knows of a browser, in terms that all engines share. It is also the memo that the guest keeps.

use std::collections::BTreeMap;

use rigs_verbs::error::clip;
use serde::{Deserialize, Serialize};

/// Raised when this changes shape, or a protocol sets its session up differently.
pub const FORMAT: u32 = 1;
pub const DOWNLOADS: &str = "/home/rig/Downloads";

/// A page can open any number of each. Those beyond the limit are not followed.
const MAX_TABS: usize = 64;
const MAX_FRAMES: usize = 256;
const MAX_DOWNLOADS: usize = 100;
const LONGEST_ID: usize = 128;
const LONGEST_TEXT: usize = 1000;

pub use rigs_protocol::picture::Size;
pub type Point = [f64; 2];

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub struct State {
    /// Zero until the session has been set up.
    pub format: u32,
    /// WebDriver's id for it.
    pub session: String,
    /// A hash of the authority that the browser has been given.
    pub trusts: u64,
    pub tabs: Vec<Tab>,
    pub current: String,
    pub tabs_opened: u32,
    /// The highest number of a tab that a result has mentioned.
    pub tabs_told: u32,
    /// The DevTools sessions of the frames that run in a process of their own.
    pub frames: BTreeMap<String, String>,
    pub dialog: Option<Dialog>,
    pub downloads: Vec<Download>,
    pub viewport: Option<Size>,
    pub pointer: Point,
    pub is_button_down: bool,
    /// Where the next document's refs start.
    pub floor: u32,
}

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub struct Tab {
    pub id: String,
    /// What a model calls it.
    pub number: u32,
    /// Its DevTools session, or its WebDriver window.
    pub handle: String,
    pub viewport: Option<Size>,
    pub loads: u32,
    pub is_loading: bool,
    /// Why the last load failed.
    pub failure: Option<String>,
    pub has_crashed: bool,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct Dialog {
    pub tab: String,
    pub kind: String,
    pub message: String,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct Download {
    pub id: String,
    pub name: String,
    pub progress: Progress,
    /// Whether a result has mentioned it as it is now.
    pub is_told: bool,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Progress {
    Running,
    Complete,
    Failed,
}

impl State {
    /// A dialog may stop any of them.
    pub fn tabs_that_run(&self) -> Vec<Tab> {
        if self.dialog.is_some() { Vec::new() } else { self.tabs.clone() }
    }

    pub fn tab(&self, id: &str) -> Option<&Tab> {
        self.tabs.iter().find(|tab| tab.id == id)
    }

    pub fn change_tab(&mut self, id: &str, change: impl FnOnce(&mut Tab)) {
        self.tabs.iter_mut().find(|tab| tab.id == id).map(change);
    }

    pub fn tab_opened(&mut self, id: &str, handle: &str) {
        if self.tab(id).is_none() && self.tabs.len() < MAX_TABS && id.len().max(handle.len()) <= LONGEST_ID {
            self.tabs_opened = self.tabs_opened.saturating_add(1);
            self.tabs.push(Tab { id: id.into(), handle: handle.into(), number: self.tabs_opened, ..Tab::default() });
        }
    }

    pub fn tab_closed(&mut self, id: &str) {
        self.tabs.retain(|tab| tab.id != id);
        self.dialog.take_if(|dialog| dialog.tab == id);
    }

    pub fn frame_attached(&mut self, id: &str, session: &str) {
        if self.frames.len() < MAX_FRAMES && id.len().max(session.len()) <= LONGEST_ID {
            self.frames.insert(id.into(), session.into());
        }
    }

    pub fn load_began(&mut self, tab: &str) {
        self.change_tab(tab, |tab| (tab.loads, tab.is_loading, tab.failure) = (tab.loads.wrapping_add(1), true, None));
    }

    pub fn load_ended(&mut self, tab: &str) {
        self.change_tab(tab, |tab| tab.is_loading = false);
    }

    pub fn load_failed(&mut self, tab: &str, cause: &str) {
        self.change_tab(tab, |tab| tab.failure = Some(clip(cause, LONGEST_TEXT)));
    }

    pub fn dialog_opened(&mut self, tab: &str, kind: &str, message: &str) {
        let kind = ["confirm", "prompt"].into_iter().find(|known| *known == kind).unwrap_or("alert").to_owned();
        self.dialog = Some(Dialog { tab: clip(tab, LONGEST_ID), kind, message: clip(message, LONGEST_TEXT) });
    }

    pub fn download_began(&mut self, id: &str, name: &str) {
        self.downloads.drain(..(self.downloads.len() + 1).saturating_sub(MAX_DOWNLOADS));
        let (id, name) = (clip(id, LONGEST_ID), file_name(name));
        self.downloads.push(Download { id, name, progress: Progress::Running, is_told: false });
    }

    /// Only the first word on a download counts. `path` is where it went, if the browser says.
    pub fn download_ended(&mut self, id: &str, is_complete: bool, path: Option<&str>) {
        if let Some(download) = self.downloads.iter_mut().find(|it| it.id == id && it.progress == Progress::Running) {
            download.progress = if is_complete { Progress::Complete } else { Progress::Failed };
            download.is_told = false;
            path.inspect(|path| download.name = file_name(path));
        }
    }
}

fn file_name(path: &str) -> String {
    clip(path.rsplit('/').next().unwrap_or_default(), LONGEST_TEXT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_cannot_make_the_state_grow_without_end() {
        let (mut state, long) = (State::default(), "x".repeat(10_000));
        for id in (0..2000).map(|number| number.to_string()).chain([long.clone()]) {
            state.tab_opened(&id, "");
            state.frame_attached(&id, "");
            state.load_failed(&id, &long);
            state.download_began(&id, &long);
            state.dialog_opened(&id, &long, &long);
        }
        assert!(serde_json::to_vec(&state).unwrap().len() < 256 << 10);
    }
}
