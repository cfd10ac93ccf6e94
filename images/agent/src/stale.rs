//! Ending the connections that the gate no longer knows, after a new daemon, a wake or a fork.
//!
//! A program that only waits for data would never find out. So each connection is shown a SYN as if from its peer. The
//! kernel answers that with an ACK (RFC 5961), which the gate resets if the connection is gone, and ignores if not.

use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use anyhow::Result;
use rustix::net::{AddressFamily, SendFlags, SocketType, ipproto};
use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::network::ADDRESS;
use crate::ports::TABLES;

/// The kernel answers at most two challenges a second for each connection, and an answer is lost if the link is down.
const REPEATS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

pub fn end_connections() -> Result<()> {
    if challenge_all()? > 0 {
        for pause in REPEATS {
            spawn_local(async move { (sleep(pause).await, challenge_all()) });
        }
    }
    Ok(())
}

fn challenge_all() -> Result<usize> {
    let tables: String = TABLES.into_iter().flat_map(fs::read_to_string).collect();
    let connections: Vec<_> = tables.lines().filter_map(outward_connection).collect();
    for (local, peer) in &connections {
        let raw = rustix::net::socket(AddressFamily::INET, SocketType::RAW, Some(ipproto::RAW))?;
        rustix::net::sendto(raw, &syn(*peer, *local), SendFlags::DONTWAIT, &SocketAddrV4::new(ADDRESS, 0))?;
    }
    Ok(connections.len())
}

fn outward_connection(row: &str) -> Option<(SocketAddrV4, SocketAddrV4)> {
    // In the IPv6 table, a mapped address is in the last eight digits.
    let end = |field: &str| {
        let (address, port) = field.split_once(':')?;
        let address = u32::from_str_radix(address.get(address.len().checked_sub(8)?..)?, 16).ok()?;
        Some(SocketAddrV4::new(Ipv4Addr::from(address.to_ne_bytes()), u16::from_str_radix(port, 16).ok()?))
    };
    let mut fields = row.split_ascii_whitespace();
    let (local, peer, state) = (end(fields.nth(1)?)?, end(fields.next()?)?, fields.next()?);
    let is_waiting = matches!(state, "01" | "05"); // Established, or closed on this side only.
    (is_waiting && *local.ip() == ADDRESS && *peer.ip() != ADDRESS).then_some((local, peer))
}

/// The kernel fills in the IP header's length and checksum.
fn syn(from: SocketAddrV4, to: SocketAddrV4) -> Vec<u8> {
    const TCP: u8 = 6;
    let addresses = [from.ip().octets(), to.ip().octets()].concat();
    let ports = [from.port().to_be_bytes(), to.port().to_be_bytes()].concat();
    let mut segment = [&ports[..], &[0; 8], &[5 << 4, 0x02, 0xff, 0xff], &[0; 4]].concat();
    let summed = [&addresses[..], &[0, TCP, 0, segment.len() as u8], &segment].concat();
    let sum: u32 = summed.chunks(2).map(|pair| u32::from(pair[0]) << 8 | u32::from(pair[1])).sum();
    segment[16..18].copy_from_slice(&(!((sum % 0xffff) as u16)).to_be_bytes());
    [&[0x45, 0, 0, 0, 0, 0, 0, 0, 64, TCP, 0, 0][..], &addresses, &segment].concat()
}
