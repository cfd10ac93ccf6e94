//! The EgressAllowlist: where rigs may connect.

use std::{collections::BTreeMap, net::IpAddr};

use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ReadyStatus, Rig,
    validation::{Rule, Rules, formats},
};

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "rigs.dev", version = "v1alpha1", kind = "EgressAllowlist", namespaced)]
#[kube(status = "ReadyStatus", derive = "PartialEq")]
#[kube(doc = "Admits connections out of rigs. Whatever no list admits is refused.")]
#[serde(rename_all = "camelCase")]
pub struct EgressAllowlistSpec {
    /// The Rig that the rules apply to. Give this or `rigSelector`.
    #[schemars(pattern(formats::NAME.pattern), length(max = 253))]
    pub rig: Option<String>,
    /// The rigs that the rules apply to. Give this or `rig`.
    pub rig_selector: Option<RigSelector>,
    /// The rules. Each has exactly one of `host`, `preset` and `cidr`.
    #[schemars(length(max = 1024))]
    pub allow: Vec<EgressRule>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RigSelector {
    /// Labels that a rig must all have. `{}` selects every rig of the workspace.
    #[schemars(extend("maxProperties" = 32))]
    pub match_labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct EgressRule {
    /// A name, `*.suffix` for its subdomains at any depth, or `*` for every name.
    #[schemars(pattern(formats::HOST.pattern), length(max = 254))]
    pub host: Option<String>,
    /// A built-in group of hosts.
    pub preset: Option<Preset>,
    /// A range of addresses, such as `203.0.113.0/24`.
    #[schemars(length(max = 43))]
    pub cidr: Option<String>,
    /// TCP ports. Default: 80 and 443.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128), inner(range(min = 1)))]
    pub ports: Vec<u16>,
    /// Whether the host may resolve to a loopback or private address. Default: false.
    pub private: Option<bool>,
    /// The IP address to dial for `host`, with no look-up.
    #[schemars(length(max = 45))]
    pub address: Option<String>,
}

impl EgressAllowlist {
    pub fn applies_to(&self, rig: &Rig) -> bool {
        let selects =
            |selector: &RigSelector| selector.match_labels.iter().all(|(key, it)| rig.labels().get(key) == Some(it));
        rig.may_bind(self) && self.spec.rig_selector.as_ref().map_or(self.spec.rig == rig.metadata.name, selects)
    }
}

impl EgressRule {
    pub fn ports(&self) -> &[u16] {
        if self.ports.is_empty() { &[80, 443] } else { &self.ports }
    }

    pub fn private(&self) -> bool {
        self.private.unwrap_or(false)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Preset {
    Packages,
    Forges,
    ModelProviders,
}

super::spelled_as_in_records!(Preset);

pub(crate) const RULES: Rules = Rules {
    fixed: &[],
    checks: &[
        Rule {
            at: "spec",
            field: "",
            message: "needs exactly one of `rig` and `rigSelector`",
            cel: "has(self.rig) != has(self.rigSelector)",
            holds: |spec| has_one_of(spec, &["rig", "rigSelector"]),
        },
        OF_ALLOW[0],
        OF_ALLOW[1],
        OF_ALLOW[2],
        OF_ALLOW[3],
    ],
};

/// For every kind that has a `spec.allow`.
pub(crate) const OF_ALLOW: [Rule; 4] = [
    Rule {
        at: "spec.allow[]",
        field: "",
        message: "needs exactly one of `host`, `preset` and `cidr`",
        cel: "[has(self.host), has(self.preset), has(self.cidr)].exists_one(given, given)",
        holds: |rule| has_one_of(rule, &["host", "preset", "cidr"]),
    },
    Rule {
        at: "spec.allow[]",
        field: "address",
        message: "an address can be pinned only for a `host`",
        cel: "!has(self.address) || has(self.host)",
        holds: |rule| rule.get("address").is_none() || rule.get("host").is_some(),
    },
    Rule {
        at: "spec.allow[].address",
        field: "",
        message: "must be an IP address, such as 127.0.0.1",
        cel: "isIP(self)",
        holds: |address| address.as_str().is_none_or(|address| parse_address(address).is_some()),
    },
    Rule {
        at: "spec.allow[].cidr",
        field: "",
        message: "must be an address and a prefix length, such as 203.0.113.0/24",
        cel: "isCIDR(self)",
        holds: |cidr| cidr.as_str().is_none_or(is_cidr),
    },
];

fn has_one_of(object: &Value, fields: &[&str]) -> bool {
    fields.iter().filter(|field| object.get(field).is_some()).count() == 1
}

/// Refuses IPv4 written as IPv6, as Kubernetes does: it would slip past a check of either family.
fn parse_address(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address)
}

fn is_cidr(text: &str) -> bool {
    let Some((address, length)) = text.split_once('/') else { return false };
    let (Some(address), Ok(bits)) = (parse_address(address), length.parse::<u8>()) else { return false };
    bits.to_string() == length && bits <= if address.is_ipv4() { 32 } else { 128 }
}
