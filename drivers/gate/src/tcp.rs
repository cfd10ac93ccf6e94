//! The gate's end of one TCP connection with the guest. Each has a smoltcp stack to itself, so a packet costs the same
//! however many are open.

use std::future::pending;
use std::net::SocketAddrV4;

use smoltcp::iface::{Config, Interface, PollResult, SocketHandle, SocketSet};
use smoltcp::phy::{self, Checksum, DeviceCapabilities, Medium};
use smoltcp::socket::tcp::{Socket, SocketBuffer};
use smoltcp::time::Instant;
use smoltcp::wire::{HardwareAddress, IpCidr};

use crate::outbox::Outbox;

const MTU: usize = 65_520;
/// For each direction of each connection.
const BUFFER: usize = 256 << 10;

pub struct Tcp<'a> {
    interface: Interface,
    sockets: SocketSet<'static>,
    handle: SocketHandle,
    outbox: &'a Outbox,
    born: std::time::Instant,
}

impl<'a> Tcp<'a> {
    /// Answers the guest's SYN in the name of `remote`.
    pub fn accept(remote: SocketAddrV4, syn: &[u8], outbox: &'a Outbox) -> Self {
        let mut config = Config::new(HardwareAddress::Ip);
        config.random_seed = fastrand::u64(..);
        let mut interface = Interface::new(config, &mut Wire { packet: None, outbox, urgent: false }, Instant::ZERO);
        interface.update_ip_addrs(|addresses| _ = addresses.push(IpCidr::new((*remote.ip()).into(), 32)));

        let mut socket = Socket::new(SocketBuffer::new(vec![0; BUFFER]), SocketBuffer::new(vec![0; BUFFER]));
        // The real ends of the connection do their own batching.
        socket.set_nagle_enabled(false);
        socket.set_ack_delay(None);
        let _ = socket.listen(remote.port());
        let mut sockets = SocketSet::new(Vec::new());
        let handle = sockets.add(socket);
        let mut tcp = Self { interface, sockets, handle, outbox, born: std::time::Instant::now() };
        tcp.receive(syn);
        tcp
    }

    fn now(&self) -> Instant {
        Instant::from_micros(self.born.elapsed().as_micros() as i64)
    }

    pub fn socket(&mut self) -> &mut Socket<'static> {
        self.sockets.get_mut(self.handle)
    }

    pub fn receive(&mut self, packet: &[u8]) {
        let mut wire = Wire { packet: Some(packet), outbox: self.outbox, urgent: true };
        self.interface.poll_ingress_single(self.now(), &mut wire, &mut self.sockets);
    }

    /// Sends what is due, as far as the outbox has room.
    pub fn transmit(&mut self) {
        let mut wire = Wire { packet: None, outbox: self.outbox, urgent: !self.socket().is_open() };
        while self.interface.poll_egress(self.now(), &mut wire, &mut self.sockets) != PollResult::None {}
    }

    pub fn reset(&mut self) {
        self.socket().abort();
        self.transmit();
    }

    /// Resolves when [`Self::transmit`] may have something to do.
    pub fn due(&mut self) -> impl Future<Output = ()> + use<'a> {
        let (delay, outbox) = (self.interface.poll_delay(self.now(), &self.sockets), self.outbox);
        let is_blocked = !outbox.has_room();
        async move {
            match delay {
                None => pending().await,
                Some(_) if is_blocked => outbox.room().await,
                Some(delay) => tokio::time::sleep(delay.into()).await,
            }
        }
    }
}

struct Wire<'a> {
    packet: Option<&'a [u8]>,
    outbox: &'a Outbox,
    /// A connection's last packet cannot wait for room.
    urgent: bool,
}

struct Received<'a>(&'a [u8]);

impl phy::Device for Wire<'_> {
    type RxToken<'a>
        = Received<'a>
    where
        Self: 'a;
    type TxToken<'a>
        = &'a Outbox
    where
        Self: 'a;

    fn receive(&mut self, _: Instant) -> Option<(Received<'_>, &Outbox)> {
        Some((Received(self.packet.take()?), self.outbox))
    }

    fn transmit(&mut self, _: Instant) -> Option<&Outbox> {
        (self.urgent || self.outbox.has_room()).then_some(self.outbox)
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        (capabilities.medium, capabilities.max_transmission_unit) = (Medium::Ip, MTU);
        // Nothing between the guest's memory and ours can damage a packet.
        capabilities.checksum.tcp = Checksum::Tx;
        capabilities
    }
}

impl phy::RxToken for Received<'_> {
    fn consume<T, F: FnOnce(&[u8]) -> T>(self, read: F) -> T {
        read(self.0)
    }
}

impl phy::TxToken for &Outbox {
    fn consume<T, F: FnOnce(&mut [u8]) -> T>(self, length: usize, write: F) -> T {
        self.emit(length, write)
    }
}
