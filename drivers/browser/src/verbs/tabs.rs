//! Tabs, their size, and downloads.

use std::time::Duration;

use rigs_verbs::Outcome;
use rigs_verbs::error::{Fault, Result, clip};
use serde_json::json;
use tokio::time::timeout;

use super::settling::Before;
use crate::link::text;
use crate::page::{Document, Page};
use crate::protocol::Navigation;
use crate::session::Session;
use crate::state::{Download, Progress, Size};

const MOST_OPENED: usize = 32;
/// A tab that is busy is listed without its address.
const FOR_AN_ADDRESS: Duration = Duration::from_secs(10);

pub fn describe(download: &Download) -> String {
    format!("{} ({})", download.name, text(&json!(download.progress)))
}

/// With a name, only checks that it can be read. The file is the caller's to fetch.
pub fn downloads(session: &Session, name: Option<&str>) -> Result<Outcome> {
    let (mut outcome, mut all) = (Outcome::default(), Vec::new());
    session.link.update(|state| {
        state.downloads.iter_mut().for_each(|download| download.is_told = true);
        all.clone_from(&state.downloads);
    });
    if let Some(name) = name {
        let is_there = all.iter().any(|it| it.name == name && it.progress == Progress::Complete);
        let missing = || Fault::Failed.because("no complete download has that name; downloads lists them");
        return is_there.then_some(outcome).ok_or_else(missing);
    }
    outcome.note(if all.is_empty() {
        "Nothing has been downloaded.".to_owned()
    } else {
        format!("In {}:", crate::DOWNLOADS)
    });
    all.iter().for_each(|download| outcome.show(describe(download)));
    outcome.set("downloads", all.iter().map(|it| json!({"name": it.name, "state": it.progress})).collect::<Vec<_>>());
    Ok(outcome)
}

impl Page<'_> {
    pub(super) async fn set_viewport(&self, size: Size) -> Result<Document> {
        self.session.link.update(|state| state.viewport = Some(size));
        self.session.current_tab().await.map(|_| self.top())
    }

    pub(super) async fn tabs(&self, number: Option<u32>, url: Option<&str>, close: bool) -> Result<Outcome> {
        let session = self.session;
        let named = |number| {
            let tab = session.link.read(|state| state.tabs.iter().find(|tab| tab.number == number).cloned());
            tab.ok_or_else(|| Fault::Failed.because(format!("there is no tab {number}; tabs lists them")))
        };
        let chosen = match (number.map(named).transpose()?, url, close) {
            (Some(_), Some(_), _) | (_, Some(_), true) => return Err(Fault::Invalid.because("`url` goes alone")),
            (None, Some(_), _) if session.link.read(|state| state.tabs.len()) >= MOST_OPENED => {
                return Err(Fault::Failed.because(format!("{MOST_OPENED} tabs are open; close one first")));
            }
            (None, Some(_), _) => session.open_tab().await?,
            (Some(tab), None, false) => tab,
            (tab, None, true) => {
                session.close_tab(tab.as_ref().unwrap_or(&self.tab)).await?;
                return self.list_tabs().await;
            }
            (None, None, false) => return self.list_tabs().await,
        };
        session.switch_to(&chosen).await?;
        let (page, mut before) = (Page { tab: chosen, ..*self }, Before::now(session));
        let mut outcome = match url {
            Some(url) => page.load(Navigation::To(url), before).await?,
            None => {
                before.count_present_load(&page.tab.id);
                page.settle(&page.top(), before, Outcome::default()).await?
            }
        };
        outcome.notes.insert(0, format!("Tab {} is current.", page.tab.number));
        outcome.set("tab", page.tab.number);
        Ok(outcome)
    }

    async fn list_tabs(&self) -> Result<Outcome> {
        let (current, mut outcome, mut listed) = (self.session.current_tab().await?, Outcome::default(), Vec::new());
        for tab in self.session.link.read(|state| state.tabs.clone()) {
            let (number, page) = (tab.number, Page { tab, ..*self });
            let place = timeout(FOR_AN_ADDRESS, page.call("whereabouts", json!({}))).await;
            let place = place.ok().and_then(Result::ok).unwrap_or_default();
            let [url, title] = ["url", "title"].map(|field| clip(text(&place[field]), 300));
            outcome.show(format!("{number} {url} {title}"));
            listed.push(json!({"tab": number, "url": url, "title": title}));
        }
        self.session.link.update(|state| state.tabs_told = state.tabs_opened);
        outcome.note(format!("Tab {} is current.", current.number));
        outcome.set("tab", current.number);
        outcome.set("tabs", listed);
        Ok(outcome)
    }
}
