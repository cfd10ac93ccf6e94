//! A port of the host, and the connections that came in through it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use rigs_gate::OwnPort;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// For each socket. More wait in the system's queue.
const MAX_CONNECTIONS: usize = 1024;
/// The system chooses a port for IPv4, which may be taken for IPv6.
const CHOICES: usize = 8;

/// Dropping it ends its connections too.
pub struct Listener {
    pub port: u16,
    tasks: JoinSet<()>,
    _own: OwnPort,
}

#[derive(Clone, Copy)]
pub enum Reach {
    Loopback,
    Lan,
}

impl Listener {
    /// On the first of these ports that is free, or else on one that the system chooses.
    pub async fn start<F: Future<Output = ()> + Send + 'static>(
        reach: Reach,
        wishes: impl IntoIterator<Item = u16>,
        serve: impl Fn(TcpStream) -> F + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let mut bound = Err(io::ErrorKind::AddrInUse.into());
        for port in wishes.into_iter().chain([0; CHOICES]).collect::<Vec<_>>() {
            bound = bind(reach, port).await;
            if bound.is_ok() {
                break;
            }
        }
        let (port, sockets) = bound?;
        let _own = OwnPort::new(port);
        Ok(Self { port, _own, tasks: sockets.into_iter().map(|socket| accept(socket, serve.clone())).collect() })
    }

    /// The port is free when this returns.
    pub async fn close(mut self) {
        self.tasks.shutdown().await;
    }
}

async fn bind(reach: Reach, port: u16) -> io::Result<(u16, Vec<TcpListener>)> {
    let address = if let Reach::Lan = reach { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST };
    let first = TcpListener::bind((IpAddr::V4(address), port)).await?;
    let (port, mut sockets) = (first.local_addr()?.port(), vec![first]);
    if let Reach::Loopback = reach {
        // `localhost` means both, so a port is free only if it is on both. A host may have no IPv6 at all.
        match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
            second => sockets.extend(second),
        }
    }
    Ok((port, sockets))
}

async fn accept<F: Future<Output = ()> + Send + 'static>(socket: TcpListener, serve: impl Fn(TcpStream) -> F) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = socket.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    connections.spawn(serve(stream));
                }
                // Most likely there are no descriptors left, and trying again at once would spin.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
        }
    }
}
