//! What every command starts from: the global flags, and a connection to the daemon.

use anyhow::{Result, anyhow};
use clap::{ArgAction, Args};
use rigs_client::{Client, Collection, DaemonInfo, Home, Query};
use rigs_crds::{DEFAULT_WORKSPACE, Kind, RigHost, closest};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The workspace to act in [default: that of RIG_TOKEN, or else default]
    #[arg(short = 'n', long, visible_alias = "namespace", global = true)]
    pub workspace: Option<String>,
    /// Let this host emulate the CPU where no accelerator works: slower, and not a security boundary
    #[arg(long, global = true, env = "RIG_ALLOW_EMULATION", action = ArgAction::SetTrue, value_parser = consent)]
    pub allow_emulation: bool,
}

/// Only a clear yes is consent.
fn consent(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" => Ok(true),
        "" | "0" | "false" | "no" => Ok(false),
        _ => Err("set RIG_ALLOW_EMULATION to 1 or 0"),
    }
}

/// Runs a command on this thread alone, which starts faster than a pool.
pub fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // A read of standard input that is still blocked must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

#[derive(Clone)]
pub struct Session {
    pub client: Client,
    pub workspace: String,
}

impl Global {
    /// Connects, starting the daemon if need be, and records consent to emulation if it was given.
    pub async fn connect(&self) -> Result<Session> {
        let client = Client::connect(&Home::from_env()?).await?;
        if self.allow_emulation
            && let DaemonInfo { host, allow_emulation: false, .. } = client.info().await?
        {
            let hosts = client.records(Kind::of::<RigHost>(), None);
            // The daemon may not have seen its record yet, and only its owner may write that.
            if hosts.get::<Value>(&host).await?["spec"]["allowEmulation"] != true {
                hosts.patch::<Value>(&host, &json!({"spec": {"allowEmulation": true}})).await?;
            }
        }
        let workspace = self.workspace.as_deref().or(client.token_workspace()).unwrap_or(DEFAULT_WORKSPACE).to_owned();
        Ok(Session { client, workspace })
    }
}

impl Session {
    /// The records of a kind in this workspace: `session.records(Kind::of::<Rig>()).create(&rig)`.
    pub fn records(&self, kind: &Kind) -> Collection {
        self.client.records(kind, Some(&self.workspace))
    }

    /// Gets a record, or says which name was probably meant.
    pub async fn get<T: DeserializeOwned>(&self, kind: &Kind, name: &str) -> Result<T> {
        match self.records(kind).find(name).await? {
            Some(record) => Ok(record),
            None => Err(self.not_found(kind, name).await),
        }
    }

    pub async fn not_found(&self, kind: &Kind, name: &str) -> anyhow::Error {
        let others: Vec<Value> = self.records(kind).items(&Query::default()).await.unwrap_or_default();
        let way_out = match closest(name, others.iter().map(name_of)) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("`rigctl get {}` lists them", kind.nouns().1),
        };
        anyhow!("{} {name:?} not found{}; {way_out}", kind.nouns().0, self.place(kind))
    }

    /// Such as ` in the workspace default`; empty for a kind that is in none.
    pub fn place(&self, kind: &Kind) -> String {
        if kind.namespaced { format!(" in the workspace {}", self.workspace) } else { String::new() }
    }
}

pub fn name_of(record: &Value) -> &str {
    record["metadata"]["name"].as_str().unwrap_or_default()
}
