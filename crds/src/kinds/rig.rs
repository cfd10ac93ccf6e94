//! The Rig: one disposable machine.

use std::{collections::BTreeMap, time::Duration};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Display, Engine, IdleTimeout, RigStatus, Size, Span, Surface,
    validation::{Rule, Rules, formats},
};

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "rigs.dev", version = "v1alpha1", kind = "Rig", namespaced, status = "RigStatus", derive = "PartialEq")]
#[kube(doc = "A disposable machine that an agent drives.")]
#[serde(rename_all = "camelCase")]
pub struct RigSpec {
    /// What the machine offers to drive.
    pub surface: Surface,
    /// The browser of a `browser` rig. Default: `chromium`.
    pub engine: Option<Engine>,
    /// The screen. Default: 1280×800; 1080×1920 on Android; the device's own on iOS.
    pub display: Option<Display>,
    /// On Android a serial or an AVD; on iOS a device type.
    #[schemars(pattern(formats::DEVICE.pattern))]
    pub device: Option<String>,
    /// The RigImage to boot. Default: the workspace's, or else the built-in image.
    #[schemars(pattern(formats::NAME.pattern), length(max = 253))]
    pub image: Option<String>,
    /// The size of the machine.
    pub resources: Option<Resources>,
    /// The machine stops this long after its creation, whatever it is doing. Default: 8h for a terminal, else 2h.
    pub ttl: Option<Span>,
    /// Unused for this long, the rig is parked; for twice as long, closed. Default: 45m for a terminal, else 15m.
    pub idle_timeout: Option<IdleTimeout>,
    /// Whether a crashed machine is restarted on the same disk. Default: `onFailure`.
    pub restart_policy: Option<RestartPolicy>,
    /// The state to keep the machine in. `closed` is final. Default: `running`.
    pub state: Option<DesiredState>,
    /// The Conversation that the rig belongs to, and ends with.
    #[schemars(pattern(formats::NAME.pattern), length(max = 253))]
    pub conversation: Option<String>,
    /// A folder of the host to copy in. It becomes the default directory of commands.
    pub worktree: Option<Worktree>,
    /// Variables for every command. The whole workspace can read them: pass secrets with `rigctl exec --env NAME`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 256))]
    pub env: BTreeMap<String, String>,
    /// Shell commands that run once, in order, before the rig is ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 65536)))]
    pub setup: Vec<String>,
    /// Commands that start after `setup`, and again whenever they exit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub services: Vec<Service>,
    /// Labels that a RigHost must have to run this rig.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32))]
    pub host_selector: BTreeMap<String, String>,
    /// Whether the surface's baseline of allowed hosts, such as package registries, applies. Default: true.
    pub egress_baseline: Option<bool>,
    /// The RigSnapshot to start from.
    #[schemars(pattern(formats::NAME.pattern), length(max = 253))]
    pub from_snapshot: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Resources {
    /// Default: 512Mi for a terminal, 2Gi for Chromium, 2560Mi for Firefox and WebKit, else 4Gi.
    pub memory: Option<Size>,
    /// Default: 2 for a terminal or browser, else 4, and no more than the host has.
    #[schemars(range(min = 1, max = 255))]
    pub cpus: Option<u32>,
    /// The size of the sparse, throwaway disk. Default: 20Gi.
    pub disk: Option<Size>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Worktree {
    /// In a manifest, relative to the file; in a record, absolute.
    #[schemars(pattern(formats::ABSOLUTE_PATH.pattern), length(max = 4096))]
    pub path: String,
}

#[derive(Clone, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub struct Service {
    /// Unique within the rig.
    #[schemars(pattern(formats::LABEL.pattern), length(max = 63))]
    pub name: String,
    /// A shell command.
    #[schemars(length(min = 1, max = 65536))]
    pub command: String,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum RestartPolicy {
    #[default]
    OnFailure,
    Never,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum DesiredState {
    #[default]
    Running,
    Parked,
    Hibernated,
    Closed,
}

super::spelled_as_in_records!(RestartPolicy, DesiredState);

impl RigSpec {
    /// `None` unless this is a browser.
    pub fn engine(&self) -> Option<Engine> {
        (self.surface == Surface::Browser).then(|| self.engine.unwrap_or_default())
    }

    /// `None` for a terminal, and for an iOS device, which has its own.
    pub fn display(&self) -> Option<Display> {
        self.display.or(self.surface.default_display())
    }

    pub fn memory(&self) -> Size {
        self.resources.and_then(|given| given.memory).unwrap_or(self.surface.default_memory(self.engine))
    }

    /// Only the default is lowered to `host_cpus`.
    pub fn cpus(&self, host_cpus: u32) -> u32 {
        self.resources.and_then(|given| given.cpus).unwrap_or(self.surface.default_cpus().min(host_cpus))
    }

    pub fn disk(&self) -> Size {
        self.resources.and_then(|given| given.disk).unwrap_or(Size::from_gib(20))
    }

    pub fn ttl(&self) -> Duration {
        self.ttl.map_or(self.surface.default_ttl(), Duration::from)
    }

    /// `None` means never.
    pub fn idle_timeout(&self) -> Option<Duration> {
        match self.idle_timeout {
            None => Some(self.surface.default_idle_timeout()),
            Some(IdleTimeout::After(span)) => Some(span.into()),
            Some(IdleTimeout::Never) => None,
        }
    }

    pub fn restart_policy(&self) -> RestartPolicy {
        self.restart_policy.unwrap_or_default()
    }

    pub fn state(&self) -> DesiredState {
        self.state.unwrap_or_default()
    }

    pub fn egress_baseline(&self) -> bool {
        self.egress_baseline.unwrap_or(true)
    }
}

pub(crate) const RULES: Rules = Rules {
    fixed: &[
        "surface",
        "engine",
        "display",
        "device",
        "image",
        "resources",
        "conversation",
        "worktree",
        "setup",
        "hostSelector",
        "fromSnapshot",
    ],
    checks: &[
        Rule {
            at: "",
            field: "metadata.name",
            message: "must be at most 63 characters, since it becomes the machine's host name",
            cel: "size(self.metadata.name) <= 63",
            holds: |rig| rig["metadata"]["name"].as_str().is_none_or(|name| name.len() <= 63),
        },
        Rule {
            at: "spec",
            field: "engine",
            message: "only a browser has an engine; remove it, or set `surface: browser`",
            cel: "!has(self.engine) || self.surface == 'browser'",
            holds: |spec| only_on(spec, "engine", |surface| surface == Surface::Browser),
        },
        Rule {
            at: "spec",
            field: "display",
            message: "a terminal has no display, and an iOS device has its own; remove it",
            cel: "!has(self.display) || !(self.surface in ['terminal', 'ios'])",
            holds: |spec| only_on(spec, "display", |surface| surface.default_display().is_some()),
        },
        Rule {
            at: "spec",
            field: "display",
            message: "a desktop's display is at most 2560×1600",
            cel: "!has(self.display) || self.surface != 'computer' || self.display.width <= 2560 && self.display.height <= 1600",
            holds: |spec| {
                let is_within = |side, most| spec["display"][side].as_u64().is_none_or(|pixels| pixels <= most);
                spec["surface"] != "computer" || is_within("width", 2560) && is_within("height", 1600)
            },
        },
        Rule {
            at: "spec",
            field: "device",
            message: "only `android` and `ios` rigs have a device; remove it",
            cel: "!has(self.device) || self.surface in ['android', 'ios']",
            holds: |spec| only_on(spec, "device", |surface| !surface.is_vm()),
        },
        Rule {
            at: "spec",
            field: "state",
            message: "`android` and `ios` rigs cannot be parked or hibernated",
            cel: "!has(self.state) || !(self.state in ['parked', 'hibernated']) || !(self.surface in ['android', 'ios'])",
            holds: |spec| {
                !["parked", "hibernated"].iter().any(|it| spec["state"] == *it)
                    || only_on(spec, "state", Surface::is_vm)
            },
        },
        Rule {
            at: "spec",
            field: "setup",
            message: "`android` and `ios` rigs run no set-up commands; use their actions",
            cel: "!has(self.setup) || !(self.surface in ['android', 'ios'])",
            holds: |spec| only_on(spec, "setup", Surface::is_vm),
        },
        Rule {
            at: "spec",
            field: "services",
            message: "`android` and `ios` rigs run no services; use their actions",
            cel: "!has(self.services) || !(self.surface in ['android', 'ios'])",
            holds: |spec| only_on(spec, "services", Surface::is_vm),
        },
        Rule {
            at: "spec",
            field: "image",
            message: "`android` and `ios` rigs boot no image; name a `device` instead",
            cel: "!has(self.image) || !(self.surface in ['android', 'ios'])",
            holds: |spec| only_on(spec, "image", Surface::is_vm),
        },
        Rule {
            at: "spec",
            field: "fromSnapshot",
            message: "`android` and `ios` rigs cannot start from a snapshot; remove it",
            cel: "!has(self.fromSnapshot) || !(self.surface in ['android', 'ios'])",
            holds: |spec| only_on(spec, "fromSnapshot", Surface::is_vm),
        },
        Rule {
            at: "spec.resources.memory",
            field: "",
            message: "must be at least 128Mi",
            cel: "!isQuantity(self) || !quantity(self).isLessThan(quantity('128Mi'))",
            holds: |memory| at_least(memory, Size::from_mib(128)),
        },
        Rule {
            at: "spec.resources.disk",
            field: "",
            message: "must be at least 64Mi",
            cel: "!isQuantity(self) || !quantity(self).isLessThan(quantity('64Mi'))",
            holds: |disk| at_least(disk, Size::from_mib(64)),
        },
        Rule {
            at: "spec.env",
            field: "",
            message: "names must be letters, digits and `_`, and not start with a digit",
            cel: "self.all(name, name.matches('^[A-Za-z_][A-Za-z0-9_]*$'))",
            holds: |env| env.as_object().is_none_or(|env| env.keys().all(|name| formats::VARIABLE.matches(name))),
        },
        Rule {
            at: "spec.services",
            field: "",
            message: "each service needs a name of its own",
            cel: "self.all(a, self.exists_one(b, a.name == b.name))",
            holds: |services| services.as_array().is_none_or(|services| names_are_unique(services)),
        },
    ],
};

/// A missing or misspelt surface is a fault of its own, and is not reported again here.
fn only_on(spec: &Value, field: &str, suits: fn(Surface) -> bool) -> bool {
    spec.get(field).is_none() || Surface::deserialize(&spec["surface"]).ok().is_none_or(suits)
}

fn at_least(size: &Value, least: Size) -> bool {
    Size::deserialize(size).ok().is_none_or(|size| size >= least)
}

fn names_are_unique(items: &[Value]) -> bool {
    let mut seen = std::collections::HashSet::new();
    items.iter().filter_map(|item| item["name"].as_str()).all(|name| seen.insert(name))
}
