//! Why an action on a screen did not work.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

/// A guest can make a message as long as it likes.
const LONGEST_QUOTE: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Invalid,
    Denied,
    Unsupported,
    Timeout,
    Failed,
    /// The browser refused a command, as it does while a document is being replaced.
    Protocol,
    /// The connection to the guest ended.
    Lost,
}

#[derive(Debug)]
pub struct Error {
    pub fault: Fault,
    /// Our own words.
    pub message: String,
    /// Words that may be the guest's.
    pub quoted: String,
}

impl Fault {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { fault: self, message: message.into(), quoted: String::new() }
    }
}

impl Error {
    pub fn quoting(self, text: &str) -> Self {
        Self { quoted: clip(text, LONGEST_QUOTE), ..self }
    }

    pub fn lost() -> Self {
        Fault::Lost.because("the connection to the rig was lost")
    }

    pub fn of_browser(complaint: &str) -> Self {
        Fault::Protocol.because("the browser refused").quoting(complaint)
    }
}

pub fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(limit)]) }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let separator = if self.quoted.is_empty() { "" } else { ": " };
        write!(formatter, "{}{separator}{}", self.message, self.quoted.escape_debug())
    }
}

impl std::error::Error for Error {}
