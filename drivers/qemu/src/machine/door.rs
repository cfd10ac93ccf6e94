//! Connections to a guest's ports. Their bytes count as use of the machine, and wake it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use rigs_crds::Surface;
use rigs_driver::{LeaseError, State};
use rigs_ports::{DialError, Door, Line};
use rigs_protocol::mux::Stream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout};

use super::Machine;

/// For a machine to wake, and for one of its connections to become free.
const PATIENCE: Duration = Duration::from_secs(60);

impl Machine {
    /// Counts as use, and wakes the machine if the idle ladder or the budget has put it to sleep.
    fn touch(self: &Arc<Self>) {
        let is_asleep = self.quietly(|status| {
            status.last_used = Instant::now();
            matches!(status.seen.state, State::Asleep(..)) && status.seen.users == 0
        });
        if is_asleep {
            tokio::spawn(timeout(PATIENCE, self.clone().lease()));
        }
    }
}

pub struct Entrance(pub Arc<Machine>);

impl Door for Entrance {
    fn dial(&self, port: u16) -> BoxFuture<'_, Result<Box<dyn Line>, DialError>> {
        let dial = async move {
            let lease = self.0.clone().lease().await.map_err(|error| match error {
                LeaseError::Gone => unavailable("the rig is closed"),
                LeaseError::HeldAsleep => unavailable("the rig is asleep, as its spec asks; `rigctl wake` wakes it"),
                LeaseError::Unavailable(cause) => DialError::Unavailable(cause),
            })?;
            if self.0.wiring.surface.get() != Some(&Surface::Terminal) {
                // A browser's are for its automation, and in a desktop `localhost` is another rig.
                return Err(unavailable("only a terminal's ports are forwarded"));
            }
            let (stream, _slot) = lease.guest.dial(port).await.ok_or(DialError::NotListening)?;
            Ok(Box::new(Traffic { stream, machine: self.0.clone(), _slot }) as Box<dyn Line>)
        };
        timeout(PATIENCE, dial).map(|dialled| dialled.unwrap_or(Err(unavailable("the rig does not answer")))).boxed()
    }
}

fn unavailable(cause: &str) -> DialError {
    DialError::Unavailable(cause.to_owned())
}

struct Traffic {
    stream: Stream,
    machine: Arc<Machine>,
    _slot: OwnedSemaphorePermit,
}

impl AsyncRead for Traffic {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        if buffer.filled().len() > before {
            self.machine.touch();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Traffic {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.machine.touch();
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
