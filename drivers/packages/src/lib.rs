//! What a terminal needs to install packages: the registries and mirrors that the package managers of the [`host`] and
//! of the [`image`] are set up to use, and the host's certificate authorities.
//!
//! No registry is named here. Each is learned from a package manager, and credentials are dropped as they are read.

mod address;
mod authorities;
mod cargo;
mod host;
mod image;
mod managers;

pub use authorities::missing_authorities;
pub use host::{HostSetup, host_setup, remember_in};
pub use image::{ImageSurvey, SURVEY_SCRIPT};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Registry {
    /// Who named it, such as `pip on the host`.
    pub source: String,
    pub host: String,
    pub port: u16,
    /// Whether the host's owner configured it, so that it may have a private address.
    pub private: bool,
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, bytes).as_ref()[..8])
}
