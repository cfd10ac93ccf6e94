//! Many streams over one channel, each with its own flow control, so that a slow reader holds up only itself.

use std::future::poll_fn;
use std::io;
use std::task::{Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use yamux::{Config, Connection, Mode};

use crate::frame::FROM_GUEST;

/// The most streams that the host keeps open to one guest.
pub const MAX_STREAMS: usize = 128;

/// And beside them, the most connections to its ports.
pub const MAX_DIALS: usize = 256;

/// It is no frame's header, so it ends the session of whoever reads it.
pub const FAREWELL: [u8; 12] = [0xff; 12];

pub type Stream = Compat<yamux::Stream>;

fn connection<T: AsyncRead + AsyncWrite + Unpin>(channel: T, mode: Mode) -> Connection<Compat<T>> {
    // Passing yamux's limit ends the session, so it leaves room for streams that are still closing.
    let streams = 2 * (MAX_STREAMS + MAX_DIALS);
    let mut config = Config::default();
    config.set_max_num_streams(streams).set_split_send_size(FROM_GUEST);
    config.set_max_connection_receive_window(Some(streams * yamux::DEFAULT_CREDIT as usize + (4 << 20)));
    Connection::new(channel.compat(), config, mode)
}

/// Opens streams from the host's side.
#[derive(Clone)]
pub struct Opener(mpsc::UnboundedSender<oneshot::Sender<Stream>>);

impl Opener {
    pub async fn open(&self) -> io::Result<Stream> {
        let (reply, stream) = oneshot::channel();
        self.0.send(reply).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(stream.await.map_err(|_| io::ErrorKind::BrokenPipe)?)
    }

    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}

/// The host's side. The future moves the bytes, until the channel fails or the last [`Opener`] is dropped.
pub fn host(channel: impl AsyncRead + AsyncWrite + Unpin) -> (Opener, impl Future<Output = ()>) {
    let mut connection = connection(channel, Mode::Client);
    let (opener, mut requests) = mpsc::unbounded_channel::<oneshot::Sender<Stream>>();
    let mut waiting = None;
    let pump = poll_fn(move |context| {
        loop {
            if waiting.is_none() {
                match requests.poll_recv(context) {
                    Poll::Ready(None) => return Poll::Ready(()),
                    Poll::Ready(reply) => waiting = reply,
                    Poll::Pending => {}
                }
            }
            if waiting.is_some()
                && let Poll::Ready(opened) = connection.poll_new_outbound(context)
            {
                let (Ok(stream), Some(reply)) = (opened, waiting.take()) else { return Poll::Ready(()) };
                let _ = reply.send(stream.compat());
                continue;
            }
            // The guest has nothing to ask of the host, so a stream that it opens is dropped.
            if !matches!(ready!(connection.poll_next_inbound(context)), Some(Ok(_))) {
                return Poll::Ready(());
            }
        }
    });
    (Opener(opener), pump)
}

/// The agent's side: hands over each stream that the host opens, until the channel fails.
pub async fn guest(channel: impl AsyncRead + AsyncWrite + Unpin, mut accept: impl FnMut(Stream)) {
    let mut connection = connection(channel, Mode::Server);
    while let Some(Ok(stream)) = poll_fn(|context| connection.poll_next_inbound(context)).await {
        accept(stream.compat());
    }
}
