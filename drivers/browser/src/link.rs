//! The stream of messages to and from a browser: commands with their answers, and events.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use futures::StreamExt;
use rigs_ports::Line;
use rigs_protocol::browser::{END, GIVE_UP, MEMO};
use rigs_verbs::error::{Error, Result};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::sync::CancellationToken;

use crate::frames::Cast;
use crate::logs::Logs;
use crate::state::State;

/// Room for the largest picture.
pub const LONGEST_MESSAGE: usize = 48 << 20;
const LONGEST_MEMO: usize = 512 << 10;
/// A guest that reads nothing, and sends events that need answers, is hung up on.
const MAX_UNSENT: usize = 32 << 10;

/// Applies an event. It has the shape `{"method": …, "params": …}` in every protocol.
pub type Interpreter = fn(&Link, &Value);

pub struct Link {
    outbox: mpsc::Sender<Vec<u8>>,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
    next_id: AtomicU64,
    state: watch::Sender<State>,
    ended: CancellationToken,
    pub logs: Arc<Logs>,
    pub cast: watch::Sender<Cast>,
    /// Changes when a person has done something that is likely to show.
    pub touched: watch::Sender<()>,
    /// The DevTools execution contexts of our script, by frame.
    pub worlds: Mutex<HashMap<String, Value>>,
}

impl Link {
    pub async fn open(line: Box<dyn Line>, logs: Arc<Logs>, interpret: Interpreter) -> Result<Arc<Self>> {
        let (reader, mut writer) = tokio::io::split(line);
        let mut messages =
            FramedRead::new(reader, AnyDelimiterCodec::new_with_max_length(vec![END], vec![], LONGEST_MESSAGE));
        let memo = messages.next().await.and_then(|memo| memo.ok()).ok_or_else(Error::lost)?;
        let state = memo.get(1..).filter(|it| it.len() <= LONGEST_MEMO).and_then(|it| serde_json::from_slice(it).ok());
        let (outbox, mut unsent) = mpsc::channel::<Vec<u8>>(MAX_UNSENT);
        let link = Arc::new(Self {
            outbox,
            waiting: Mutex::default(),
            // Answers to the last link's commands may still come.
            next_id: fastrand::u64(1..1 << 30).into(),
            state: watch::Sender::new(state.unwrap_or_default()),
            ended: CancellationToken::new(),
            logs,
            cast: watch::Sender::default(),
            touched: watch::Sender::default(),
            worlds: Mutex::default(),
        });
        let (weak, ended) = (Arc::downgrade(&link), link.ended.clone());
        tokio::spawn(async move {
            let _ends_the_link = ended.drop_guard_ref();
            let read = async {
                while let (Some(Ok(message)), Some(link)) = (messages.next().await, Weak::upgrade(&weak)) {
                    link.receive(&message, interpret);
                    tokio::task::coop::consume_budget().await;
                }
            };
            let write = async {
                let mut batch = Vec::new();
                while unsent.recv_many(&mut batch, 256).await > 0 && writer.write_all(&batch.concat()).await.is_ok() {
                    batch.clear();
                }
            };
            tokio::select! { () = read => {}, () = write => {}, () = ended.cancelled() => {} }
        });
        Ok(link)
    }

    fn receive(&self, message: &[u8], interpret: Interpreter) {
        let Ok(message) = serde_json::from_slice::<Value>(message) else { return };
        match message["id"].as_u64() {
            Some(id) => _ = self.waiting.lock().unwrap().remove(&id).map(|caller| caller.send(message)),
            None => interpret(self, &message),
        }
    }

    pub fn is_live(&self) -> bool {
        !self.ended.is_cancelled()
    }

    fn write(&self, mut message: Vec<u8>) {
        message.push(END);
        if self.outbox.try_send(message).is_err() {
            self.ended.cancel();
        }
    }

    /// Sends the command now, whether or not its answer is awaited.
    pub fn command(&self, mut command: Value) -> impl Future<Output = Result<Value>> + use<> {
        let (id, (caller, answer)) = (self.next_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        let mut waiting = self.waiting.lock().unwrap();
        if id.is_multiple_of(64) {
            waiting.retain(|_, caller| !caller.is_closed());
        }
        waiting.insert(id, caller);
        command["id"] = id.into();
        self.write(command.to_string().into_bytes());
        let answer = self.ended.clone().run_until_cancelled_owned(answer);
        async move {
            let mut answer = answer.await.and_then(|it| it.ok()).ok_or_else(Error::lost)?;
            match &answer["error"] {
                Value::Null => Ok(answer["result"].take()),
                Value::String(error) => Err(Error::of_browser(&format!("{error}: {}", text(&answer["message"])))),
                error => Err(Error::of_browser(text(&error["message"]))),
            }
        }
    }

    pub fn call(&self, method: &str, params: Value) -> impl Future<Output = Result<Value>> + use<> {
        self.command(json!({"method": method, "params": params}))
    }

    /// Ends the browser, and with it the machine.
    pub fn give_up(&self) {
        self.write(vec![GIVE_UP]);
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.borrow())
    }

    pub fn update(&self, change: impl FnOnce(&mut State)) {
        self.state.send_if_modified(|state| {
            let before = state.clone();
            change(state);
            if *state != before {
                self.write([&[MEMO][..], &serde_json::to_vec(state).expect("it is plain data")].concat());
            }
            *state != before
        });
    }

    pub async fn until(&self, holds: impl FnMut(&State) -> bool) -> Result<()> {
        let mut state = self.state.subscribe();
        self.ended.run_until_cancelled(state.wait_for(holds)).await.map(drop).ok_or_else(Error::lost)
    }
}

/// Empty if it is no string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Takes a part out of what a browser sent, whatever shape that has.
pub fn take(mut value: Value, pointer: &str) -> Value {
    value.pointer_mut(pointer).map(Value::take).unwrap_or_default()
}

pub fn take_text(value: Value, pointer: &str) -> Result<String> {
    match take(value, pointer) {
        Value::String(text) => Ok(text),
        _ => Err(Error::of_browser(&format!("its answer has no {pointer}"))),
    }
}
