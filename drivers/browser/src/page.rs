//! Asking the script in `page/` about a tab's documents, and finding a target among its frames.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::Duration;

use rigs_verbs::browser::Ref;
use rigs_verbs::error::{Error, Fault, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::protocol::{Frame, World};
use crate::session::Session;
use crate::state::Tab;

/// In one search or one extraction.
pub const MAX_FRAMES: usize = 32;
const PAUSE: Duration = Duration::from_millis(50);
/// Refs start over after this, to stay short.
const HIGHEST_FLOOR: u32 = 900;

static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let files = [
        include_str!("../page/tree.js"),
        include_str!("../page/roles.js"),
        include_str!("../page/outline.js"),
        include_str!("../page/changes.js"),
        include_str!("../page/acting.js"),
        include_str!("../page/pictures.js"),
        include_str!("../page/operations.js"),
    ];
    let lines = files.iter().flat_map(|file| file.lines()).map(str::trim_start);
    let is_comment = |line: &str| line.starts_with("//") || line.starts_with("/**") && line.ends_with("*/");
    format!("(()=>{{'use strict';{}}})()", lines.filter(|line| !is_comment(line)).collect::<Vec<_>>().join("\n"))
});

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Done(Value),
    /// Why it cannot be done yet.
    Wait(String),
    Fail(String),
    /// It is not in this document, which has these frames.
    Absent(Vec<u32>),
}

#[derive(Clone)]
pub enum Target<'a> {
    Ref(Ref),
    Selector(&'a str),
    /// Whichever document has what the request asks for.
    Anywhere,
}

/// A frame, with the refs of the elements that lead to it.
#[derive(Clone)]
pub struct Document {
    pub frame: Frame,
    pub refs: Vec<u32>,
}

impl Document {
    /// What its own refs start with.
    pub fn prefix(&self) -> String {
        self.refs.iter().fold("e".to_owned(), |prefix, frame| format!("{prefix}{frame}."))
    }

    /// With the ref that this one has there.
    pub fn parent(&self) -> Option<(Self, u32)> {
        let mut parent = self.clone();
        parent.frame.path.pop();
        parent.refs.pop().map(|own| (parent, own))
    }
}

pub struct Page<'a> {
    pub session: &'a Session,
    pub tab: Tab,
    /// For a target to become ready.
    pub deadline: Instant,
}

pub fn element(number: u32) -> String {
    format!("__rigs.elementOf({{ref:{number}}})")
}

pub fn parse<T: serde::de::DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|_| Error::of_browser("the page's answer is malformed"))
}

impl Answer {
    pub fn done(self) -> Result<Value> {
        match self {
            Self::Done(value) => Ok(value),
            Self::Wait(reason) | Self::Fail(reason) => Err(Fault::Failed.because("it cannot be done").quoting(&reason)),
            Self::Absent(_) => Err(Fault::Failed.because("nothing matches the selector")),
        }
    }
}

impl Page<'_> {
    pub fn top(&self) -> Document {
        Document { frame: Frame { tab: self.tab.clone(), path: Vec::new() }, refs: Vec::new() }
    }

    pub async fn ask(&self, document: &Document, operation: &str, request: &Value) -> Result<Answer> {
        let Session { link, protocol, .. } = self.session;
        let is_top = document.refs.is_empty();
        let call =
            format!("perform({},{request},{})", json!(operation), if is_top { link.read(|it| it.floor) } else { 0 });
        let mut answer = String::new();
        if !(is_top && self.is_probably_new()) {
            answer = protocol.evaluate(&document.frame, World::Ours, &format!("globalThis.__rigs?.{call}??''")).await?;
        }
        if answer.is_empty() {
            let installing = format!("(globalThis.__rigs||{},__rigs.{call})", *SCRIPT);
            answer = protocol.evaluate(&document.frame, World::Ours, &installing).await?;
        }
        let (answer, last_ref): (_, u32) = parse(serde_json::from_str(&answer).unwrap_or_default())?;
        if is_top {
            link.update(|state| state.floor = if last_ref <= HIGHEST_FLOOR { last_ref } else { 0 });
        }
        Ok(answer)
    }

    /// Asking a new document whether it has the script would only cost a round trip.
    fn is_probably_new(&self) -> bool {
        let now = self.session.link.read(|state| state.tab(&self.tab.id).map(|tab| (tab.number, tab.loads)));
        std::mem::replace(&mut *self.session.last_asked.lock().unwrap(), now) != now
    }

    /// Of the top document, again if it is being replaced.
    pub async fn call(&self, operation: &str, request: Value) -> Result<Value> {
        loop {
            match self.ask(&self.top(), operation, &request).await {
                Err(error) if self.may_retry(&error) => sleep(PAUSE).await,
                answer => return answer?.done(),
            }
        }
    }

    fn may_retry(&self, error: &Error) -> bool {
        let is_open = self.session.link.read(|state| state.tab(&self.tab.id).is_some_and(|tab| !tab.has_crashed));
        error.fault == Fault::Protocol && is_open && Instant::now() < self.deadline
    }

    pub async fn enter(&self, parent: &Document, frame: u32) -> Result<Document> {
        let mut child = parent.clone();
        child.frame.path.push(self.session.protocol.frame_of(&parent.frame, &element(frame)).await?);
        child.refs.push(frame);
        Ok(child)
    }

    /// One try, in the document that has the target.
    pub async fn seek(&self, target: &Target<'_>, operation: &str, mut request: Value) -> Result<(Document, Answer)> {
        let mut documents = VecDeque::from([self.top()]);
        match target {
            Target::Ref(Ref { frames, element }) => {
                request["ref"] = json!(element);
                for frame in frames {
                    let stale = |_| Fault::Failed.because("this ref's frame is not on the page; extract a11y again");
                    documents[0] = self.enter(&documents[0], *frame).await.map_err(stale)?;
                }
            }
            Target::Selector(selector) => request["selector"] = json!(selector),
            Target::Anywhere => {}
        }
        let (mut entered, mut waiting) = (0, None);
        while let Some(document) = documents.pop_front() {
            request["prefix"] = document.prefix().into();
            match self.ask(&document, operation, &request).await {
                Ok(Answer::Absent(frames)) if Ref::can_go_deeper(&document.refs) => {
                    for frame in frames.into_iter().take(MAX_FRAMES - entered) {
                        entered += 1;
                        documents.extend(self.enter(&document, frame).await);
                    }
                }
                Ok(Answer::Absent(_)) => {}
                // Somebody else's frame may be loading.
                Err(error) if error.fault == Fault::Protocol && entered > 0 => waiting = Some(error),
                answer => return Ok((document, answer?)),
            }
        }
        Ok((self.top(), waiting.map_or(Answer::Absent(Vec::new()), |_| Answer::Wait("nothing matches it yet".into()))))
    }

    /// Repeats `attempt` until it is done or the deadline has passed.
    pub async fn insist<T, Attempt>(&self, attempt: impl Fn() -> Attempt) -> Result<(T, Value)>
    where
        Attempt: Future<Output = Result<(T, Answer)>>,
    {
        loop {
            // The last try starts after the deadline, so that one slow try does not use up all the time.
            let (is_last, began) = (Instant::now() >= self.deadline, Instant::now());
            let reason = match attempt().await {
                Ok((_, Answer::Wait(reason))) => reason,
                Ok((_, Answer::Absent(_))) => "nothing matches it".to_owned(),
                Err(error) if self.may_retry(&error) => error.quoted,
                outcome => return outcome.and_then(|(found, answer)| Ok((found, answer.done()?))),
            };
            if is_last {
                return Err(Fault::Timeout.because("the time ran out; a longer `timeout` waits on").quoting(&reason));
            }
            // The page needs the processor too.
            sleep(began.elapsed().clamp(PAUSE, 10 * PAUSE)).await;
        }
    }

    pub async fn on(&self, target: &Target<'_>, operation: &str, request: Value) -> Result<(Document, Value)> {
        self.insist(|| self.seek(target, operation, request.clone())).await
    }
}
