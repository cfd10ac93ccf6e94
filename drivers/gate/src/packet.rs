//! Sorting the guest's frames, and making the few packets that belong to no connection.

use std::net::{Ipv4Addr, SocketAddrV4};

use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{
    ETHERNET_HEADER_LEN, EthernetFrame, EthernetProtocol, IPV4_HEADER_LEN, Icmpv4Packet, IpProtocol, Ipv4Packet,
    Ipv4Repr, TCP_HEADER_LEN, TcpPacket, UDP_HEADER_LEN, UdpPacket,
};

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Ends {
    pub guest: SocketAddrV4,
    pub remote: SocketAddrV4,
}

#[derive(Debug, PartialEq)]
pub enum Packet<'a> {
    Tcp {
        opens: bool,
    },
    /// To any resolver's address.
    Dns(&'a [u8]),
    Other,
}

/// `None` for what gets no answer: anything but whole IPv4 packets between two single hosts.
pub fn classify(frame: &[u8]) -> Option<(Ends, Packet<'_>)> {
    EthernetFrame::new_checked(frame).ok().filter(|frame| frame.ethertype() == EthernetProtocol::Ipv4)?;
    let ip = Ipv4Packet::new_checked(&frame[ETHERNET_HEADER_LEN..]).ok()?;
    let is_single = |address: Ipv4Addr| !(address.is_unspecified() || address.is_multicast() || address.is_broadcast());
    if ip.version() != 4 || ip.frag_offset() != 0 || !is_single(ip.src_addr()) || !is_single(ip.dst_addr()) {
        return None;
    }
    let (from, to, packet) = match ip.next_header() {
        IpProtocol::Tcp if !ip.more_frags() => {
            let tcp = TcpPacket::new_checked(ip.payload()).ok()?;
            (tcp.src_port(), tcp.dst_port(), Packet::Tcp { opens: tcp.syn() && !tcp.ack() && !tcp.rst() })
        }
        IpProtocol::Udp => {
            let udp = UdpPacket::new_checked(ip.payload()).ok()?;
            let packet = if udp.dst_port() == 53 { Packet::Dns(udp.payload()) } else { Packet::Other };
            (udp.src_port(), udp.dst_port(), packet)
        }
        // An error is never answered with another.
        IpProtocol::Icmp if ip.payload().first() != Some(&ECHO_REQUEST) => return None,
        _ => (0, 0, Packet::Other),
    };
    Some((Ends { guest: SocketAddrV4::new(ip.src_addr(), from), remote: SocketAddrV4::new(ip.dst_addr(), to) }, packet))
}

const ECHO_REQUEST: u8 = 8;
const PORT_UNREACHABLE: [u8; 8] = [3, 3, 0, 0, 0, 0, 0, 0];

impl Ends {
    fn reply(self, next_header: IpProtocol, payload: &[u8]) -> Vec<u8> {
        let (src_addr, dst_addr) = (*self.remote.ip(), *self.guest.ip());
        let mut packet = [&[0; IPV4_HEADER_LEN], payload].concat();
        Ipv4Repr { src_addr, dst_addr, next_header, payload_len: payload.len(), hop_limit: 64 }
            .emit(&mut Ipv4Packet::new_unchecked(&mut packet), &ChecksumCapabilities::default());
        packet
    }

    pub fn datagram(self, payload: &[u8]) -> Vec<u8> {
        let mut udp = UdpPacket::new_unchecked([&[0; UDP_HEADER_LEN], payload].concat());
        udp.set_src_port(self.remote.port());
        udp.set_dst_port(self.guest.port());
        udp.set_len((UDP_HEADER_LEN + payload.len()) as u16);
        self.reply(IpProtocol::Udp, &udp.into_inner())
    }

    /// Makes the sender of this IP packet fail at once.
    pub fn unreachable(self, packet: &[u8]) -> Vec<u8> {
        let mut icmp = Icmpv4Packet::new_unchecked([&PORT_UNREACHABLE, &packet[..packet.len().min(128)]].concat());
        icmp.fill_checksum();
        self.reply(IpProtocol::Icmp, &icmp.into_inner())
    }

    /// The answer to a TCP segment that has no connection, unless it is a reset itself.
    pub fn reset(self, packet: &[u8]) -> Option<Vec<u8>> {
        let theirs = TcpPacket::new_checked(Ipv4Packet::new_checked(packet).ok()?.payload()).ok()?;
        let mut ours = TcpPacket::new_unchecked([0; TCP_HEADER_LEN]);
        ours.set_src_port(self.remote.port());
        ours.set_dst_port(self.guest.port());
        ours.set_header_len(TCP_HEADER_LEN as u8);
        ours.set_rst(true);
        if theirs.ack() {
            ours.set_seq_number(theirs.ack_number());
        } else {
            ours.set_ack(true);
            ours.set_ack_number(theirs.seq_number() + theirs.segment_len());
        }
        ours.fill_checksum(&(*self.remote.ip()).into(), &(*self.guest.ip()).into());
        (!theirs.rst()).then(|| self.reply(IpProtocol::Tcp, &ours.into_inner()))
    }
}
