//! What a rig offers to drive, and the defaults that follow from that.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Size;

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Surface {
    #[default]
    Terminal,
    Browser,
    Computer,
    Android,
    Ios,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Engine {
    #[default]
    Chromium,
    Firefox,
    Webkit,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
pub struct Display {
    /// In pixels.
    #[schemars(range(min = 320, max = 7680))]
    pub width: u32,
    /// In pixels.
    #[schemars(range(min = 240, max = 7680))]
    pub height: u32,
}

super::spelled_as_in_records!(Surface, Engine);

impl Surface {
    /// Whether the surface runs in a virtual machine, and so is isolated from the host.
    pub fn is_vm(self) -> bool {
        matches!(self, Self::Terminal | Self::Browser | Self::Computer)
    }

    pub(crate) fn default_memory(self, engine: Option<Engine>) -> Size {
        Size::from_mib(match (self, engine) {
            (Self::Terminal, _) => 512,
            (Self::Browser, Some(Engine::Firefox | Engine::Webkit)) => 2560,
            (Self::Browser, _) => 2048,
            _ => 4096,
        })
    }

    pub(crate) fn default_cpus(self) -> u32 {
        if matches!(self, Self::Terminal | Self::Browser) { 2 } else { 4 }
    }

    pub(crate) fn default_ttl(self) -> Duration {
        Duration::from_hours(if self == Self::Terminal { 8 } else { 2 })
    }

    pub(crate) fn default_idle_timeout(self) -> Duration {
        Duration::from_mins(if self == Self::Terminal { 45 } else { 15 })
    }

    pub(crate) fn default_display(self) -> Option<Display> {
        match self {
            Self::Browser | Self::Computer => Some(Display { width: 1280, height: 800 }),
            Self::Android => Some(Display { width: 1080, height: 1920 }),
            Self::Terminal | Self::Ios => None,
        }
    }
}
