//! Asking the guest's screen helper.

use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use rigs_ports::Line;
use rigs_protocol::Reply;
use rigs_protocol::clip::Clip;
use rigs_protocol::desktop::{Ask, LONGEST_ANSWER, Patch, State};
use rigs_protocol::frame::{self, Frame, Frames};
use rigs_protocol::picture::{HUMAN_LANE, Size};
use rigs_verbs::error::{Error, Fault, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use crate::Machine;

/// After a restart, the first answer waits for the desktop to come up.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Helper(pub Arc<dyn Machine>);

pub fn nonsense() -> Error {
    Fault::Failed.because("the desktop gave an answer that makes no sense")
}

pub fn parse<'a, T: Deserialize<'a>>(frame: &'a Frame) -> Result<T> {
    let reply: Reply<T> = frame.parse().map_err(|_| nonsense())?;
    reply.map_err(|complaint| Fault::Failed.because("the desktop could not do it").quoting(&complaint))
}

async fn patiently<T>(exchange: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, exchange).await.map_err(|_| Fault::Timeout.because("the desktop does not answer"))?
}

impl Helper {
    async fn open(&self, ask: Ask) -> Result<Box<dyn Line>> {
        self.0.ask(ask).await.ok_or_else(Error::lost)
    }

    pub(crate) async fn answer_to(&self, ask: Ask) -> Result<Frame> {
        let exchange =
            async { Frames::new(self.open(ask).await?, LONGEST_ANSWER).next().await.map_err(|_| Error::lost()) };
        patiently(exchange).await
    }

    pub(crate) async fn ask<T: DeserializeOwned>(&self, ask: Ask) -> Result<T> {
        parse(&self.answer_to(ask).await?)
    }

    pub(crate) async fn state(&self) -> Result<State> {
        self.state_after(0).await
    }

    pub(crate) async fn state_after(&self, events: u64) -> Result<State> {
        let state: State = self.ask(Ask::State { events }).await?;
        let is_sane = state.size.iter().all(|side| (1..1 << 15).contains(side)) && state.keys_down.len() < 256;
        let pointer = [0, 1].map(|axis| state.pointer[axis].min(state.size[axis].saturating_sub(1)));
        is_sane.then_some(State { pointer, ..state }).ok_or_else(nonsense)
    }

    pub async fn resize(&self, size: Size) -> Result<()> {
        self.ask(Ask::Resize(size)).await
    }

    /// Puts it on the clipboard.
    pub async fn offer(&self, clip: &Clip) -> Result<()> {
        let exchange = async {
            let (reader, mut writer) = tokio::io::split(self.open(Ask::Offer).await?);
            let mut answers = Frames::new(reader, frame::FROM_GUEST);
            answers.next().await.map_err(|_| Error::lost())?;
            frame::send(&mut writer, clip).await.map_err(|_| Error::lost())?;
            parse(&answers.next().await.map_err(|_| Error::lost())?)
        };
        patiently(exchange).await
    }

    /// The human lane. Each patch is asked for when the last has been taken, so a slow viewer gets fewer, and larger.
    pub async fn frames(&self, bounds: Size) -> Result<impl Stream<Item = Patch> + use<>> {
        let line = self.open(Ask::Watch([0, 1].map(|axis| bounds[axis].min(HUMAN_LANE[axis])))).await?;
        let (reader, writer) = tokio::io::split(line);
        Ok(futures::stream::unfold((Frames::new(reader, LONGEST_ANSWER), writer), async |(mut frames, mut writer)| {
            let patch = parse(&frames.next().await.ok()?).ok()?;
            writer.write_all(&[1]).await.ok()?;
            Some((patch, (frames, writer)))
        }))
    }
}
