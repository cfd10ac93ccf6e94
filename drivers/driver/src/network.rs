//! A machine's network, as controllers and actions see it.

use std::sync::Arc;

use rigs_gate::Gate;
use rigs_packages::Registry;
use rigs_ports::Door;

/// As it was when it was asked for. [`crate::Driver::changes`] says when to ask again.
#[derive(Clone)]
pub struct Network {
    pub gate: Gate,
    /// Those of the image and of the host, once both are known.
    pub registries: Option<Arc<[Registry]>>,
    /// The guest's listening TCP ports, in order, once it has told this daemon. A sleeping guest keeps its last.
    pub listening: Option<Vec<u16>>,
    pub door: Arc<dyn Door>,
    pub forges: Vec<Forge>,
}

/// Where a remote of the worktree is.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Forge {
    pub host: String,
    pub port: u16,
}
