//! Joining a fleet, and remembering it: a command that starts the daemon of a fleet's host must not get one with an
//! embedded store, whose sweep would find no record for any machine.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use kube::Client;
use rigs_client::Home;
use rigs_controllers::{Enrolment, Fleet};
use rigs_crds::{LOCAL_HOST, Peer, Span, is_name};
use rigs_driver::stored;
use rigs_fleet::{Identity, Peers, cluster};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

use crate::tls;

const FILE: &str = "fleet.json";
const FORMAT: u32 = 1;
const LEASES: std::ops::RangeInclusive<Duration> = Duration::from_secs(2)..=Duration::from_hours(1);

/// What is not given stays as it was the last time.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Membership {
    pub kubeconfig: Option<PathBuf>,
    pub host_name: Option<String>,
    pub peer_listen: Option<SocketAddr>,
    pub lease_duration: Option<Span>,
}

pub(crate) struct Joined {
    pub client: Client,
    pub fleet: Arc<Fleet>,
    pub peers: Arc<Peers>,
    pub listener: TcpListener,
}

impl Membership {
    fn or(self, last: Self) -> Self {
        Self {
            kubeconfig: self.kubeconfig.or(last.kubeconfig),
            host_name: self.host_name.or(last.host_name),
            peer_listen: self.peer_listen.or(last.peer_listen),
            lease_duration: self.lease_duration.or(last.lease_duration),
        }
    }
}

/// `None` for a daemon with an embedded store.
pub(crate) async fn join(
    home: &Home,
    given: Membership,
    has_machines: bool,
    allow_emulation: bool,
) -> Result<Option<Joined>> {
    let file = home.data.join(FILE);
    let last: Membership = if file.exists() { stored::read(&file, FORMAT)? } else { Membership::default() };
    let mut now = given.or(last.clone());
    let Some(kubeconfig) = now.kubeconfig.as_deref().map(std::path::absolute).transpose()? else {
        ensure!(now == last, "--host-name, --peer-listen and --lease-duration are for a fleet; pass --kubeconfig too");
        return Ok(None);
    };
    let own_name = || rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let (name, lease) = (
        now.host_name.get_or_insert_with(own_name).clone(),
        now.lease_duration.map_or(Enrolment::USUAL_LEASE, Into::into),
    );
    ensure!(
        is_name(&name) && name.len() <= 63,
        "{name:?} cannot name a host; pass a --host-name of at most 63 lower-case letters, digits, `-` and `.`"
    );
    ensure!(LEASES.contains(&lease), "--lease-duration must be from 2s to 1h");
    if has_machines && last.host_name != now.host_name {
        let (folder, was) = (home.data.display(), last.host_name.as_deref().unwrap_or(LOCAL_HOST));
        bail!("{folder} still has the rigs of the host {was}; close them first, or use another RIG_HOME");
    }

    let config = cluster::config(&kubeconfig).await?;
    let (listener, address) = listen(now.peer_listen, &config).await?;
    let (certificate, key) = tls::self_signed(home, "peer")?;
    let identity = Identity::new(&certificate, &key).context("cannot use peer.crt and peer.key")?;
    let peer = Peer { address: address.to_string(), fingerprint: identity.fingerprint.clone() };
    let (server, client) = (config.cluster_url.clone(), cluster::client(config)?);
    let fleet = Fleet::join(client.clone(), Enrolment { name, peer, allow_emulation, lease }).await;
    let fleet = fleet.with_context(|| format!("cannot join the cluster at {server}"))?;
    stored::write(&file, FORMAT, &Membership { kubeconfig: Some(kubeconfig), ..now })?;
    tracing::info!(host = fleet.host_name(), %server, %address, "joined the fleet");
    Ok(Some(Joined { client, peers: Peers::new(fleet.clone(), identity), fleet, listener }))
}

/// With the address that the other hosts are told.
async fn listen(given: Option<SocketAddr>, config: &kube::Config) -> Result<(TcpListener, SocketAddr)> {
    let ip = match given.map(|address| address.ip()).filter(|ip| !ip.is_unspecified()) {
        Some(ip) => ip,
        None => cluster::own_address(config).await?,
    };
    let wanted = given.unwrap_or((ip, 0).into());
    let listener = TcpListener::bind(wanted).await.with_context(|| format!("cannot listen for hosts on {wanted}"))?;
    let port = listener.local_addr()?.port();
    Ok((listener, (ip, port).into()))
}
