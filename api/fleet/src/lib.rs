//! A daemon as one host of a fleet: its way to the [`cluster`], and its ways to the other hosts.
//!
//! A request is authenticated by the host that it arrives at. If its rig is elsewhere, [`routing`] passes it on with
//! its principal, over mutual [`tls`], and there it meets the same guard and chokepoint as any other.

pub mod cluster;
mod doors;
mod inbound;
mod peers;
mod routing;
mod tls;

pub use inbound::serve;
pub use peers::Peers;
pub use routing::routed;
pub use tls::Identity;

/// Between hosts: the [`rigs_access::Principal`], as JSON in base64.
const PRINCIPAL_HEADER: &str = "rigs-principal";
