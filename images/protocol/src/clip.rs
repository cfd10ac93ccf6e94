//! What a clipboard holds, or a drag.

use serde::{Deserialize, Serialize};

pub const LARGEST_IMAGE: usize = 16_000_000;
pub const LONGEST_TEXT: usize = 1 << 20;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub enum Clip {
    #[default]
    Empty,
    Text(String),
    Png(#[serde(with = "serde_bytes")] Vec<u8>),
    Jpeg(#[serde(with = "serde_bytes")] Vec<u8>),
    /// By their paths in the guest.
    Files(Vec<String>),
}

impl Clip {
    pub fn of_text(text: String) -> Self {
        if text.is_empty() { Self::Empty } else { Self::Text(text) }
    }

    /// With its media type.
    pub fn image(&self) -> Option<(&[u8], &'static str)> {
        match self {
            Self::Png(bytes) => Some((bytes, "image/png")),
            Self::Jpeg(bytes) => Some((bytes, "image/jpeg")),
            _ => None,
        }
    }

    /// The error says which limit it is over.
    pub fn checked(self) -> Result<Self, &'static str> {
        match &self {
            Self::Text(text) if text.len() > LONGEST_TEXT => Err("the text is over 1 MiB; move it as a file"),
            Self::Files(paths) if paths.iter().map(|it| it.len() + 1).sum::<usize>() > LONGEST_TEXT => {
                Err("there are too many files")
            }
            Self::Png(bytes) | Self::Jpeg(bytes) if bytes.len() > LARGEST_IMAGE => {
                Err("the image is over 16 MB; move it as a file")
            }
            _ => Ok(self),
        }
    }
}
