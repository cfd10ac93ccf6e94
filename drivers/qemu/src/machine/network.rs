//! A machine's network: its gate, and the ports that its guest listens on.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rigs_crds::Surface;
use rigs_driver::{Forge, Network};
use rigs_gate::{Gate, Mark};
use rigs_packages::Registry;
use rigs_protocol::{MAX_PORTS, Request};
use rigs_worktree::broker;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Machine;
use super::door::Entrance;
use crate::folder::{Build, Folder};
use crate::guest::{self, Guest};
use crate::vm::NETWORK_SOCKET;

/// The names that the guest has looked up. A fork's programs remember their addresses, so the file goes with it.
pub const NAMES: &str = "names";

/// Controllers hear of refusals and ports no more often than this, whatever a guest does.
const PAUSE: Duration = Duration::from_millis(250);

pub struct Wiring {
    pub gate: Gate,
    /// The hypervisor that the gate serves.
    plugged: Mutex<Option<(u32, DropGuard)>>,
    of_image: watch::Sender<Option<Arc<[Registry]>>>,
    registries: Mutex<Option<Arc<[Registry]>>>,
    listening: Mutex<Option<Vec<u16>>>,
    pub forges: Mutex<Vec<Forge>>,
    pub surface: OnceLock<Surface>,
}

impl Wiring {
    pub fn new(folder: &Folder) -> Self {
        let gate = Gate::new(folder.file(NAMES));
        let (plugged, of_image, registries, listening, forges, surface) = Default::default();
        Self { gate, plugged, of_image, registries, listening, forges, surface }
    }
}

impl Machine {
    pub fn network(self: Arc<Self>) -> Network {
        let Wiring { gate, registries, listening, .. } = &self.wiring;
        let (registries, listening) = (registries.lock().unwrap().clone(), listening.lock().unwrap().clone());
        let forges = self.wiring.forges.lock().unwrap().clone();
        Network { gate: gate.clone(), registries, listening, forges, door: Arc::new(Entrance(self.clone())) }
    }

    /// Connects the gate to this hypervisor, unless it is connected to it already.
    pub(super) fn plug_in(&self, build: &Build, pid: Option<u32>) {
        self.wiring.surface.get_or_init(|| build.surface);
        let mut plugged = self.wiring.plugged.lock().unwrap();
        if plugged.as_ref().map(|(pid, _)| *pid) != pid {
            *plugged = pid.map(|pid| {
                let (socket, unplugged) = (self.folder.file(NETWORK_SOCKET), self.doomed.child_token());
                let serve = self.wiring.gate.serve(move || guest::connect(&socket));
                tokio::spawn(CancellationToken::run_until_cancelled_owned(unplugged.clone(), serve));
                (pid, unplugged.drop_guard())
            });
        }
        if self.wiring.of_image.borrow().is_none() {
            self.wiring.of_image.send_replace(Some(build.survey.registries.as_slice().into()));
        }
    }

    /// Keeps what controllers see of the network up to date. Never returns.
    pub(super) async fn watch_network(&self) {
        tokio::join!(self.learn_registries(), self.watch_refusals(), self.watch_ports(), self.serve_broker());
    }

    async fn serve_broker(&self) {
        let calls = self.wiring.gate.answer_as(broker::HOST, broker::ADDRESS, &[broker::HTTP_PORT, broker::SSH_PORT]);
        let mut brokers = self.host.broker.subscribe();
        let broker = brokers.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        let owner = self.status.borrow().seen.owner.clone();
        if let Some(serve) = broker {
            serve(self.id.clone(), owner, calls).await;
        }
    }

    async fn learn_registries(&self) {
        let (of_host, mut of_image) = (rigs_packages::host_setup().await, self.wiring.of_image.subscribe());
        let of_image = of_image.wait_for(Option::is_some).await.ok().and_then(|it| it.clone()).unwrap_or_default();
        *self.wiring.registries.lock().unwrap() = Some(of_image.iter().chain(&of_host.registries).cloned().collect());
        self.update(|_| {});
    }

    async fn watch_refusals(&self) {
        let mut mark = Mark::default();
        loop {
            mark = self.wiring.gate.refusals().after(mark).await;
            self.update(|_| {});
            sleep(4 * PAUSE).await;
        }
    }

    async fn watch_ports(&self) {
        let mut status = self.status.subscribe();
        loop {
            let live = status.wait_for(|status| status.guest.as_ref().is_some_and(Guest::is_live)).await;
            let Some(guest) = live.ok().and_then(|status| status.guest.clone()) else { return };
            // It also leaves a new guest to its first command.
            sleep(PAUSE).await;
            let _ = guest.ask_patiently::<()>(&Request::EndStaleConnections).await;
            if self.wiring.surface.get() == Some(&Surface::Computer) {
                self.attend_to_desktop(&guest).await;
            }
            if self.wiring.surface.get() != Some(&Surface::Terminal) {
                guest.ended().await;
            }
            let known = || Request::Ports(self.wiring.listening.lock().unwrap().clone());
            while let Ok(Ok(ports)) = guest.ask_patiently::<BTreeSet<u16>>(&known()).await {
                let ports = ports.into_iter().filter(|port| *port != 0).take(MAX_PORTS).collect();
                *self.wiring.listening.lock().unwrap() = Some(ports);
                self.update(|_| {});
                sleep(PAUSE).await;
            }
        }
    }

    /// Once in each session, which may be the first since a clone, a restart or the death of a daemon.
    async fn attend_to_desktop(&self, guest: &Guest) {
        let _ = self.desktop.release_keys(&crate::desktop::helper(guest, &self.folder)).await;
        if let Some(authority) = self.host.authority()
            && guest.run(rigs_browser::trust(&authority)).await.is_ok_and(|ending| ending.exit_code() != 0)
        {
            tracing::warn!("a desktop did not take the certificate authorities");
        }
    }
}
