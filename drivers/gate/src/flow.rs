//! One connection, from the guest's SYN to its end: decide, dial, and relay for as long as the policy allows.

use std::io::ErrorKind::WouldBlock;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use smoltcp::socket::tcp::{Socket, State};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use crate::dial::{Failure, Upstream};
use crate::inspect::{Inspector, Objection};
use crate::outbox::Outbox;
use crate::packet::Ends;
use crate::policy::Route;
use crate::tcp::Tcp;
use crate::{Host, Policy, Reason, Shared};

/// For the machine's first policy, the look-up and the dial together.
const PATIENCE: Duration = Duration::from_secs(30);

type Policies = watch::Receiver<Option<Arc<Policy>>>;

pub struct Flow<'a> {
    pub shared: &'a Shared,
    pub outbox: &'a Outbox,
    pub ends: Ends,
    pub host: Host,
    pub syn: Vec<u8>,
    pub inbox: mpsc::Receiver<Bytes>,
}

impl Flow<'_> {
    pub async fn run(mut self) -> Ends {
        let port = self.ends.remote.port();
        let own = self.shared.own_host.get().and_then(|own| Some((own, own.route(&self.host, port)?)));
        let mut policies = own.map_or(&self.shared.policy, |(own, _)| &own.policy).subscribe();
        let opening = async {
            match own {
                Some((own, route)) => own.connect(port, route).await.ok_or(Failure::Unreachable),
                None => open(self.shared, &mut policies, &self.host, port).await,
            }
        };
        let repeated_syns = async { while self.inbox.recv().await.is_some() {} };
        let opened = tokio::select! {
            biased;
            opened = opening => opened,
            _ = timeout(PATIENCE, repeated_syns) => Err(Failure::Unreachable),
        };
        match opened {
            Ok(upstream) => {
                let mut tcp = Tcp::accept(self.ends.remote, &self.syn, self.outbox);
                if self.relay(&mut tcp, upstream, policies).await.is_none() {
                    tcp.reset();
                }
            }
            Err(failure) => {
                if let Failure::Refused(reason) = failure {
                    self.shared.refusals.record(&self.host, port, reason);
                }
                self.ends.reset(&self.syn).inspect(|reset| self.outbox.send(reset));
            }
        }
        self.ends
    }

    /// `None` if the connection must be reset.
    async fn relay(&mut self, tcp: &mut Tcp<'_>, upstream: Upstream, mut policies: Policies) -> Option<()> {
        let (Upstream { stream, route, proxied }, port) = (upstream, self.ends.remote.port());
        let mut server = Server { stream, unsent: BytesMut::new(), told_end: false, ended: None };
        let mut inspector = Inspector::new(port, proxied);
        let mut policy = self.still_allowed(&mut policies, route, &inspector)?;
        loop {
            tokio::task::coop::consume_budget().await;
            if policies.has_changed().ok()? {
                policy = self.still_allowed(&mut policies, route, &inspector)?;
            }
            while let Ok(packet) = self.inbox.try_recv() {
                tcp.receive(&packet);
            }
            let socket = tcp.socket();
            while server.flush() && socket.can_recv() {
                let is_allowed = |host: &Host| policy.decide(host, port).is_ok();
                let pass = |bytes: &mut [u8]| match route {
                    Some(_) => (bytes.len(), inspector.pass(bytes, &mut server.unsent, &is_allowed)),
                    None => {
                        server.unsent.extend_from_slice(bytes);
                        (bytes.len(), Ok(()))
                    }
                };
                socket.recv(pass).ok()?.inspect_err(|objection| self.record(objection)).ok()?;
            }
            server.pass_on_end(socket).await;
            server.fill(socket)?;
            tcp.transmit();

            let socket = tcp.socket();
            let is_flushed = server.unsent.is_empty() && !socket.can_recv();
            if socket.is_listening() || !socket.is_open() && is_flushed {
                return Some(());
            }
            let wants_more = server.ended.is_none() && socket.can_send();
            tokio::select! {
                biased;
                changed = policies.changed() => changed.map(|()| policies.mark_changed()).ok()?,
                packet = self.inbox.recv() => tcp.receive(&packet?),
                _ = server.stream.readable(), if wants_more => {}
                _ = server.stream.writable(), if !server.unsent.is_empty() => {}
                () = tcp.due() => {}
            }
        }
    }

    fn still_allowed(
        &self,
        policies: &mut Policies,
        route: Option<Route>,
        inspector: &Inspector,
    ) -> Option<Arc<Policy>> {
        let (policy, port) = (policies.borrow_and_update().clone()?, self.ends.remote.port());
        let Some(route) = route else { return Some(policy) };
        let stays = policy.decide(&self.host, port).is_ok_and(|now| now.covers(route))
            && inspector.last_named().is_none_or(|named| policy.decide(named, port).is_ok());
        stays.then_some(policy)
    }

    fn record(&self, objection: &Objection) {
        let (host, reason) = match objection {
            Objection::Names(other) => (other, Reason::NoRule),
            Objection::Unreadable => (&self.host, Reason::Unreadable),
        };
        self.shared.refusals.record(host, self.ends.remote.port(), reason);
    }
}

async fn open(shared: &Shared, policies: &mut Policies, host: &Host, port: u16) -> Result<Upstream, Failure> {
    let policy = policies.wait_for(Option::is_some).await.ok().and_then(|policy| policy.clone()).unwrap_or_default();
    if let Some(connecting) = shared.neighbours.get().and_then(|neighbours| neighbours.connect(host, port)) {
        let stream = connecting.await.and_then(crate::neighbours::as_server).ok_or(Failure::Unreachable)?;
        return Ok(Upstream { stream, route: None, proxied: None });
    }
    shared.dialler.dial(host, port, policy.decide(host, port)?).await
}

/// The far end.
struct Server {
    stream: TcpStream,
    /// From the guest, and inspected.
    unsent: BytesMut,
    told_end: bool,
    ended: Option<Ending>,
}

#[derive(PartialEq)]
enum Ending {
    Clean,
    Broken,
}

impl Server {
    /// Whether nothing is left to send.
    fn flush(&mut self) -> bool {
        while !self.unsent.is_empty() {
            match self.stream.try_write(&self.unsent) {
                Ok(written) => self.unsent.advance(written),
                Err(error) if error.kind() == WouldBlock => return false,
                // What the server said before it went must still reach the guest.
                Err(_) => {
                    self.unsent.clear();
                    self.ended = self.ended.take().map(|_| Ending::Broken);
                }
            }
        }
        true
    }

    async fn pass_on_end(&mut self, guest: &mut Socket<'_>) {
        let guest_is_done = guest.state() != State::SynReceived && !guest.may_recv();
        if guest_is_done && self.unsent.is_empty() && !std::mem::replace(&mut self.told_end, true) {
            // A guest forgets a half-closed connection without a word, and a server may never close its half.
            guest.set_keep_alive(Some(PATIENCE.into()));
            let _ = self.stream.shutdown().await;
        }
    }

    /// Reads straight into the guest's window. `None` once a broken connection has delivered all that it had.
    fn fill(&mut self, guest: &mut Socket) -> Option<()> {
        while self.ended.is_none() && guest.can_send() {
            let read = |room: &mut [u8]| match self.stream.try_read(room) {
                Ok(length) => (length, Ok(length)),
                Err(error) => (0, Err(error.kind())),
            };
            match guest.send(read).ok()? {
                Ok(0) => {
                    guest.close();
                    self.ended = Some(Ending::Clean);
                }
                Ok(_) => {}
                Err(WouldBlock) => break,
                Err(_) => self.ended = Some(Ending::Broken),
            }
        }
        (self.ended != Some(Ending::Broken) || guest.send_queue() > 0).then_some(())
    }
}
