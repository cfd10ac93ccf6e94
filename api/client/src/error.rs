//! What can go wrong between a command and its daemon.

use std::{io, path::PathBuf};

use http::StatusCode;
use serde::Deserialize;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot tell where to keep data; set {0} or HOME")]
    NoFolder(&'static str),
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("the daemon did not start: {0}")]
    Start(String),
    #[error("the token holds characters that no token has; check RIG_TOKEN")]
    MalformedToken,
    #[error("cannot send that to the daemon: {0}")]
    Request(http::Error),
    #[error("lost the connection to the daemon: {0}")]
    Connection(String),
    #[error("the daemon's answer was not understood: {0}")]
    Answer(String),
    #[error("{}", .0.message)]
    Refused(Refusal),
}

/// The daemon's reason for not doing something: a Kubernetes `Status`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Refusal {
    pub code: u16,
    pub reason: String,
    pub message: String,
}

impl Error {
    /// The HTTP status, if the daemon refused.
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused(refusal) => StatusCode::from_u16(refusal.code).ok(),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.status() == Some(StatusCode::NOT_FOUND)
    }

    /// Reads the body of an answer that is no success.
    pub fn refused(status: StatusCode, body: &[u8]) -> Self {
        let mut refusal: Refusal = serde_json::from_slice(body).unwrap_or_default();
        refusal.code = status.as_u16();
        if refusal.message.is_empty() {
            refusal.message = format!("{status}: {}", String::from_utf8_lossy(body).trim());
        }
        Self::Refused(refusal)
    }

    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}

impl From<hyper::Error> for Error {
    fn from(cause: hyper::Error) -> Self {
        Self::Connection(cause.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        Self::Answer(cause.to_string())
    }
}
