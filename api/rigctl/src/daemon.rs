//! The commands about the daemon itself.

use std::{net::SocketAddr, num::NonZeroU32, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Subcommand, ValueEnum};
use http::Request;
use http_body_util::BodyExt;
use rigs_client::{Client, DETACHED_FLAG, DaemonInfo, Home, KUBECONFIG_PATH, STOP_PATH};
use rigs_crds::{Kind, RigHost, Span};
use rigs_daemon::{DEFAULT_REQUEST_RATE, Membership, Options};
use serde_json::json;

use crate::{
    session::{Global, block_on},
    terminal::{self, Table},
};

#[derive(Subcommand)]
pub enum Command {
    /// Run the daemon in the foreground; any other command starts it in the background
    Serve {
        /// Where to listen with TLS [default: 127.0.0.1, on the last port if it is free]
        #[arg(long, value_name = "ADDR")]
        listen: Option<SocketAddr>,
        /// The most record requests to admit each second, for each token
        #[arg(long, value_name = "N", default_value_t = DEFAULT_REQUEST_RATE)]
        request_rate: NonZeroU32,
        /// Be a host of the fleet on this Kubernetes cluster, from now on; RIG_HOME remembers it, and the next three
        #[arg(long, value_name = "FILE")]
        kubeconfig: Option<PathBuf>,
        /// The name of this host's RigHost in the fleet [default: this computer's]
        #[arg(long, value_name = "NAME")]
        host_name: Option<String>,
        /// Where to listen for the other hosts [default: the address that reaches the cluster, on any port]
        #[arg(long, value_name = "ADDR")]
        peer_listen: Option<SocketAddr>,
        /// How long this host may be silent before it counts as lost [default: 15s]
        #[arg(long, value_name = "DURATION")]
        lease_duration: Option<Span>,
        #[arg(long = DETACHED_FLAG, hide = true)]
        detached: bool,
    },
    /// Show the daemon, and what it runs machines with
    Status {
        /// The form of the output
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<StatusFormat>,
    },
    /// Close every rig and stop the daemon
    Stop {
        /// Leave the rigs running for the next daemon, as for an upgrade
        #[arg(long)]
        keep: bool,
    },
    /// Print a kubeconfig with which kubectl reaches the daemon
    Kubeconfig,
    /// Open the web UI in a browser, logged in
    Ui(crate::ui::Ui),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum StatusFormat {
    Json,
}

impl Command {
    pub fn run(self, global: &Global) -> Result<ExitCode> {
        match self {
            Self::Serve { listen, request_rate, kubeconfig, host_name, peer_listen, lease_duration, detached } => {
                let (home, allow_emulation) = (Home::from_env()?, global.allow_emulation);
                let membership = Membership { kubeconfig, host_name, peer_listen, lease_duration };
                match rigs_daemon::serve(Options { home, listen, request_rate, allow_emulation, membership, detached })? {}
            }
            Self::Status { output } => block_on(status(global, output))?,
            Self::Stop { keep } => block_on(stop(keep))?,
            Self::Kubeconfig => block_on(kubeconfig(global))?,
            Self::Ui(command) => block_on(command.run(global))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn status(global: &Global, format: Option<StatusFormat>) -> Result<()> {
    let session = global.connect().await?;
    let DaemonInfo { pid, url, version, host, .. } = session.client.info().await?;
    // A host that has lost its cluster still has a daemon to tell of.
    let record = session.records(Kind::of::<RigHost>()).get::<RigHost>(&host).await;
    let status = record.inspect_err(|error| terminal::note(error)).ok().and_then(|it| it.status).unwrap_or_default();
    let Home { data, cache } = session.client.home();
    let (data, cache) = (data.display().to_string(), cache.display().to_string());

    if let Some(StatusFormat::Json) = format {
        let (backend, emulated) = (status.backend, status.emulated);
        let report = json!({"pid": pid, "url": url, "version": version, "host": host, "backend": backend, "emulated": emulated, "confinement": status.confinement, "home": data, "cache": cache});
        return terminal::print(format_args!("{report:#}\n"));
    }
    let backend = match status.backend {
        Some(backend) if status.emulated => format!("{backend} (emulated: slower, and not a security boundary)"),
        Some(backend) => backend.to_string(),
        None => "none yet; `rigctl doctor` says what this host can run".into(),
    };
    let daemon = format!("running, version {version}, pid {pid}");
    let confinement = status.confinement.unwrap_or("unknown".into());
    let rows = [
        ("Daemon:", daemon),
        ("URL:", url),
        ("Host:", host),
        ("Backend:", backend),
        ("Confinement:", confinement),
        ("Data:", data),
        ("Cache:", cache),
    ];
    terminal::print(Table::of_fields(rows).render())
}

async fn stop(keep: bool) -> Result<()> {
    let Some(client) = Client::connect_if_running(&Home::from_env()?).await? else {
        terminal::note("No daemon is running.");
        return Ok(());
    };
    // The connection breaks when the process ends, which can be before its answer has left.
    match client.stream(Request::post(format!("{STOP_PATH}?keep={keep}")).body(rigs_client::empty())?).await {
        Ok(answer) => drop(answer.collect().await),
        Err(rigs_client::Error::Connection(_)) => {}
        Err(refusal) => return Err(refusal.into()),
    }
    Ok(())
}

async fn kubeconfig(global: &Global) -> Result<()> {
    let session = global.connect().await?;
    let kubeconfig = session.client.get(KUBECONFIG_PATH).await?;
    terminal::print(str::from_utf8(&kubeconfig)?)
}
