//! Waiting for what an action has set off, and saying what has changed.

use std::time::Duration;

use rigs_verbs::Outcome;
use rigs_verbs::error::{Fault, Result, clip};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, timeout, timeout_at};

use crate::page::{Document, Page, parse};
use crate::protocol::Navigation;
use crate::session::Session;
use crate::state::{Progress, State};

/// For a load that a click has set off.
const FOR_A_LOAD: Duration = Duration::from_secs(30);
/// For the requests that it has set off. Some never end.
const FOR_REQUESTS: Duration = Duration::from_secs(2);
/// For the browser to announce what the page has asked for, and for a small download to end.
const FOR_NEWS: Duration = Duration::from_secs(20);
const MOST_LOOKS: usize = 4;
const LONGEST_CHANGE: usize = 8000;

/// How much had happened before the action.
#[derive(Clone)]
pub struct Before {
    state: State,
    requests: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sight {
    url: String,
    title: String,
    kind: Kind,
    shown: String,
    is_cut: bool,
    is_leaving: bool,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Kind {
    New,
    Changed,
    /// Too large to compare.
    Large,
}

impl Before {
    pub fn now(session: &Session) -> Self {
        Self { state: session.link.read(State::clone), requests: session.link.logs.mark() }
    }

    /// So that it is waited for, as if the action had begun it.
    pub fn count_present_load(&mut self, tab: &str) {
        self.state.change_tab(tab, |tab| tab.loads = tab.loads.wrapping_sub(tab.is_loading.into()));
    }

    fn has_loaded(&self, now: &State, tab: &str) -> bool {
        now.tab(tab).map(|tab| tab.loads) != self.state.tab(tab).map(|tab| tab.loads)
    }

    fn has_downloaded(&self, now: &State) -> bool {
        now.downloads.last().map(|it| &it.id) != self.state.downloads.last().map(|it| &it.id)
            || now.downloads.len() != self.state.downloads.len()
    }

    fn has_spawned(&self, now: &State) -> bool {
        now.tabs_opened != self.state.tabs_opened || self.has_downloaded(now)
    }
}

impl Page<'_> {
    fn is_loading(&self, state: &State) -> bool {
        state.tab(&self.tab.id).is_some_and(|tab| tab.is_loading && !tab.has_crashed)
    }

    pub(super) async fn load(&self, navigation: Navigation<'_>, before: Before) -> Result<Outcome> {
        let Session { link, protocol, .. } = self.session;
        link.update(|state| state.change_tab(&self.tab.id, |tab| tab.failure = None));
        let load = async {
            protocol.go(&self.tab, navigation).await?;
            link.until(|state| !self.is_loading(state)).await
        };
        let late = "the page has not finished loading; use what has arrived, wait_for more, or stop_loading";
        timeout_at(self.deadline, load).await.map_err(|_| Fault::Timeout.because(late))??;
        match link.read(|state| state.tab(&self.tab.id)?.failure.clone()) {
            Some(cause) => Err(Fault::Failed.because("the page did not load").quoting(&cause)),
            None => self.settle(&self.top(), before, Outcome::default()).await,
        }
    }

    pub(super) async fn stop(&self) -> Result<Document> {
        self.session.protocol.go(&self.tab, Navigation::Stop).await?;
        self.session.link.update(|state| state.load_ended(&self.tab.id));
        Ok(self.top())
    }

    pub(super) async fn settle(&self, acted_in: &Document, before: Before, mut outcome: Outcome) -> Result<Outcome> {
        let (link, tab, give_up) = (&self.session.link, &*self.tab.id, Instant::now() + FOR_A_LOAD);
        let (page, action) =
            (Page { deadline: give_up, tab: self.tab.clone(), ..*self }, fastrand::u32(..).to_string());
        let (mut requests, mut sights) = (before.requests, None);
        for _ in 0..MOST_LOOKS {
            let loaded = link.until(|now| !(before.has_loaded(now, tab) && self.is_loading(now)));
            if timeout_at(give_up, loaded).await.is_err() {
                outcome.note("A page is still loading; use wait_for, or stop_loading.");
                return Ok(outcome);
            }
            let _ = timeout(FOR_REQUESTS, link.logs.quiet_since(requests)).await;
            let last = Before::now(self.session);
            let (top, inner) = match page.look(acted_in, &action).await {
                Err(_) if link.read(|state| state.tab(tab).is_none()) => {
                    outcome.note("The tab has closed, and the newest one is current.");
                    return Ok(outcome);
                }
                seen => seen?,
            };
            let is_leaving = top.is_leaving || inner.as_ref().is_some_and(|it| it.is_leaving);
            // Only a load that had ended before the look can be judged by what was seen.
            let had_begun = before.has_loaded(&last.state, tab);
            let was_loading = had_begun && self.is_loading(&last.state);
            // One that leaves the document as it was has mostly become a download.
            let was_diverted = top.kind != Kind::New && link.logs.mark() > before.requests && had_begun && !was_loading;
            if is_leaving || was_diverted {
                let news = link.until(|now| before.has_spawned(now) || !was_diverted && before.has_loaded(now, tab));
                let _ = timeout(if is_leaving { FOR_NEWS } else { FOR_REQUESTS }, news).await;
            }
            (requests, sights) = (last.requests, Some((top, inner)));
            if link.logs.mark() == requests && !was_loading && !link.read(|now| last.has_loaded(now, tab)) {
                break;
            }
        }
        if link.read(|now| before.has_downloaded(now)) {
            let _ = timeout(
                FOR_NEWS,
                link.until(|now| !now.downloads.last().is_some_and(|it| it.progress == Progress::Running)),
            )
            .await;
        }
        if let Some((top, inner)) = sights {
            self.describe(&top, inner, &before, &mut outcome);
        }
        Ok(outcome)
    }

    /// At the top document, and at the frame that was acted in if it is still there.
    async fn look(&self, acted_in: &Document, action: &str) -> Result<(Sight, Option<Sight>)> {
        let request = |document: &Document| json!({"action": action, "prefix": document.prefix()});
        let top: Sight = parse(self.call("observe", request(&self.top())).await?)?;
        if acted_in.refs.is_empty() {
            return Ok((top, None));
        }
        let inner = self.ask(acted_in, "observe", &request(acted_in)).await;
        Ok((top, inner.and_then(|answer| parse(answer.done()?)).ok()))
    }

    fn describe(&self, top: &Sight, inner: Option<Sight>, before: &Before, outcome: &mut Outcome) {
        let (link, tab) = (&self.session.link, &self.tab.id);
        super::outcome::locate(outcome, &top.url, &top.title);
        if let Some(cause) = link.read(|now| now.tab(tab).filter(|_| before.has_loaded(now, tab))?.failure.clone()) {
            outcome.note("The page did not load.");
            return outcome.show(cause);
        }
        if let Some(status) = link.logs.status_of(&top.url, before.requests).filter(|_| top.kind == Kind::New) {
            outcome.set("status", status);
            (status >= 400).then(|| outcome.note(format!("The server's status is {status}.")));
        }
        let sights: Vec<_> = [Some(top), inner.as_ref()].into_iter().flatten().collect();
        let shown: Vec<_> =
            sights.iter().map(|it| clip(it.shown.trim_end(), LONGEST_CHANGE)).filter(|it| !it.is_empty()).collect();
        outcome.note(match (&top.kind, sights.iter().any(|it| it.is_cut)) {
            (Kind::New, false) => "The page:",
            (Kind::New, true) => "The start of the page; extract gives all of it:",
            (Kind::Large, _) => "Done. The page is too large to compare; extract shows it.",
            (Kind::Changed, true) => "Done. The first changes; extract gives the whole page:",
            (Kind::Changed, false) if shown.is_empty() => "Done. No text or control has changed.",
            (Kind::Changed, false) => "Done. What changed:",
        });
        outcome.show(shown.join("\n"));
    }
}
