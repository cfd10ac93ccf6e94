//! A name at which the daemon itself answers a guest. No rule is needed for it, and none leads there from anywhere else.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};

use crate::dial::Upstream;
use crate::{Pattern, Policy, Route, Rule};

const BACKLOG: usize = 16;

/// A connection from the guest.
pub struct Call {
    pub port: u16,
    pub stream: UnixStream,
}

pub struct OwnHost {
    /// Allows this host alone, and never changes.
    pub policy: watch::Sender<Option<Arc<Policy>>>,
    calls: mpsc::Sender<Call>,
}

impl OwnHost {
    pub fn new(name: &str, address: Ipv4Addr, ports: &[u16]) -> (Self, mpsc::Receiver<Call>) {
        let (patterns, (calls, incoming)) =
            ([Pattern::Name(name.to_owned()), Pattern::Range(IpAddr::V4(address).into())], mpsc::channel(BACKLOG));
        let rule =
            |pattern| Rule { pattern, ports: ports.to_vec(), private: false, address: None, source: String::new() };
        (Self { policy: watch::Sender::new(Some(Policy(patterns.map(rule).into()).into())), calls }, incoming)
    }

    pub fn route(&self, host: &crate::Host, port: u16) -> Option<Route> {
        self.policy.borrow().as_ref()?.decide(host, port).ok()
    }

    pub async fn connect(&self, port: u16, route: Route) -> Option<Upstream> {
        let (ours, stream) = UnixStream::pair().ok()?;
        self.calls.send(Call { port, stream }).await.ok()?;
        Some(Upstream { stream: crate::neighbours::as_server(ours)?, route: Some(route), proxied: None })
    }
}
