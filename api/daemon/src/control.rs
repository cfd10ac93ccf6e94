//! The daemon's own routes and signals: what it is, how to reach it, and when to stop.

use std::{
    fs::File,
    io::Write,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use anyhow::Result;
use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::Query,
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::FutureExt;
use http::HeaderMap;
use rigs_client::{DaemonInfo, INFO_PATH, KUBECONFIG_PATH, READY_LINE, STOP_PATH};
use rigs_controllers::Controllers;
use serde::Deserialize;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::mpsc,
};

use crate::{listeners::Listeners, tls::SERVER_NAME};

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Stop {
    /// Whether the rigs are left running for the next daemon.
    pub keep: bool,
}

pub(crate) struct Control {
    url: String,
    controllers: Arc<Controllers>,
    certificate_pem: String,
    stop: mpsc::Sender<Stop>,
    stops: mpsc::Receiver<Stop>,
    terminate: Signal,
    interrupt: Signal,
}

impl Control {
    pub fn new(listeners: &Listeners, controllers: Arc<Controllers>) -> Result<Self> {
        let mut address = listeners.address;
        if address.ip().is_unspecified() {
            address = SocketAddr::from((Ipv4Addr::LOCALHOST, address.port()));
        }
        let (stop, stops) = mpsc::channel(1);
        Ok(Self {
            url: format!("https://{address}"),
            controllers,
            certificate_pem: listeners.identity.certificate_pem.clone(),
            stop,
            stops,
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub fn routes(&self) -> Router {
        let (url, certificate) = (self.url.clone(), self.certificate_pem.clone());
        let (own_url, controllers) = (url.clone(), self.controllers.clone());
        let stop = self.stop.clone();
        let show_kubeconfig = async move |headers: HeaderMap| {
            kubeconfig(&url, &certificate, rigs_access::Tokens::bearer(&headers).unwrap_or_default())
        };
        let request_stop = async move |Query(request): Query<Stop>| {
            // If a stop is already under way, this caller waits for that one.
            let _ = stop.try_send(request);
            Body::from_stream(futures::stream::pending::<Result<Bytes, !>>())
        };
        Router::new()
            .route(INFO_PATH, get(async move || Json(info(own_url, &controllers))))
            .route(KUBECONFIG_PATH, get(show_kubeconfig))
            .route(STOP_PATH, post(request_stop))
    }

    pub fn announce(&self, detached: bool) -> Result<()> {
        let DaemonInfo { pid, url, version, .. } = info(self.url.clone(), &self.controllers);
        tracing::info!(pid, url, version, "listening");
        if detached {
            // The command that started us may have been killed meanwhile; that is no reason to stop.
            drop(writeln!(std::io::stdout(), "{READY_LINE}"));
            rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
        }
        Ok(())
    }

    pub async fn stop_requested(&mut self) -> Stop {
        let ousted = async { self.controllers.fleet()?.ousted().map(Some).await };
        tokio::select! {
            Some(()) = ousted => Stop::default(),
            Some(stop) = self.stops.recv() => stop,
            _ = self.terminate.recv() => Stop::default(),
            _ = self.interrupt.recv() => Stop::default(),
        }
    }
}

fn info(url: String, controllers: &Controllers) -> DaemonInfo {
    let (version, host) = (env!("CARGO_PKG_VERSION").into(), controllers.host_name().into());
    DaemonInfo { pid: std::process::id(), url, version, host, allow_emulation: controllers.allows_emulation() }
}

fn kubeconfig(url: &str, certificate_pem: &str, token: &str) -> String {
    let certificate = BASE64_STANDARD.encode(certificate_pem);
    format!(
        "\
apiVersion: v1
kind: Config
current-context: rigs
contexts:
- name: rigs
  context: {{cluster: rigs, user: rigs}}
clusters:
- name: rigs
  cluster:
    server: {url}
    tls-server-name: {SERVER_NAME}
    certificate-authority-data: {certificate}
users:
- name: rigs
  user:
    token: {token}
"
    )
}
