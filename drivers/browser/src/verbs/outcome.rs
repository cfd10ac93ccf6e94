//! What an action's result gains: whatever else has happened that a model would otherwise have to ask about.

use rigs_verbs::Outcome;
use rigs_verbs::error::{Error, Fault, clip};
use serde_json::json;

use crate::session::Session;
use crate::state::Dialog;

pub fn blocked_by(dialog: &Dialog) -> Error {
    let message = format!("the page waits for its {} dialog; answer it with the action dialog", dialog.kind);
    Fault::Failed.because(message).quoting(&dialog.message)
}

pub fn locate(outcome: &mut Outcome, url: &str, title: &str) {
    let (url, title) = (clip(url, 2000), clip(title, 300));
    outcome.show(format!("{url} {title}").trim_end());
    outcome.set("url", url);
    outcome.set("title", title);
}

pub fn add_news(outcome: &mut Outcome, session: &Session) {
    session.link.update(|state| {
        let opened: Vec<_> = state.tabs.iter().map(|tab| tab.number).filter(|it| *it > state.tabs_told).collect();
        state.tabs_told = state.tabs_opened;
        if let Some(newest) = opened.last() {
            let which: Vec<_> = opened.iter().map(u32::to_string).collect();
            outcome.note(format!("The page opened tab {}; tabs with tab={newest} switches to it.", which.join(", ")));
            outcome.set("openedTabs", opened);
        }
        let mut downloads = Vec::new();
        for download in state.downloads.iter_mut().filter(|it| !it.is_told) {
            download.is_told = true;
            outcome.show(format!("download: {}", super::tabs::describe(download)));
            downloads.push(json!({"name": download.name, "state": download.progress}));
        }
        if !downloads.is_empty() {
            outcome.note("There is a download; downloads with its name reads it.");
            outcome.set("downloads", downloads);
        }
        if let Some(Dialog { kind, message, .. }) = &state.dialog {
            outcome.note(format!("The page waits for its {kind} dialog; answer it with the action dialog."));
            outcome.show(format!("{kind}: {message}"));
            outcome.set("dialog", json!({"type": kind, "message": message}));
        }
    });
    if let errors @ 1.. = session.link.logs.take_error_count() {
        outcome.note(format!("New errors in the console: {errors}."));
        outcome.set("consoleErrors", errors);
    }
}
