//! One entry to everything that the gate parses, for the fuzzer and the property tests.

use std::net::Ipv4Addr;

use bytes::BytesMut;
use smoltcp::wire::{ETHERNET_HEADER_LEN, Ipv4Packet};

use crate::inspect::{Inspector, Proxied};
use crate::outbox::Outbox;
use crate::packet::{self, Packet};
use crate::tcp::Tcp;
use crate::{Host, dns, link};

/// Reads the input as frames, as a look-up and as a stream, which its first byte cuts into pieces. Panics on a fault.
pub fn exercise(input: &[u8]) {
    let Some((piece, bytes)) = input.split_first() else { return };
    frames(bytes);
    dns::answer(bytes, |name| {
        assert_eq!(Host::parse(name), Some(Host::Name(name.to_owned())));
        Ipv4Addr::LOCALHOST
    });
    for proxied in [None, Some(Proxied { origin: "http://good.example".into(), headers: String::new() })] {
        let (rewrites, mut out) = (proxied.is_some(), BytesMut::new());
        let (mut inspector, is_allowed) = (Inspector::new(80, proxied), |host: &Host| host.to_string().contains('g'));
        let _ = bytes.chunks(usize::from(*piece) + 1).try_for_each(|it| inspector.pass(it, &mut out, &is_allowed));
        assert!(rewrites || bytes.starts_with(&out), "the stream was changed");
    }
}

fn frames(bytes: &[u8]) {
    let (outbox, mut received, mut connection) = (Outbox::default(), BytesMut::from(bytes), None::<Tcp>);
    while let Ok(Some(frame)) = link::next_frame(&mut received) {
        let Some((ends, kind)) = packet::classify(&frame) else { continue };
        let mut ip = Ipv4Packet::new_unchecked(frame[ETHERNET_HEADER_LEN..].to_vec());
        // A fuzzer would hardly ever get past it.
        ip.fill_checksum();
        let packet = ip.into_inner();
        match (kind, &mut connection) {
            (Packet::Tcp { opens: true }, None) => connection = Some(Tcp::accept(ends.remote, &packet, &outbox)),
            (Packet::Tcp { .. }, Some(tcp)) => tcp.receive(&packet),
            (Packet::Tcp { .. }, None) => drop(ends.reset(&packet)),
            (Packet::Dns(query), _) => drop(dns::answer(query, |_| Ipv4Addr::LOCALHOST).map(|it| ends.datagram(&it))),
            (Packet::Other, _) => drop(ends.unreachable(&packet)),
        }
        connection.iter_mut().for_each(Tcp::transmit);
    }
}
