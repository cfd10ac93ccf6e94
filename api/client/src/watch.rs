//! Reads the events of a watch, one JSON object a line.

use bytes::BytesMut;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{Error, Refusal, Result};

#[derive(Debug)]
pub enum Event<T> {
    /// Added or modified.
    Applied(T),
    Deleted(T),
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
enum Line<T> {
    Added(T),
    Modified(T),
    Deleted(T),
    Error(Refusal),
}

pub struct Watch {
    body: Incoming,
    unread: BytesMut,
}

impl Watch {
    pub(crate) fn new(body: Incoming) -> Self {
        Self { body, unread: BytesMut::new() }
    }

    /// Waits for the next event. A watch ends only with an error: a 410 if it fell too far behind.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Event<T>> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return match serde_json::from_slice(&self.unread.split_to(end + 1))? {
                    Line::Added(record) | Line::Modified(record) => Ok(Event::Applied(record)),
                    Line::Deleted(record) => Ok(Event::Deleted(record)),
                    Line::Error(refusal) => Err(Error::Refused(refusal)),
                };
            }
            match self.body.frame().await {
                Some(Ok(frame)) => self.unread.extend_from_slice(frame.data_ref().map_or(&[], |data| data)),
                Some(Err(_)) | None => return Err(Error::Connection("it stopped while being watched".into())),
            }
        }
    }
}
