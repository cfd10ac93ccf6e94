//! The console and the requests of all tabs, as far back as a limit. They are the daemon's, and end with it.

use std::collections::VecDeque;
use std::sync::Mutex;

use rigs_verbs::error::clip;
use tokio::sync::watch;

const KEPT: usize = 300;
const LONGEST_MESSAGE: usize = 1000;
const LONGEST_URL: usize = 300;

#[derive(Default)]
pub struct Logs {
    console: Mutex<Log<String>>,
    requests: watch::Sender<Log<Request>>,
    /// The console's errors that no result has counted yet.
    new_errors: Mutex<usize>,
}

struct Log<T> {
    entries: VecDeque<T>,
    dropped: usize,
}

struct Request {
    id: String,
    line: String,
    outcome: Option<String>,
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), dropped: 0 }
    }
}

impl<T> Log<T> {
    fn push(&mut self, entry: T) {
        self.dropped += self.entries.drain(..(self.entries.len() + 1).saturating_sub(KEPT)).count();
        self.entries.push_back(entry);
    }

    fn text(&self, line: impl Fn(&T) -> String) -> String {
        let gap = (self.dropped > 0).then(|| format!("[{} older entries are gone]", self.dropped));
        gap.into_iter().chain(self.entries.iter().map(line)).collect::<Vec<_>>().join("\n")
    }
}

impl Logs {
    pub fn logged(&self, level: &str, text: &str) {
        // The engines disagree on these.
        let level = match level {
            "error" | "assert" => "error",
            "warn" | "warning" => "warn",
            "debug" => "debug",
            _ => "log",
        };
        *self.new_errors.lock().unwrap() += usize::from(level == "error");
        self.console.lock().unwrap().push(format!("{level}: {}", clip(text, LONGEST_MESSAGE)));
    }

    pub fn requested(&self, id: &str, method: &str, url: &str) {
        // The browser asks for the icon by itself, and only in some engines.
        if url.starts_with("http") && !url.ends_with("/favicon.ico") {
            let line = clip(&format!("{method} {url}"), LONGEST_URL);
            self.requests.send_modify(|log| log.push(Request { id: clip(id, LONGEST_URL), line, outcome: None }));
        }
    }

    /// `outcome` is a status or an error. The first one counts.
    pub fn answered(&self, id: &str, outcome: &str) {
        self.requests.send_if_modified(|log| {
            let request = log.entries.iter_mut().rev().find(|it| it.id == id && it.outcome.is_none());
            request.map(|it| it.outcome = Some(clip(outcome, LONGEST_URL))).is_some()
        });
    }

    /// How many requests there have been.
    pub fn mark(&self) -> usize {
        let log = self.requests.borrow();
        log.dropped + log.entries.len()
    }

    /// Resolves once those that began after `mark` have been answered.
    pub async fn quiet_since(&self, mark: usize) {
        let is_quiet = |log: &Log<Request>| {
            log.entries.iter().skip(mark.saturating_sub(log.dropped)).all(|it| it.outcome.is_some())
        };
        let _ = self.requests.subscribe().wait_for(is_quiet).await;
    }

    /// Of the last request for this URL since `mark`.
    pub fn status_of(&self, url: &str, mark: usize) -> Option<u16> {
        let (log, url) = (self.requests.borrow(), url.split('#').next()?);
        let is_it = |it: &&Request| it.line.split([' ', '#']).nth(1) == Some(url);
        log.entries.iter().skip(mark.saturating_sub(log.dropped)).rfind(is_it)?.outcome.as_ref()?.parse().ok()
    }

    pub fn take_error_count(&self) -> usize {
        std::mem::take(&mut self.new_errors.lock().unwrap())
    }

    pub fn console(&self) -> String {
        self.console.lock().unwrap().text(String::clone)
    }

    pub fn network(&self) -> String {
        self.requests.borrow().text(|it| format!("{} → {}", it.line, it.outcome.as_deref().unwrap_or("pending")))
    }

    pub fn clear(&self) {
        *self.console.lock().unwrap() = Log::default();
        self.requests.send_replace(Log::default());
    }
}
