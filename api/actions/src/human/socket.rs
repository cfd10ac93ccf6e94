//! A viewer's WebSocket. Whatever the viewer does, it holds a few messages at most, and it ends when the viewer is gone.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::WebSocketUpgrade;
use axum::extract::ws::{Message, WebSocket};
use axum::response::Response;
use futures::{SinkExt, StreamExt};
use rigs_access::Principal;
use serde_json::{Value, json};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::time::{interval, timeout};

use crate::pass::{Pass, person};
use crate::refusal::Refusal;

const LONGEST_MESSAGE: usize = 256 << 10;
const HEARTBEAT: Duration = Duration::from_secs(15);
/// Without even an answer to a ping.
const GONE_AFTER: Duration = Duration::from_secs(60);
/// What a viewer sends when it has shown a picture, or some output.
const ACKNOWLEDGEMENT: &str = "ack";
const QUEUED: usize = 8;

pub struct Viewer {
    outbox: mpsc::Sender<Message>,
    inbox: Mutex<mpsc::Receiver<Message>>,
    /// A browser reads a socket however far behind its page is, so only the page's own word is back pressure.
    credit: Semaphore,
    window: usize,
}

/// `window` is how many counted messages may be unacknowledged.
pub fn accept<Serving>(
    upgrade: WebSocketUpgrade,
    who: &Principal,
    window: usize,
    serve: impl FnOnce(Arc<Viewer>) -> Serving + Send + 'static,
) -> Response
where
    Serving: Future<Output = Result<(), Refusal>> + Send + 'static,
{
    let revoked = who.revoked();
    let upgrade = upgrade.protocols(["rigs"]).max_message_size(LONGEST_MESSAGE).max_frame_size(LONGEST_MESSAGE);
    upgrade.on_upgrade(async move |socket| tokio::select! { () = run(socket, window, serve) => {}, () = revoked => {} })
}

async fn run<Serving: Future<Output = Result<(), Refusal>>>(
    socket: WebSocket,
    window: usize,
    serve: impl FnOnce(Arc<Viewer>) -> Serving,
) {
    let ((outbox, mut unsent), (received, inbox)) = (mpsc::channel(QUEUED), mpsc::channel(4 * QUEUED));
    let viewer = Arc::new(Viewer { outbox, inbox: inbox.into(), credit: Semaphore::new(window), window });
    let (mut sink, mut source) = socket.split();
    let write = async {
        let mut heartbeat = interval(HEARTBEAT);
        loop {
            let message = tokio::select! { Some(message) = unsent.recv() => message, _ = heartbeat.tick() => Message::Ping(Default::default()) };
            let is_last = matches!(message, Message::Close(_));
            if sink.send(message).await.is_err() || is_last {
                return;
            }
        }
    };
    let read = async {
        while let Ok(Some(Ok(message))) = timeout(GONE_AFTER, source.next()).await {
            match message {
                Message::Text(text) if text == ACKNOWLEDGEMENT => viewer.give_back(),
                Message::Ping(_) | Message::Pong(_) | Message::Close(_) => {}
                message => {
                    let Ok(()) = received.send_timeout(message, GONE_AFTER).await else { return };
                }
            }
        }
    };
    let work = async {
        // A page cannot read why an upgrade failed, so refusals come after it.
        if let Err(refusal) = serve(viewer.clone()).await {
            viewer.refuse(&refusal).await;
        }
        let _ = viewer.outbox.send(Message::Close(None)).await;
        std::future::pending().await
    };
    tokio::select! { () = write => {}, () = read => {}, () = work => {} }
}

impl Viewer {
    pub async fn next(&self) -> Option<Message> {
        self.inbox.lock().await.recv().await
    }

    pub async fn tell(&self, news: Value) {
        let _ = self.outbox.send(Message::text(news.to_string())).await;
    }

    pub async fn refuse(&self, refusal: &Refusal) {
        self.tell(json!({"refused": described(refusal)})).await;
    }

    /// Cancel safe.
    pub async fn until_ready(&self) {
        drop(self.credit.acquire().await);
    }

    /// Waits until the viewer has acknowledged enough of the earlier ones.
    pub async fn send_counted(&self, bytes: Vec<u8>) {
        self.credit.acquire().await.into_iter().for_each(|credit| credit.forget());
        let _ = self.outbox.send(Message::binary(bytes)).await;
    }

    pub fn send_or_drop(&self, bytes: Vec<u8>) {
        let _ = self.outbox.try_send(Message::binary(bytes));
    }

    fn give_back(&self) {
        self.credit.add_permits(usize::from(self.credit.available_permits() < self.window));
    }
}

pub fn described(refusal: &Refusal) -> Value {
    json!({"code": refusal.code.describe().0, "message": refusal.for_a_person()})
}

/// An open view keeps its person's control from lapsing, even if they took it later.
pub async fn attend(pass: &Pass) -> Result<(), Refusal> {
    loop {
        let _presence = person(&pass.who).and_then(|person| pass.seat.attend(person));
        tokio::time::sleep(HEARTBEAT).await;
    }
}
