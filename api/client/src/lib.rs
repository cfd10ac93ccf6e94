//! Finds the daemon of a data directory, starts it on first use, and talks to it over its Unix socket.

mod connection;
mod error;
mod home;
mod identity;
mod launch;
mod records;
mod watch;

pub use connection::{Body, Client, empty, full};
pub use error::{Error, Refusal};
pub use home::Home;
pub use identity::*;
pub use launch::{DETACHED_FLAG, READY_LINE};
pub use records::{Collection, Query, conversation_path, rig_path};
use serde::{Deserialize, Serialize};
pub use watch::{Event, Watch};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// `GET` answers with a [`DaemonInfo`].
pub const INFO_PATH: &str = "/daemon/info";
/// `GET` answers with a kubeconfig that holds the caller's own token.
pub const KUBECONFIG_PATH: &str = "/daemon/kubeconfig";
/// `POST`, with `?keep=true` to leave the rigs running. The answer's body ends when the daemon is gone.
pub const STOP_PATH: &str = "/daemon/stop";
/// `POST` to this and a token. The answer never ends; once its caller goes, the rigs that carry the token close.
pub const TETHER_PATH: &str = "/daemon/tethers";
/// What an exec's connection is upgraded to.
pub const EXEC_PROTOCOL: &str = "rigs-exec/1";
/// The reasons for refusing an action that asking again can overcome.
pub const STILL_PROVISIONING: &str = "provisioning";
pub const NOT_READY: &str = "notReady";

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DaemonInfo {
    pub pid: u32,
    /// Where it listens with TLS.
    pub url: String,
    pub version: String,
    /// The name of its RigHost.
    pub host: String,
    /// Whether that has consented to emulation.
    pub allow_emulation: bool,
}

impl Client {
    pub async fn info(&self) -> Result<DaemonInfo> {
        serde_json::from_slice(&self.get(INFO_PATH).await?)
            .map_err(|_| Error::Answer("it is another version of rigctl; run `rigctl stop --keep`".into()))
    }

    pub async fn whoami(&self) -> Result<WhoAmI> {
        Ok(serde_json::from_slice(&self.get(WHOAMI_PATH).await?)?)
    }
}
