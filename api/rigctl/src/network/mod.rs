//! The commands about a rig's network.

pub mod allow;
mod forward;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Subcommand;
use http::StatusCode;
use rigs_client::Home;
use rigs_crds::{Kind, Rig};
use rigs_ports::Authority;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::records::wait::{self, Goal};
use crate::session::{Global, Session, name_of};
use crate::terminal;

#[derive(Subcommand)]
pub enum Command {
    /// Let a rig connect to a host, for as long as the rig lives
    Allow(allow::Allow),
    /// Reach a rig's port from this computer, and print where
    Forward(forward::Forward),
    /// Print the certificate of the authority that signs for dev domains
    Ca,
}

impl Command {
    pub async fn run(self, global: &Global) -> Result<ExitCode> {
        match self {
            Self::Allow(command) => command.run(&global.connect().await?).await?,
            Self::Forward(command) => command.run(&global.connect().await?).await?,
            Self::Ca => {
                let home = Home::from_env()?;
                home.make_private()?;
                terminal::print(Authority::of(&home.data)?.certificate_pem)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn open_rig(session: &Session, name: &str) -> Result<Rig> {
    let rig: Rig = session.get(Kind::of::<Rig>(), name).await?;
    match rig.status.as_ref().map(|status| status.phase) {
        Some(phase) if phase.is_over() => bail!("the rig {name} is {phase}"),
        _ if !rig.spec.surface.is_vm() => bail!("the rig {name} is on the host's own network, and has no gate"),
        _ => Ok(rig),
    }
}

/// Creates a record of the rig's own, or changes the spec of the one that it has, and waits until that has been acted on.
/// `change` makes a merge patch of the spec from the record that is there.
async fn put<K: Serialize + DeserializeOwned>(
    session: &Session,
    kind: &Kind,
    record: &K,
    change: impl Fn(K) -> Value,
) -> Result<K> {
    let (records, new) = (session.records(kind), serde_json::to_value(record)?);
    let (name, owner) = (name_of(&new), |record: &Value| record["metadata"]["ownerReferences"][0]["uid"].clone());
    let written = loop {
        let found = match records.find::<Value>(name).await {
            // An agent may not look, and its attempt to create becomes a question to a person.
            Err(error) if error.status() == Some(StatusCode::FORBIDDEN) => None,
            found => found?,
        };
        let written = match found {
            None => records.create(&new).await,
            Some(old) if owner(&old) != owner(&new) => {
                bail!(
                    "{0}/{name} exists and is not this rig's; change it, or run `rigctl delete {0} {name}`",
                    kind.singular
                )
            }
            Some(old) => {
                let version = json!({"resourceVersion": old["metadata"]["resourceVersion"]});
                records.patch(name, &json!({"metadata": version, "spec": change(serde_json::from_value(old)?)})).await
            }
        };
        match written {
            Err(error) if error.status() == Some(StatusCode::CONFLICT) => {}
            written => break written?,
        }
    };
    Ok(serde_json::from_value(wait::until(&session.client, kind, written, Goal::Observed, None).await?)?)
}
