//! One port of a guest, on a port of the host.

use std::io;
use std::sync::Arc;

use tokio::io::copy_bidirectional_with_sizes;
use tokio::net::TcpStream;

use crate::listener::{Listener, Reach};
use crate::{BUFFER, Door};

pub struct Forward(Listener);

impl Forward {
    /// On the first of `wishes` that is free, or else on a port that the system chooses.
    pub async fn on_loopback(wishes: Vec<u16>, door: Arc<dyn Door>, port: u16) -> io::Result<Self> {
        Self::start(Reach::Loopback, wishes, door, port).await
    }

    pub async fn on_lan(wish: Option<u16>, door: Arc<dyn Door>, port: u16) -> io::Result<Self> {
        Self::start(Reach::Lan, Vec::from_iter(wish), door, port).await
    }

    async fn start(reach: Reach, wishes: Vec<u16>, door: Arc<dyn Door>, port: u16) -> io::Result<Self> {
        Listener::start(reach, wishes, move |client| relay(client, door.clone(), port)).await.map(Self)
    }

    pub fn host_port(&self) -> u16 {
        self.0.port
    }

    /// The port is free when this returns.
    pub async fn close(self) {
        self.0.close().await;
    }
}

async fn relay(mut client: TcpStream, door: Arc<dyn Door>, port: u16) {
    if let Ok(mut line) = door.dial(port).await
        && copy_bidirectional_with_sizes(&mut client, &mut line, BUFFER, BUFFER).await.is_ok()
    {
        return;
    }
    // A reset, so that the client does not take it for an answer with nothing in it.
    let _ = client.set_zero_linger();
}
