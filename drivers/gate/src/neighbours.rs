//! What a guest reaches with no rule, because it is no way out: other rigs that it belongs with.

use std::os::fd::OwnedFd;

use futures::future::BoxFuture;
use tokio::net::{TcpStream, UnixStream};

use crate::Host;

pub trait Neighbours: Send + Sync {
    /// `None` leaves the host to the rules. The future gives nothing if the neighbour takes no connection.
    fn connect(&self, host: &Host, port: u16) -> Option<BoxFuture<'static, Option<UnixStream>>>;
}

/// A flow only reads, writes and shuts down, which is the same on any stream socket.
pub fn as_server(socket: UnixStream) -> Option<TcpStream> {
    TcpStream::from_std(OwnedFd::from(socket.into_std().ok()?).into()).ok()
}
