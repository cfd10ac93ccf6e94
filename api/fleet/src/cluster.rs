//! The connection to Kubernetes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::client::ClientBuilder;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use tokio::net::{UdpSocket, lookup_host};
use tower::timeout::TimeoutLayer;

/// Until an answer begins. A watch then goes on for as long as it likes.
const PATIENCE: Duration = Duration::from_secs(15);

pub async fn config(kubeconfig: &Path) -> Result<Config> {
    let read = async {
        anyhow::Ok(Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &Default::default()).await?)
    };
    read.await.with_context(|| format!("cannot use the kubeconfig {}", kubeconfig.display()))
}

pub fn client(mut config: Config) -> Result<Client> {
    // kube takes the process's default. This fails only if there is one already.
    let _ = rigs_platform::crypto::provider().install_default();
    // The loops decide for themselves what to try again, and a request that is passed on must be made only once.
    config.default_retry = false;
    Ok(ClientBuilder::try_from(config)?.with_layer(&TimeoutLayer::new(PATIENCE)).build())
}

/// The address from which this host reaches the cluster. The other hosts can most likely reach that.
pub async fn own_address(config: &Config) -> Result<IpAddr> {
    let server = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let found = async {
        let all: Vec<_> = lookup_host((server, 443)).await?.collect();
        let server = all.into_iter().min_by_key(SocketAddr::is_ipv6).context("it has no address")?;
        let any: IpAddr = if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        // Connecting a datagram socket picks a route, and sends nothing.
        let socket = UdpSocket::bind((any, 0)).await?;
        socket.connect(server).await?;
        anyhow::Ok(socket.local_addr()?.ip())
    };
    found.await.with_context(|| format!("cannot find a route to the cluster at {server}"))
}
