//! The cable to one guest. It and all its connections are one task, so a guest can keep at most one core busy.

use std::collections::HashMap;
use std::io;

use bytes::{Buf, Bytes, BytesMut};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use smoltcp::wire::ETHERNET_HEADER_LEN;
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use crate::flow::Flow;
use crate::outbox::Outbox;
use crate::packet::{self, Ends, Packet};
use crate::{Reason, Shared, dns};

pub const MAX_CONNECTIONS: usize = 512;
/// The largest that QEMU passes on.
const MAX_FRAME: usize = 68 << 10;
const READ_SIZE: usize = 256 << 10;
/// Packets that one connection has yet to look at. More are dropped.
const BACKLOG: usize = 512;

pub async fn serve(shared: &Shared, socket: UnixStream) -> io::Result<!> {
    let (outbox, mut received) = (Outbox::default(), BytesMut::new());
    let mut switch = Switch { shared, outbox: &outbox, inboxes: HashMap::new() };
    let mut flows = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            Some(ends) = flows.next() => drop(switch.inboxes.remove(&ends)),
            failed = outbox.deliver(&socket) => return failed,
            // Reading never waits for anything else: QEMU stands still while a write of its own does.
            read = read(&socket, &mut received) => {
                read?;
                while let Some(frame) = next_frame(&mut received)? {
                    flows.extend(switch.take(frame).map(Flow::run));
                }
            }
        }
    }
}

async fn read(socket: &UnixStream, received: &mut BytesMut) -> io::Result<()> {
    tokio::task::coop::consume_budget().await;
    loop {
        socket.readable().await?;
        if received.capacity() - received.len() < MAX_FRAME {
            received.reserve(READ_SIZE);
        }
        match socket.try_read_buf(received) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            read => return read.map(drop),
        }
    }
}

pub fn next_frame(received: &mut BytesMut) -> io::Result<Option<Bytes>> {
    let Some(length) = received.first_chunk().map(|prefix| u32::from_be_bytes(*prefix) as usize) else {
        return Ok(None);
    };
    if length > MAX_FRAME {
        return Err(io::Error::other("a frame is too long"));
    }
    Ok((received.len() >= 4 + length).then(|| {
        received.advance(4);
        received.split_to(length).freeze()
    }))
}

struct Switch<'a> {
    shared: &'a Shared,
    outbox: &'a Outbox,
    inboxes: HashMap<Ends, mpsc::Sender<Bytes>>,
}

impl<'a> Switch<'a> {
    /// Answers the frame or passes it on. It may start a connection.
    fn take(&mut self, frame: Bytes) -> Option<Flow<'a>> {
        let (Self { shared, outbox, .. }, (ends, kind)) = (&*self, packet::classify(&frame)?);
        let (shared, outbox, packet) = (*shared, *outbox, frame.slice(ETHERNET_HEADER_LEN..));
        let host = || shared.names.lock().unwrap().host_at(*ends.remote.ip());
        match (kind, self.inboxes.get(&ends)) {
            (Packet::Dns(query), _) => {
                outbox.send(&ends.datagram(&dns::answer(query, |name| shared.names.lock().unwrap().address_of(name))?))
            }
            (Packet::Other, _) => {
                shared.refusals.record(&host(), ends.remote.port(), Reason::NotTcp);
                outbox.send(&ends.unreachable(&packet));
            }
            (Packet::Tcp { .. }, Some(inbox)) => drop(inbox.try_send(packet)),
            (Packet::Tcp { opens: true }, None) if self.inboxes.len() < MAX_CONNECTIONS => {
                let (sender, inbox) = mpsc::channel(BACKLOG);
                self.inboxes.insert(ends, sender);
                // A copy, so that a slow dial does not pin the buffer that it was read into.
                return Some(Flow { shared, outbox, ends, host: host(), syn: packet.to_vec(), inbox });
            }
            (Packet::Tcp { opens }, None) => {
                if opens {
                    shared.refusals.record(&host(), ends.remote.port(), Reason::TooMany);
                }
                outbox.send(&ends.reset(&packet)?);
            }
        }
        None
    }
}
