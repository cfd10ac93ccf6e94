//! What is observed of a Rig's machine. `None` is written as null, so a merge patch of a whole status clears it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Condition;

/// What is observed of the machine.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RigStatus {
    /// Where the rig is in its life.
    pub phase: Phase,
    /// The current step while provisioning, or the cause of a failure.
    pub message: String,
    /// How far the current step is, in percent, where that is known.
    #[schemars(range(max = 100))]
    pub progress: Option<u8>,
    /// Why the rig closed or failed.
    pub close_reason: Option<CloseReason>,
    /// Unique to this machine. Logs, audit rows and `refs/rigs/<id>/*` are kept under it.
    pub id: Option<String>,
    /// The RigHost that runs the machine.
    pub host: Option<String>,
    /// In a fleet, the uid of that RigHost. Another of the same name is another host.
    pub host_uid: Option<String>,
    /// The uid of the Conversation that the rig ends with. Another of the same name is another conversation.
    pub conversation_uid: Option<String>,
    /// The RigImage that it boots. The built-in image has none.
    pub image: Option<String>,
    /// What runs the machine.
    pub backend: Option<Backend>,
    /// Whether the CPU is emulated in software, which is slower and is not a security boundary.
    pub emulated: bool,
    /// How the hypervisor is confined on the host. For Android and iOS it says that they are not isolated.
    pub confinement: Option<String>,
    /// The hypervisor's process, while it runs.
    pub pid: Option<u32>,
    /// How often the machine was restarted after a crash.
    pub restarts: u32,
    /// When the TTL ends.
    pub expires_at: Option<Time>,
    /// When the rig closed or failed.
    pub closed_at: Option<Time>,
    /// The person who holds control.
    pub controlled_by: Option<String>,
    /// The host memory that is this rig's own.
    pub resident_bytes: Option<u64>,
    /// What has become of `spec.worktree`.
    pub worktree: Option<WorktreeStatus>,
    /// The state of the rig's way out.
    pub egress: Option<EgressStatus>,
    /// In a fleet, the ports on which the guest listens, for the dev domains of other hosts.
    pub listening_ports: Option<Vec<u16>>,
    /// Ports on which the guest listens, and that are beyond the 16 that are forwarded automatically.
    pub unforwarded_ports: Option<Vec<u16>>,
    /// `Ready` says whether the machine is in the state that the spec asks for, and if not, why.
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` that this status describes.
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    #[default]
    Provisioning,
    Ready,
    Parked,
    Hibernated,
    Closing,
    Closed,
    Failed,
}

impl Phase {
    /// Whether the machine is gone for good.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Closed | Self::Failed)
    }

    /// Whether the machine is gone or going, with no way back.
    pub fn is_over(self) -> bool {
        self == Self::Closing || self.is_final()
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum CloseReason {
    Requested,
    IdleTimeout,
    TtlExpired,
    ConversationEnded,
    WorkspaceGone,
    ServerShutdown,
    BackendFailure,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    QemuKvm,
    QemuHvf,
    QemuTcg,
    AndroidEmulator,
    IosSimulator,
}

super::spelled_as_in_records!(Phase, CloseReason, Backend);

/// The type of a closed rig's condition that is there, and false, if its disk was kept in place of its work.
pub const RESCUED_CONDITION: &str = "WorkRescued";

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct WorktreeStatus {
    /// Where it is in the guest.
    pub folder: String,
    /// What the first copy brought, and what it left out.
    pub summary: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct EgressStatus {
    /// Whether the gate is the machine's only way out.
    pub enforced: bool,
    /// The rules in force, the baseline included.
    pub rules: Vec<RuleInForce>,
    /// The last 32 hosts and ports that were refused, the latest last.
    pub refused: Vec<Refusal>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct RuleInForce {
    /// What is allowed: hosts, their ports, and any pinned address.
    pub allow: String,
    /// The EgressAllowlist, or the part of the baseline, that it comes from.
    pub source: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Refusal {
    /// The name or address that the guest asked for.
    pub host: String,
    /// The port that it asked for.
    pub port: u16,
    /// How often it asked.
    pub count: u64,
    /// `noRule`, `privateAddress`, `forbiddenAddress`, `notTcp`, `unreadable`, `tooManyConnections` or `proxy`.
    pub reason: Option<String>,
    /// When it last asked.
    pub time: Option<Time>,
}
