//! The result of an action on a screen, as it is put together.

use rigs_protocol::picture::Size;
use serde_json::{Map, Value};

use crate::fence;

#[derive(Clone, PartialEq)]
pub struct Picture {
    pub base64: String,
    pub media_type: &'static str,
}

#[derive(Default)]
pub struct Outcome {
    /// Our own sentences.
    pub notes: Vec<String>,
    /// Lines that may be the guest's.
    content: Vec<String>,
    pub fields: Map<String, Value>,
}

impl Outcome {
    /// For a model: it stands alone, and what came from the guest is fenced.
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

    pub fn attach(&mut self, picture: Picture, [width, height]: Size, display: Size) {
        let sizes = [("width", width), ("height", height), ("displayWidth", display[0]), ("displayHeight", display[1])];
        sizes.into_iter().for_each(|(field, pixels)| self.set(field, pixels));
        self.set("image", picture.base64);
        self.set("mimeType", picture.media_type);
    }
}
