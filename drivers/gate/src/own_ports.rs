//! The ports on which this process listens. No guest may reach them through the gate, whatever its rules say.

use std::net::{SocketAddr, UdpSocket};
use std::sync::Mutex;

static PORTS: Mutex<Vec<u16>> = Mutex::new(Vec::new());

/// Keeps guests from a port of the host until it is dropped.
pub struct OwnPort(u16);

impl OwnPort {
    pub fn new(port: u16) -> Self {
        PORTS.lock().unwrap().push(port);
        Self(port)
    }
}

impl Drop for OwnPort {
    fn drop(&mut self) {
        let mut ports = PORTS.lock().unwrap();
        if let Some(index) = ports.iter().position(|port| *port == self.0) {
            ports.swap_remove(index);
        }
    }
}

pub fn includes(address: SocketAddr) -> bool {
    let (ip, is_listed) = (address.ip().to_canonical(), PORTS.lock().unwrap().contains(&address.port()));
    // Only an address of this host can be bound, and binding sends nothing.
    is_listed && (ip.is_loopback() || UdpSocket::bind((ip, 0)).is_ok())
}
