//! Checkboxes, file inputs and the clipboard.

use rigs_verbs::Outcome;
use rigs_verbs::error::{Fault, Result};
use rigs_verbs::fence::cut_in_the_middle;
use rigs_verbs::screen::Button;
use serde_json::{Value, json};

use super::input::Place;
use super::reading::PART;
use crate::page::{Answer, Document, Page, Target, element, parse};

impl Page<'_> {
    /// For an operation that gives false if the target did not take the focus. A frame of another origin may get it
    /// only from a click.
    pub(super) async fn with_focus(&self, target: Target<'_>, operation: &str, mut request: Value) -> Result<Document> {
        if let (document, Value::Bool(true)) = self.on(&target, operation, request.clone()).await? {
            return Ok(document);
        }
        self.click(&Place::Element(target.clone()), Button::Left, 1, &[]).await?;
        request["wasClicked"] = true.into();
        match self.on(&target, operation, request).await? {
            (document, Value::Bool(true)) => Ok(document),
            _ => Err(Fault::Failed.because("it does not take the focus, even when it is clicked")),
        }
    }

    pub(super) async fn check(&self, target: Target<'_>, wanted: bool) -> Result<Document> {
        let (document, is_checked) = self.on(&target, "checkedState", json!({})).await?;
        if is_checked == wanted {
            return Ok(document);
        }
        self.click(&Place::Element(target.clone()), Button::Left, 1, &[]).await?;
        let has_changed = || async {
            Ok(match self.seek(&target, "checkedState", json!({})).await? {
                (_, Answer::Done(now)) if now != wanted => ((), Answer::Wait("clicking it did not change it".into())),
                // It may be gone, as a task that is done is from a list.
                _ => ((), Answer::Done(Value::Null)),
            })
        };
        self.insist(has_changed).await.map(|_| document)
    }

    pub(super) async fn upload(&self, target: &Target<'_>, paths: &[String]) -> Result<Document> {
        let (document, input) = self.on(target, "fileInput", json!({"count": paths.len()})).await?;
        self.session.protocol.set_files(&document.frame, &element(parse(input)?), paths).await.map(|()| document)
    }

    pub(super) async fn check_secure_context(&self) -> Result<()> {
        if self.call("whereabouts", json!({})).await?["isSecureContext"] != true {
            let way_out = "such as https or localhost; on this page use type or fill";
            return Err(Fault::Unsupported.because(format!("the clipboard needs a secure context, {way_out}")));
        }
        Ok(())
    }

    pub(super) async fn clipboard_text(&self) -> Result<String> {
        self.check_secure_context().await?;
        match self.session.protocol.read_clipboard(&self.tab).await? {
            Some(read) => Ok(read),
            None => parse(self.call("readClipboard", json!({})).await?),
        }
    }

    pub(super) async fn clipboard(&self, text: Option<&str>) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        if let Some(text) = text {
            self.check_secure_context().await?;
            return self.call("writeClipboard", json!({"text": text})).await.map(|_| outcome);
        }
        let read = self.clipboard_text().await?;
        outcome.note(if read.is_empty() { "The clipboard holds no text." } else { "The clipboard:" });
        outcome.show(cut_in_the_middle(&read, PART).0);
        outcome.set("content", read);
        Ok(outcome)
    }
}
