//! Rigs that are phones: [`android`] devices and [`ios`] simulators. Neither is isolated from the host.
//!
//! Each is a [`device::Device`]. Over that trait, their life ([`machine`]), their [`verbs`], the UI [`tree`] and the
//! [`pictures`] are written once. [`WithPhones`] puts them beside another driver's machines, under the same controllers.

mod android;
mod beside;
mod confine;
mod device;
mod ios;
mod machine;
mod phones;
mod pictures;
mod program;
mod tree;
mod verbs;

pub use beside::WithPhones;
pub use ios::build::{agent as web_driver_agent, agent_cache_name as web_driver_agent_cache_name};
pub use machine::Lease;
pub use phones::{Phones, is_open_to_agents, readiness};
pub use verbs::Deed;

/// What status says of their confinement.
const NOT_ISOLATED: &str = "none: it is not isolated from the host, and reaches all that the host does";
