//! A guest's only way out: a network in user space, which needs no root, tap device or firewall rule.
//!
//! The [`link`] reads the guest's frames. It answers [`dns`] itself, with made-up addresses that stand for [`names`].
//! Each TCP connection becomes a [`flow`]: the [`policy`] decides, the host [`dial`]s, and what the guest then sends is
//! [`inspect`]ed for other names. No packet of the guest's ever leaves the host; only the bytes of allowed streams do.

mod dial;
mod dns;
mod flow;
#[doc(hidden)]
pub mod fuzz;
mod inspect;
mod link;
mod names;
mod neighbours;
mod outbox;
mod own_host;
mod own_ports;
mod packet;
mod policy;
mod refusals;
mod tcp;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

pub use neighbours::Neighbours;
pub use own_host::Call;
pub use own_ports::OwnPort;
pub use policy::{Host, Pattern, Policy, Reason, Route, Rule};
pub use refusals::{Mark, Refusal, Refusals};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::{mpsc, watch};

use crate::names::Names;

/// The gate of one machine. It outlives the machine's restarts and its sleep.
#[derive(Clone)]
pub struct Gate(Arc<Shared>);

struct Shared {
    /// Until there is one, connections wait.
    policy: watch::Sender<Option<Arc<Policy>>>,
    names: Mutex<Names>,
    neighbours: OnceLock<Box<dyn Neighbours>>,
    refusals: Refusals,
    dialler: dial::Dialler,
    own_host: OnceLock<own_host::OwnHost>,
}

impl Gate {
    /// `names_file` keeps what the guest has looked up, so that the next daemon knows the same addresses.
    pub fn new(names_file: PathBuf) -> Self {
        let names = Mutex::new(Names::kept_in(names_file));
        Self(Arc::new(Shared {
            policy: watch::Sender::default(),
            names,
            neighbours: OnceLock::new(),
            refusals: Refusals::default(),
            dialler: dial::Dialler::new(),
            own_host: OnceLock::new(),
        }))
    }

    /// Takes effect at once, and cuts the connections that it no longer allows.
    pub fn enforce(&self, policy: Policy) {
        self.0.policy.send_if_modified(|current| {
            let differs = current.as_deref() != Some(&policy);
            *current = Some(Arc::new(policy));
            differs
        });
    }

    /// Only the first call counts. It must come before the first policy.
    pub fn introduce(&self, neighbours: impl Neighbours + 'static) {
        let _ = self.0.neighbours.set(Box::new(neighbours));
    }

    pub fn policy(&self) -> Option<Arc<Policy>> {
        self.0.policy.borrow().clone()
    }

    /// From now on the guest's connections to this name or address come here. A gate has one such host.
    pub fn answer_as(&self, name: &str, address: std::net::Ipv4Addr, ports: &[u16]) -> mpsc::Receiver<Call> {
        let (own_host, calls) = own_host::OwnHost::new(name, address, ports);
        self.0.own_host.get_or_init(|| own_host);
        calls
    }

    /// Connects on the guest's behalf, under the same rules about addresses and through the same proxy.
    pub async fn dial(&self, host: &Host, port: u16, route: Route) -> io::Result<TcpStream> {
        match self.0.dialler.dial(host, port, route).await {
            Ok(dial::Upstream { stream, proxied: None, .. }) => Ok(stream),
            Ok(_) => Err(io::Error::other("the proxy opens no tunnel for plain HTTP; use HTTPS, or set NO_PROXY")),
            Err(dial::Failure::Refused(reason)) => Err(io::Error::other(format!("it is refused ({})", reason.name()))),
            Err(dial::Failure::Unreachable) => Err(io::ErrorKind::HostUnreachable.into()),
        }
    }

    pub fn refusals(&self) -> &Refusals {
        &self.0.refusals
    }

    /// Connects now. The future serves the guest until the hypervisor no longer takes a connection.
    pub fn serve<C>(&self, connect: C) -> impl Future<Output = ()> + use<C>
    where
        C: Fn() -> io::Result<UnixStream>,
    {
        let (gate, mut connection) = (self.clone(), connect());
        async move {
            while let Ok(socket) = connection {
                let Err(cause) = link::serve(&gate.0, socket).await;
                tracing::debug!("the guest's link went down: {cause}");
                tokio::time::sleep(Duration::from_millis(50)).await;
                connection = connect();
            }
        }
    }
}
