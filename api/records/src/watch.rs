//! Watches. Each pulls from the store's history at its client's pace, and ends with a 410 if it falls off the end.

use std::{sync::Arc, time::Duration, vec};

use axum::{body::Body, response::Response};
use bytes::Bytes;
use http::StatusCode;
use rigs_store::{Change, Prefix, Record, Revision, Store};
use serde_json::json;
use tokio::{sync::watch::Receiver, time::Instant};

use crate::{ApiError, Result, json_response, request::Call};

/// Events are gathered up to this size, which bounds what a slow client has buffered.
const CHUNK_BYTES: usize = 64 << 10;
/// A watcher that has been sent nothing for this many revisions gets a bookmark, so that it can still resume.
const BOOKMARK_EVERY: Revision = 1000;

struct Watch {
    store: Store,
    call: Call,
    prefix: Prefix,
    revisions: Receiver<Revision>,
    /// Records that existed at the start and are still to be sent.
    initial: vec::IntoIter<Arc<Record>>,
    owes_initial_bookmark: bool,
    /// Every change up to here has been looked at.
    position: Revision,
    /// The newest revision that the client knows of.
    reported: Revision,
    deadline: Option<Instant>,
    ended: bool,
}

pub(crate) fn watch(store: Store, call: Call) -> Result<Response> {
    let chunks = futures::stream::unfold(Watch::start(store, call)?, async |mut watch| {
        let chunk = watch.next_chunk().await?;
        Some((Ok::<_, !>(chunk), watch))
    });
    Ok(json_response(StatusCode::OK, Body::from_stream(chunks)))
}

impl Watch {
    fn start(store: Store, call: Call) -> Result<Self> {
        let (options, prefix, revisions) = (&call.options, call.prefix(), store.revisions());
        let view = store.read();
        let mut position = options.revision.unwrap_or(view.revision());
        let mut initial = Vec::new();
        if options.send_initial_events.unwrap_or(options.revision.is_none()) {
            position = view.revision();
            initial = view.list(&prefix, position, None, usize::MAX, |record| call.selector.matches(record))?.records;
        }
        drop(view);
        Ok(Self {
            owes_initial_bookmark: options.send_initial_events == Some(true) && options.bookmarks,
            deadline: options.timeout_seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds.into())),
            initial: initial.into_iter(),
            reported: position,
            ended: false,
            store,
            call,
            prefix,
            revisions,
            position,
        })
    }

    async fn next_chunk(&mut self) -> Option<Bytes> {
        let mut chunk = Vec::new();
        while chunk.is_empty() && !self.ended {
            self.write_initial(&mut chunk);
            if !chunk.is_empty() {
                break;
            }
            self.revisions.mark_unchanged();
            if let Err(error) = self.write_changes(&mut chunk) {
                write_event(&mut chunk, "ERROR", error.to_status().to_string().as_bytes());
                self.ended = true;
                break;
            }
            self.ended = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
            let unreported = self.position - self.reported;
            if self.call.options.bookmarks && (unreported >= BOOKMARK_EVERY || self.ended && unreported > 0) {
                self.write_bookmark(&mut chunk, false);
            }
            if chunk.is_empty() && !self.ended {
                match self.deadline {
                    Some(deadline) => drop(tokio::time::timeout_at(deadline, self.revisions.changed()).await),
                    None => drop(self.revisions.changed().await),
                }
            }
        }
        (!chunk.is_empty()).then(|| chunk.into())
    }

    fn write_initial(&mut self, chunk: &mut Vec<u8>) {
        for record in &mut self.initial {
            write_event(chunk, "ADDED", &self.call.presentation.one(&record));
            if chunk.len() >= CHUNK_BYTES {
                return;
            }
        }
        if std::mem::take(&mut self.owes_initial_bookmark) {
            self.write_bookmark(chunk, true);
        }
    }

    fn write_changes(&mut self, chunk: &mut Vec<u8>) -> Result<()> {
        let view = self.store.read();
        if self.position > view.revision() {
            // The client knew another store. Waiting for this one to catch up would hide changes from it.
            return Err(ApiError::expired(format!(
                "resource version {} is not of this store; list again",
                self.position
            )));
        }
        for change in view.changes_after(self.position)? {
            self.position = change.record.revision;
            if let Some((type_, object)) = self.event(change) {
                write_event(chunk, type_, &object);
                self.reported = self.position;
                if chunk.len() >= CHUNK_BYTES {
                    break;
                }
            }
        }
        Ok(())
    }

    /// A record that starts or stops matching the selector is, to this watcher, added or deleted.
    fn event(&self, Change { record, previous, removed }: &Change) -> Option<(&'static str, Bytes)> {
        if !self.prefix.covers(&record.key) {
            return None;
        }
        let Call { selector, presentation, .. } = &self.call;
        match (previous.as_ref().filter(|previous| selector.matches(previous)), !removed && selector.matches(record)) {
            (None, true) => Some(("ADDED", presentation.one(record))),
            (Some(_), true) => Some(("MODIFIED", presentation.one(record))),
            (Some(_), false) if *removed => Some(("DELETED", presentation.one(record))),
            (Some(previous), false) => Some(("DELETED", presentation.one(&previous.at(record.revision)))),
            (None, false) => None,
        }
    }

    fn write_bookmark(&mut self, chunk: &mut Vec<u8>, ends_initial_events: bool) {
        let mut metadata = json!({"resourceVersion": self.position.to_string()});
        if ends_initial_events {
            metadata["annotations"] = json!({"k8s.io/initial-events-end": "true"});
        }
        write_event(chunk, "BOOKMARK", &self.call.presentation.bookmark(metadata));
        self.reported = self.position;
    }
}

fn write_event(chunk: &mut Vec<u8>, type_: &str, object: &[u8]) {
    let parts = [br#"{"type":""#, type_.as_bytes(), br#"","object":"#, object, b"}\n"];
    chunk.reserve(parts.iter().map(|part| part.len()).sum());
    parts.into_iter().for_each(|part| chunk.extend_from_slice(part));
}
