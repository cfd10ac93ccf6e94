//! An action's result, with whatever else has happened that a model would otherwise have to ask about.

use rigs_verbs::fence;
use serde_json::{Map, Value, json};

use crate::Picture;
use crate::error::{Error, Fault, clip};
use crate::session::Session;
use crate::state::Dialog;

#[derive(Default)]
pub struct Outcome {
    /// Our own sentences.
    pub(super) notes: Vec<String>,
    /// Lines that may be the page's.
    pub(super) content: Vec<String>,
    pub fields: Map<String, Value>,
    pub picture: Option<Picture>,
}

pub fn blocked_by(dialog: &Dialog) -> Error {
    let message = format!("the page waits for its {} dialog; answer it with the action dialog", dialog.kind);
    Fault::Failed.because(message).quoting(&dialog.message)
}

impl Outcome {
    /// For a model: it stands alone, and what came from the page is fenced.
    pub fn text(&self) -> String {
        let fenced = (!self.content.is_empty()).then(|| fence::around(&self.content.join("\n")));
        let notes = if self.notes.is_empty() { "Done.".to_owned() } else { self.notes.join(" ") };
        [notes].into_iter().chain(fenced).collect::<Vec<_>>().join("\n")
    }

    pub fn note(&mut self, sentence: impl Into<String>) {
        self.notes.push(sentence.into());
    }

    pub fn show(&mut self, lines: impl Into<String>) {
        self.content.extend(Some(lines.into()).filter(|lines| !lines.is_empty()));
    }

    pub fn set(&mut self, field: &str, value: impl Into<Value>) {
        self.fields.insert(field.to_owned(), value.into());
    }

    pub(super) fn locate(&mut self, url: &str, title: &str) {
        let (url, title) = (clip(url, 2000), clip(title, 300));
        self.show(format!("{url} {title}").trim_end());
        self.set("url", url);
        self.set("title", title);
    }

    pub(super) fn add_news(&mut self, session: &Session) {
        session.link.update(|state| {
            let opened: Vec<_> = state.tabs.iter().map(|tab| tab.number).filter(|it| *it > state.tabs_told).collect();
            state.tabs_told = state.tabs_opened;
            if let Some(newest) = opened.last() {
                let which: Vec<_> = opened.iter().map(u32::to_string).collect();
                self.note(format!("The page opened tab {}; tabs with tab={newest} switches to it.", which.join(", ")));
                self.set("openedTabs", opened);
            }
            let mut downloads = Vec::new();
            for download in state.downloads.iter_mut().filter(|it| !it.is_told) {
                download.is_told = true;
                self.show(format!("download: {}", super::tabs::describe(download)));
                downloads.push(json!({"name": download.name, "state": download.progress}));
            }
            if !downloads.is_empty() {
                self.note("There is a download; downloads with its name reads it.");
                self.set("downloads", downloads);
            }
            if let Some(Dialog { kind, message, .. }) = &state.dialog {
                self.note(format!("The page waits for its {kind} dialog; answer it with the action dialog."));
                self.show(format!("{kind}: {message}"));
                self.set("dialog", json!({"type": kind, "message": message}));
            }
        });
        if let errors @ 1.. = session.link.logs.take_error_count() {
            self.note(format!("New errors in the console: {errors}."));
            self.set("consoleErrors", errors);
        }
    }
}
