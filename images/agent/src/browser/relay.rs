//! Passing whole messages between the browser and whichever host is attached.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;

use rigs_protocol::browser::{END, GIVE_UP, MEMO};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::Notify;

/// While no host reads, the oldest messages are dropped beyond this many bytes.
const BACKLOG: usize = 16 << 20;
const BUFFER: usize = 64 << 10;

#[derive(Default)]
pub struct Browser {
    to_host: Queue,
    to_browser: Queue,
    memo: RefCell<Option<Vec<u8>>>,
    replaced: Notify,
}

#[derive(Default)]
struct Queue {
    /// With the sum of their lengths.
    messages: RefCell<(VecDeque<Vec<u8>>, usize)>,
    filled: Notify,
}

impl Queue {
    fn push(&self, message: Vec<u8>) {
        let (messages, bytes) = &mut *self.messages.borrow_mut();
        while *bytes > BACKLOG {
            *bytes -= messages.pop_front().map_or(*bytes, |oldest| oldest.len());
        }
        *bytes += message.len();
        messages.push_back(message);
        self.filled.notify_one();
    }

    /// All that is there, so that a burst of events takes one write.
    async fn take(&self) -> Vec<u8> {
        while self.messages.borrow().0.is_empty() {
            self.filled.notified().await;
        }
        Vec::from(self.messages.take().0).concat()
    }
}

async fn next(reader: &mut (impl AsyncBufRead + Unpin)) -> Option<Vec<u8>> {
    let mut message = Vec::new();
    reader.read_until(END, &mut message).await.ok()?;
    message.ends_with(&[END]).then_some(message)
}

impl Browser {
    /// Resolves when the host gives the browser up.
    pub async fn relay(&self, line: UnixStream) {
        let (reader, mut writer) = line.into_split();
        let read = async {
            let mut reader = BufReader::with_capacity(BUFFER, reader);
            while let Some(message) = next(&mut reader).await {
                self.to_host.push(message);
            }
            // Its exit status will say more.
            std::future::pending().await
        };
        let write = async {
            loop {
                match self.to_browser.take().await {
                    messages if messages.split(|byte| *byte == END).any(|it| it == [GIVE_UP]) => return,
                    messages => _ = writer.write_all(&messages).await,
                }
            }
        };
        tokio::select! { () = read => {}, () = write => {} }
    }

    pub async fn attach(&self, reader: impl AsyncRead + Unpin, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        self.replaced.notify_waiters();
        let read = async {
            let mut reader = BufReader::with_capacity(BUFFER, reader);
            while let Some(message) = next(&mut reader).await {
                match message[0] {
                    MEMO => _ = self.memo.replace(Some(message)),
                    _ => self.to_browser.push(message),
                }
            }
        };
        let write = async {
            let mut messages = self.memo.borrow().clone().unwrap_or(vec![MEMO, END]);
            loop {
                writer.write_all(&messages).await?;
                messages = self.to_host.take().await;
            }
        };
        tokio::select! { biased; () = self.replaced.notified() => Ok(()), () = read => Ok(()), failed = write => failed }
    }
}
