//! The daemon's own routes and signals: what it is, how to reach it, and when to stop.

use std::{
    convert::Infallible,
    fs::File,
    io::Write,
    net::{Ipv4Addr, SocketAddr},
};

use anyhow::Result;
use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::Query,
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderMap;
use rigs_client::{DaemonInfo, INFO_PATH, KUBECONFIG_PATH, READY_LINE, STOP_PATH};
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
    info: DaemonInfo,
    certificate_pem: String,
    stop: mpsc::Sender<Stop>,
    stops: mpsc::Receiver<Stop>,
    terminate: Signal,
    interrupt: Signal,
}

impl Control {
    pub fn new(listeners: &Listeners) -> Result<Self> {
        let mut address = listeners.address;
        if address.ip().is_unspecified() {
            address = SocketAddr::from((Ipv4Addr::LOCALHOST, address.port()));
        }
        let version = env!("CARGO_PKG_VERSION").into();
        let (stop, stops) = mpsc::channel(1);
        Ok(Self {
            info: DaemonInfo { pid: std::process::id(), url: format!("https://{address}"), version },
            certificate_pem: listeners.identity.certificate_pem.clone(),
            stop,
            stops,
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub fn routes(&self) -> Router {
        let (info, url, certificate) = (self.info.clone(), self.info.url.clone(), self.certificate_pem.clone());
        let stop = self.stop.clone();
        let show_kubeconfig = async move |headers: HeaderMap| {
            kubeconfig(&url, &certificate, rigs_access::Tokens::bearer(&headers).unwrap_or_default())
        };
        let request_stop = async move |Query(request): Query<Stop>| {
            // If a stop is already under way, this caller waits for that one.
            let _ = stop.try_send(request);
            Body::from_stream(futures::stream::pending::<Result<Bytes, Infallible>>())
        };
        Router::new()
            .route(INFO_PATH, get(async move || Json(info)))
            .route(KUBECONFIG_PATH, get(show_kubeconfig))
            .route(STOP_PATH, post(request_stop))
    }

    pub fn announce(&self, detached: bool) -> Result<()> {
        tracing::info!(pid = self.info.pid, url = self.info.url, version = self.info.version, "listening");
        if detached {
            // The command that started us may have been killed meanwhile; that is no reason to stop.
            drop(writeln!(std::io::stdout(), "{READY_LINE}"));
            rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
        }
        Ok(())
    }

    pub async fn stop_requested(&mut self) -> Stop {
        tokio::select! {
            Some(stop) = self.stops.recv() => stop,
            _ = self.terminate.recv() => Stop::default(),
            _ = self.interrupt.recv() => Stop::default(),
        }
    }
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
