//! Ways into a guest from the host: a [`Forward`] for each port, and one [`Router`] for all dev domains.
//!
//! Both reach the guest through a [`Door`], so they know nothing of how a machine runs.

mod authority;
mod forward;
mod listener;
mod page;
mod router;
mod upstream;

pub use authority::Authority;
pub use forward::Forward;
use futures::future::BoxFuture;
pub use router::{Portal, Route, Router};
use tokio::io::{AsyncRead, AsyncWrite};

/// A connection to a port of a guest.
pub trait Line: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Line for T {}

pub trait Door: Send + Sync {
    /// Wakes the machine if need be. Bytes on the line count as use of it; a line that is merely open does not.
    fn dial(&self, port: u16) -> BoxFuture<'_, Result<Box<dyn Line>, DialError>>;
}

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("nothing listens there")]
    NotListening,
    /// With why the machine takes no connection.
    #[error("{0}")]
    Unavailable(String),
}

/// For each direction of a relayed connection.
const BUFFER: usize = 64 << 10;
