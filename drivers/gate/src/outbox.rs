//! The frames on their way to the guest, in QEMU's stream format: a 32-bit length, then an Ethernet frame.

use std::io;
use std::sync::Mutex;

use bytes::{Buf, BufMut, BytesMut};
use tokio::net::UnixStream;
use tokio::sync::Notify;

/// To the guest's address from the gate's, carrying IPv4. The guest uses no ARP, so it never needs the gate's.
const ETHERNET_HEADER: [u8; 14] = [0x52, 0x54, 0, 0x72, 0x69, 0x67, 0x52, 0x54, 0, 0x72, 0x69, 0x01, 0x08, 0];
/// Connections wait while this much is queued.
const COMFORTABLE: usize = 256 << 10;
/// Beyond this, replies to a guest that sends without reading are dropped.
const FULL: usize = 1 << 20;

#[derive(Default)]
pub struct Outbox {
    queued: Mutex<BytesMut>,
    filled: Notify,
    drained: Notify,
}

impl Outbox {
    /// Queues an IP packet of this length, which `write` fills in.
    pub fn emit<T>(&self, length: usize, write: impl FnOnce(&mut [u8]) -> T) -> T {
        let mut queued = self.queued.lock().unwrap();
        if queued.len() > FULL {
            return write(&mut vec![0; length]);
        }
        queued.put_u32((ETHERNET_HEADER.len() + length) as u32);
        queued.put_slice(&ETHERNET_HEADER);
        let start = queued.len();
        queued.resize(start + length, 0);
        self.filled.notify_one();
        write(&mut queued[start..])
    }

    pub fn send(&self, packet: &[u8]) {
        self.emit(packet.len(), |room| room.copy_from_slice(packet));
    }

    pub fn has_room(&self) -> bool {
        self.queued.lock().unwrap().len() < COMFORTABLE
    }

    pub async fn room(&self) {
        let drained = self.drained.notified();
        if !self.has_room() {
            drained.await;
        }
    }

    /// Cancel safe.
    pub async fn deliver(&self, socket: &UnixStream) -> io::Result<!> {
        loop {
            if self.queued.lock().unwrap().is_empty() {
                self.filled.notified().await;
                continue;
            }
            socket.writable().await?;
            let mut queued = self.queued.lock().unwrap();
            match socket.try_write(&queued) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => queued.advance(written?),
            }
            if queued.len() < COMFORTABLE {
                self.drained.notify_waiters();
            }
        }
    }
}
