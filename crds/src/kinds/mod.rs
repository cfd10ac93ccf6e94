//! One module for each kind of record: its fields, defaults and cross-field rules.

pub(crate) mod conversation;
pub(crate) mod dev_domain;
pub(crate) mod egress_allowlist;
pub(crate) mod port_forward;
pub(crate) mod rig;
pub(crate) mod rig_approval;
pub(crate) mod rig_host;
mod rig_host_status;
pub(crate) mod rig_image;
pub(crate) mod rig_policy;
pub(crate) mod rig_snapshot;
mod rig_status;
pub(crate) mod rig_token;
mod surface;

pub use conversation::*;
pub use dev_domain::*;
pub use egress_allowlist::*;
pub use port_forward::*;
pub use rig::*;
pub use rig_approval::*;
pub use rig_host::*;
pub use rig_host_status::*;
pub use rig_image::*;
pub use rig_policy::*;
pub use rig_snapshot::*;
pub use rig_status::*;
pub use rig_token::*;
pub use surface::*;

/// Gives enums `Display` and `FromStr` in the spelling that records use, so that it is written only once.
macro_rules! spelled_as_in_records {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }

        impl std::str::FromStr for $name {
            type Err = serde::de::value::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                serde::Deserialize::deserialize(serde::de::value::StrDeserializer::new(text))
            }
        }
    )+};
}
use spelled_as_in_records;
