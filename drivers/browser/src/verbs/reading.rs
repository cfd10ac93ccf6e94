//! The verbs that look at a page.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use rigs_crds::Engine;
use rigs_protocol::picture::AGENT_LANE;
use rigs_verbs::Outcome;
use rigs_verbs::browser::{Format, Ref};
use rigs_verbs::error::{Fault, Result};
use rigs_verbs::fence::cut_in_the_middle;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout_at;

use crate::link::text;
use crate::page::{Answer, Document, MAX_FRAMES, Page, Target, parse};
use crate::protocol::World;
use crate::session::Session;

/// The most text in one result.
pub const PART: usize = 32_000;
const LONGEST_EXTRACTION: usize = 16 << 20;
/// More than this would be unreadable, once it has been shrunk to fit.
const TALLEST_PICTURE: u32 = 6400;
/// Starts a line that holds only a frame's ref.
const FRAME_MARK: char = '\u{1}';

#[derive(Deserialize)]
pub struct Extraction {
    #[serde(skip)]
    asked: Value,
    url: String,
    title: String,
    text: String,
}

/// Pieces of at most [`PART`] bytes, which end with a line where they can.
fn parts(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while text.len() > PART {
        let most = text.floor_char_boundary(PART);
        let end = text[..most].rfind('\n').filter(|at| *at > PART / 2).map_or(most, |at| at + 1);
        parts.push(&text[..end]);
        text = &text[end..];
    }
    parts.push(text);
    parts
}

fn show_part(outcome: &mut Outcome, text: &str, part: usize) -> Result<()> {
    let parts = parts(text);
    let beyond = || Fault::Invalid.because(format!("`part` must be from 1 to {}", parts.len()));
    outcome.show(*parts.get(part.wrapping_sub(1)).ok_or_else(beyond)?);
    if parts.len() > 1 {
        outcome.note(format!("Part {part} of {}.", parts.len()));
    }
    outcome.set("part", part);
    outcome.set("parts", parts.len());
    Ok(())
}

pub fn log(session: &Session, format: Format, part: usize) -> Result<Outcome> {
    let (logs, mut outcome) = (&session.link.logs, Outcome::default());
    let text = if format == Format::Console { logs.console() } else { logs.network() };
    outcome.note(if text.is_empty() { "Nothing has been logged." } else { "Of all tabs, oldest first:" });
    if format == Format::Console {
        logs.take_error_count();
    }
    show_part(&mut outcome, &text, part).map(|()| outcome)
}

impl Page<'_> {
    pub(super) async fn extract(&self, scope: Option<Target<'_>>, format: Format, part: usize) -> Result<Outcome> {
        let asked = match &scope {
            Some(Target::Ref(reference)) => json!([format, self.tab.id, reference, null]),
            Some(Target::Selector(selector)) => json!([format, self.tab.id, selector]),
            _ => json!([format, self.tab.id]),
        };
        let last = self.session.extraction.lock().unwrap().clone();
        // Later parts come from the same reading as the first, so that they fit together.
        let extraction = match last.filter(|last| part > 1 && asked == last.asked) {
            Some(last) => last,
            None => {
                let (document, read) =
                    self.on(&scope.unwrap_or(Target::Anywhere), "extract", json!({"format": format})).await?;
                let mut read: Extraction = parse(read)?;
                read.text = self.with_frames(&document, &read.text, format, &mut MAX_FRAMES.clone()).await;
                self.session.extraction.lock().unwrap().insert(Arc::new(Extraction { asked, ..read })).clone()
            }
        };
        let mut outcome = Outcome::default();
        outcome.note(match format {
            Format::A11y => "Derived from the DOM.",
            Format::Dom => "The HTML, with open shadow roots. For a frame's, give a ref or selector inside it.",
            _ => "The visible text.",
        });
        if part == 1 {
            super::outcome::locate(&mut outcome, &extraction.url, &extraction.title);
        }
        show_part(&mut outcome, &extraction.text, part).map(|()| outcome)
    }

    /// Puts each frame's own text in the place of its mark.
    fn with_frames<'a>(
        &'a self,
        document: &'a Document,
        text: &'a str,
        format: Format,
        frames_left: &'a mut usize,
    ) -> BoxFuture<'a, String> {
        let work = async move {
            let mut lines = Vec::new();
            for line in text[..text.floor_char_boundary(LONGEST_EXTRACTION)].lines() {
                let Some(frame) = line.strip_prefix(FRAME_MARK).and_then(|frame| frame.parse().ok()) else {
                    lines.push(line.to_owned());
                    continue;
                };
                let read = async {
                    *frames_left = frames_left.checked_sub(1).filter(|_| Ref::can_go_deeper(&document.refs))?;
                    let child = self.enter(document, frame).await.ok()?;
                    let request = json!({"format": format, "prefix": child.prefix()});
                    let read: Extraction =
                        parse(self.ask(&child, "extract", &request).await.ok()?.done().ok()?).ok()?;
                    let text = &read.text[..read.text.floor_char_boundary(LONGEST_EXTRACTION / MAX_FRAMES)];
                    let cut = if text.len() < read.text.len() { "\n[the rest of this frame was not read]" } else { "" };
                    Some(self.with_frames(&child, text, format, frames_left).await + cut)
                };
                let read = read.await.unwrap_or_else(|| "[this frame was not read]".to_owned());
                lines.extend(read.lines().map(|line| format!("  {line}")));
            }
            lines.extend(
                (text.len() > LONGEST_EXTRACTION).then(|| "[the rest was not read; give a selector]".to_owned()),
            );
            lines.join("\n")
        };
        work.boxed()
    }

    pub(super) async fn screenshot(&self, is_full_page: bool) -> Result<Outcome> {
        let ([width, height], mut outcome, mut area) = (self.session.viewport(), Outcome::default(), None);
        if is_full_page {
            let whole = self.call("whereabouts", json!({})).await?["height"].as_u64().unwrap_or(0);
            let shown = whole.clamp(height.into(), TALLEST_PICTURE.max(height).into()) as u32;
            outcome.note(format!("The top {shown} of the page's {whole} pixels; coordinates need a plain screenshot."));
            if self.session.engine == Engine::Webkit {
                outcome.note("WebKit was made that tall for it, which can change the layout.");
            }
            area = (shown > height).then_some([width, shown]);
        }
        let (picture, size) = self.picture(area, AGENT_LANE).await?;
        self.session.current_tab().await?;
        outcome.note(format!("The picture is {}x{}, and the viewport {width}x{height}.", size[0], size[1]));
        outcome.attach(picture, size, [width, height]);
        Ok(outcome)
    }

    pub(super) async fn wait_for(
        &self,
        selector: Option<&str>,
        words: Option<&str>,
        url: Option<&str>,
        gone: bool,
    ) -> Result<()> {
        if [selector, words, url].iter().flatten().count() != 1 {
            return Err(Fault::Invalid.because("give one of `selector`, `text` and `url`"));
        }
        let look = || async {
            let is_there = if let Some(url) = url {
                text(&self.ask(&self.top(), "whereabouts", &json!({})).await?.done()?["url"]).contains(url)
            } else {
                let request = words.map_or(json!({}), |words| json!({"text": words}));
                match self.seek(&selector.map_or(Target::Anywhere, Target::Selector), "spot", request).await?.1 {
                    Answer::Absent(_) => false,
                    Answer::Done(_) => true,
                    other => return Ok(((), other)),
                }
            };
            let complaint = if gone { "it is still there" } else { "it is not there" };
            Ok(((), if is_there == gone { Answer::Wait(complaint.into()) } else { Answer::Done(Value::Null) }))
        };
        self.insist(look).await.map(drop)
    }

    pub(super) async fn evaluate(&self, expression: &str) -> Result<Outcome> {
        let (frame, wrapper) = (self.top().frame, include_str!("../../guest/evaluate.js"));
        let run = |body: String| {
            let (script, frame) = (format!("(\n{wrapper})(async()=>({body}\n))"), &frame);
            async move { self.session.protocol.evaluate(frame, World::Pages, &script).await }
        };
        let evaluate = async {
            match run(expression.to_owned()).await {
                // Nothing has run, since the wrapper catches what is thrown. It may be several statements.
                Err(error)
                    if error.quoted.contains("SyntaxError")
                        || error.quoted.starts_with("javascript error: Unexpected") =>
                {
                    run(format!("(0,eval)({})", json!(expression))).await
                }
                outcome => outcome,
            }
        };
        let answer = timeout_at(self.deadline, evaluate)
            .await
            .map_err(|_| Fault::Timeout.because("the expression has not finished"))??;
        let value = match parse(serde_json::from_str(&answer).unwrap_or_default())? {
            Answer::Fail(thrown) => return Err(Fault::Failed.because("the expression threw").quoting(&thrown)),
            answer => answer.done()?,
        };
        let mut outcome = Outcome::default();
        outcome.note("Its value:");
        outcome.show(cut_in_the_middle(&value.to_string(), PART).0);
        outcome.set("value", value);
        Ok(outcome)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_parts_are_the_whole_and_none_is_too_long(lines in prop::collection::vec(0..20_000usize, 0..12)) {
            let text: String = lines.iter().map(|length| "日".repeat(*length) + "\n").collect();
            prop_assert_eq!(parts(&text).concat(), &*text);
            prop_assert!(parts(&text).iter().all(|part| part.len() <= PART) && parts(&text).len() <= 1 + 2 * text.len() / PART);
        }
    }
}
