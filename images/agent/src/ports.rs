//! The guest's listening ports: finding them, and connecting the host to one.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use rigs_protocol::mux::Stream;
use rigs_protocol::{DIALLED, MAX_PORTS};
use tokio::io::{AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::network;
use crate::process::Processes;

pub const TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];
/// A server most often begins to listen soon after a command has started.
const EAGER: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(10));
const RELAXED: Duration = Duration::from_secs(1);
const BUFFER: usize = 64 << 10;

/// Resolves when the ports differ from `known`. While no process runs none can listen, and this costs nothing.
pub async fn changed(processes: &Processes, known: Option<Vec<u16>>) -> Vec<u16> {
    let mut last_start = processes.last_start.subscribe();
    loop {
        let is_eager = last_start.borrow_and_update().elapsed() < EAGER.1;
        let (any_alive, ports) = (processes.any_alive(), listening());
        if known.as_ref() != Some(&ports) {
            return ports;
        }
        if !any_alive && ports.is_empty() {
            let _ = last_start.changed().await;
        }
        sleep(if is_eager || !any_alive { EAGER.0 } else { RELAXED }).await;
    }
}

fn listening() -> Vec<u16> {
    let tables = TABLES.into_iter().flat_map(File::open);
    // Listeners come first, so the rest of a long table is never read.
    let of_table = |table| BufReader::new(table).lines().skip(1).map_while(|row| listener_port(&row.ok()?));
    let mut ports: Vec<_> = tables.flat_map(of_table).collect();
    ports.sort_unstable();
    ports.dedup();
    ports.truncate(MAX_PORTS);
    ports
}

fn listener_port(row: &str) -> Option<u16> {
    const LISTEN: &str = "0A";
    let mut fields = row.split_ascii_whitespace();
    let (local, state) = (fields.nth(1)?, fields.nth(1)?);
    u16::from_str_radix(local.split_once(':')?.1, 16).ok().filter(|_| state == LISTEN)
}

pub async fn dial(port: u16, mut host: Stream) -> io::Result<()> {
    let addresses = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into(), network::ADDRESS.into()];
    let mut server = TcpStream::connect(&addresses.map(|address| SocketAddr::new(address, port))[..]).await?;
    server.set_nodelay(true)?;
    host.write_u8(DIALLED).await?;
    copy_bidirectional_with_sizes(&mut host, &mut server, BUFFER, BUFFER).await.map(drop)
}
