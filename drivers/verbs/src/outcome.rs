//! The result of an action on a screen, as it is put together.

use base64::prelude::{BASE64_STANDARD, Engine};
pub use jpeg_encoder::ColorType as Layout;
use jpeg_encoder::{Encoder, SamplingFactor};
use rigs_protocol::picture::Size;
use serde_json::{Map, Value};

use crate::error::clip;
use crate::fence;

const QUALITY: u8 = 80;
/// Of a clipboard, for a model. The result's own field has all of it.
const SHOWN: usize = 32_000;

#[derive(Clone, PartialEq)]
pub struct Picture {
    pub base64: String,
    pub media_type: &'static str,
}

impl Picture {
    /// `None` if they are too few for the size.
    pub fn of_pixels(pixels: &[u8], [width, height]: Size, layout: Layout) -> Option<Self> {
        let mut jpeg = Vec::new();
        let mut encoder = Encoder::new(&mut jpeg, QUALITY);
        // Coloured text stays sharp.
        encoder.set_sampling_factor(SamplingFactor::R_4_4_4);
        encoder.encode(pixels, width.try_into().ok()?, height.try_into().ok()?, layout).ok()?;
        Some(Self { base64: BASE64_STANDARD.encode(jpeg), media_type: "image/jpeg" })
    }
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

    pub fn show_selection(&mut self, content: String) {
        self.note(match content.len() {
            0 => "It holds no text.".to_owned(),
            1..=SHOWN => "It holds:".to_owned(),
            length => format!("The first {SHOWN} of its {length} bytes:"),
        });
        self.show(clip(&content, SHOWN));
        self.set("content", content);
    }

    pub fn attach(&mut self, picture: Picture, [width, height]: Size, display: Size) {
        let sizes = [("width", width), ("height", height), ("displayWidth", display[0]), ("displayHeight", display[1])];
        sizes.into_iter().for_each(|(field, pixels)| self.set(field, pixels));
        self.set("image", picture.base64);
        self.set("mimeType", picture.media_type);
    }
}
