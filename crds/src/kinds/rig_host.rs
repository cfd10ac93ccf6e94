//! The RigHost: a computer that runs rigs.

use std::time::Duration;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{RigHostStatus, Size, Span};

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "rigs.dev", version = "v1alpha1", kind = "RigHost", status = "RigHostStatus", derive = "PartialEq")]
#[kube(doc = "A computer that runs rigs. With the embedded store there is one, named `local`.")]
#[serde(rename_all = "camelCase")]
pub struct RigHostSpec {
    /// The resident memory that rigs may use together. Default: 12Gi, or three quarters of a smaller host's memory.
    pub memory_budget: Option<Size>,
    /// Warm machines kept for each template in use. Default: 1.
    #[schemars(range(max = 64))]
    pub spares: Option<u32>,
    /// Consent to software emulation where no accelerator works. It is not a security boundary. Default: false.
    pub allow_emulation: Option<bool>,
    /// Whether new rigs are kept off this host. Default: false.
    pub unschedulable: Option<bool>,
    /// The disk space for cached images and templates. Those in use are kept even beyond it. Default: 20Gi.
    pub cache_budget: Option<Size>,
    /// How long the record of a closed or failed rig stays. Default: 168h, which is 7 days.
    pub closed_retention: Option<Span>,
    /// How long a rig's logs stay after it has closed. Default: 2160h, which is 90 days.
    pub log_retention: Option<Span>,
}

impl RigHostSpec {
    pub fn memory_budget(&self, host_memory: Size) -> Size {
        self.memory_budget.unwrap_or(Size::from_gib(12).min(Size::from_bytes(host_memory.bytes() / 4 * 3)))
    }

    pub fn spares(&self) -> u32 {
        self.spares.unwrap_or(1)
    }

    pub fn allow_emulation(&self) -> bool {
        self.allow_emulation.unwrap_or(false)
    }

    pub fn unschedulable(&self) -> bool {
        self.unschedulable.unwrap_or(false)
    }

    pub fn cache_budget(&self) -> Size {
        self.cache_budget.unwrap_or(Size::from_gib(20))
    }

    pub fn closed_retention(&self) -> Duration {
        self.closed_retention.map_or(Duration::from_hours(7 * 24), Duration::from)
    }

    pub fn log_retention(&self) -> Duration {
        self.log_retention.map_or(Duration::from_hours(90 * 24), Duration::from)
    }
}
