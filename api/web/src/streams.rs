//! Many watches on one WebSocket. A browser opens only six HTTP connections to a server, for all of its tabs together.
//!
//! The page sends `{"id": N, "path": P}` to start a GET, and `{"id": N}` to end it. It gets binary messages: the id in four
//! bytes, then the next piece of the body. One with no piece is the end.

use std::collections::HashMap;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::ws::{Message, WebSocket};
use axum::extract::{State, WebSocketUpgrade};
use axum::response::Response;
use futures::stream::{self, AbortHandle, BoxStream, SelectAll, StreamExt};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Request};
use serde::Deserialize;
use tower::ServiceExt;

const MOST_STREAMS: usize = 64;
const LONGEST_MESSAGE: usize = 4096;

#[derive(Deserialize)]
struct Wish {
    id: u32,
    path: Option<String>,
}

/// Calls the API with the viewer's own token.
#[derive(Clone)]
struct Caller(Router, HeaderValue);

impl Caller {
    async fn get(self, path: &str) -> Response {
        let request = Request::get(path).header(AUTHORIZATION, self.1).body(Body::empty());
        self.0.oneshot(request.unwrap_or_default()).await.unwrap_or_else(|never| match never {})
    }

    fn pieces(self, path: String) -> impl futures::Stream<Item = Bytes> {
        let response = stream::once(async move { self.get(&path).await });
        let body = response.filter_map(async |it| it.status().is_success().then(|| it.into_body().into_data_stream()));
        let pieces = body.flatten().map(Result::ok).take_while(|piece| std::future::ready(piece.is_some()));
        pieces.filter_map(async |piece| piece.filter(|it| !it.is_empty())).chain(stream::iter([Bytes::new()]))
    }
}

pub async fn serve(State(api): State<Router>, headers: HeaderMap, upgrade: WebSocketUpgrade) -> Response {
    let caller = Caller(api, headers.get(AUTHORIZATION).cloned().unwrap_or(HeaderValue::from_static("")));
    match caller.clone().get(rigs_client::WHOAMI_PATH).await {
        refusal if !refusal.status().is_success() => refusal,
        _ => upgrade
            .protocols(["rigs"])
            .max_message_size(LONGEST_MESSAGE)
            .on_upgrade(async |it| _ = relay(it, caller).await),
    }
}

async fn relay(mut socket: WebSocket, caller: Caller) -> Option<()> {
    let (mut all, mut handles) = (SelectAll::<BoxStream<(u32, Bytes)>>::new(), HashMap::<u32, AbortHandle>::new());
    loop {
        tokio::select! {
            Some((id, piece)) = all.next() => {
                if piece.is_empty() {
                    handles.remove(&id);
                }
                socket.send(Message::binary([&id.to_be_bytes()[..], &piece].concat())).await.ok()?;
            }
            message = socket.recv() => {
                let Message::Text(text) = message?.ok()? else { continue };
                let Wish { id, path } = serde_json::from_str(&text).ok()?;
                handles.remove(&id).inspect(|handle| handle.abort());
                if let Some(path) = path {
                    (handles.len() < MOST_STREAMS && crate::front::is_open_to_sessions(&path)).then_some(())?;
                    let (pieces, handle) = stream::abortable(caller.clone().pieces(path).map(move |piece| (id, piece)));
                    all.push(pieces.boxed());
                    handles.insert(id, handle);
                }
            }
        }
    }
}
