//! `rigctl allow`, and `--allow`: rules in a list that the rig owns.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use anyhow::{Result, ensure};
use clap::Args;
use rigs_crds::{EgressAllowlist, EgressRule, Kind};
use rigs_gate::Pattern;
use serde_json::json;

use crate::session::Session;
use crate::terminal;

#[derive(Args)]
pub struct Allow {
    rig: String,
    /// A name, *.suffix, address, range, or preset:NAME; without a port, 80 and 443
    #[arg(value_name = "HOST[:PORT]", required = true)]
    targets: Vec<Target>,
    /// Allow it even if it resolves to a loopback or private address
    #[arg(long)]
    private: bool,
    /// Dial this address for it, with no look-up
    #[arg(long, value_name = "IP")]
    address: Option<IpAddr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Target(EgressRule);

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut rule = EgressRule::default();
        if let Some(name) = text.strip_prefix("preset:") {
            return Ok(Self(EgressRule { preset: Some(name.parse().map_err(|error| format!("{error}"))?), ..rule }));
        }
        if let Some((_, rest)) = text.split_once("://") {
            let host = rest.split('/').next().and_then(|authority| authority.rsplit('@').next()).unwrap_or_default();
            return Err(format!("give the host alone, as in {host}"));
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if Pattern::parse(text).is_none() => (host, Some(port)),
            _ => (text, None),
        };
        if let Some(port) = port {
            rule.ports.push(port.parse().ok().filter(|port| *port > 0).ok_or("a port is a number from 1 to 65535")?);
        }
        match Pattern::parse(host).ok_or("write a host such as api.example.com, *.example.com or 203.0.113.0/24")? {
            range @ Pattern::Range(_) => rule.cidr = Some(range.to_string()),
            name => rule.host = Some(name.to_string()),
        }
        Ok(Self(rule))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self(rule) = self;
        let ports: Vec<_> = rule.ports().iter().map(u16::to_string).collect();
        match rule.preset {
            Some(preset) => write!(formatter, "the hosts of the preset {preset}"),
            None => write!(
                formatter,
                "{} on {}",
                rule.host.as_ref().or(rule.cidr.as_ref()).ok_or(fmt::Error)?,
                ports.join(" and ")
            ),
        }
    }
}

impl Allow {
    pub async fn run(mut self, session: &Session) -> Result<()> {
        for Target(rule) in &mut self.targets {
            ensure!(
                self.address.is_none() || rule.host.is_some(),
                "--address goes with a name, not a range or a preset"
            );
            (rule.private, rule.address) = (self.private.then_some(true), self.address.map(|it| it.to_string()));
        }
        grant(session, &self.rig, &self.targets).await?;
        self.targets
            .iter()
            .try_for_each(|target| terminal::print(format_args!("rig/{} may connect to {target}\n", self.rig)))
    }
}

/// Returns when the rig's gate has the rules.
pub async fn grant(session: &Session, rig: &str, targets: &[Target]) -> Result<()> {
    if targets.is_empty() {
        return Ok(());
    }
    let rig = super::open_rig(session, rig).await?;
    let rules: Vec<_> = targets.iter().map(|Target(rule)| rule.clone()).collect();
    let target = |rule: &EgressRule| EgressRule { private: None, address: None, ..rule.clone() };
    super::put(session, Kind::of::<EgressAllowlist>(), &rig.own_allowlist(rules.clone()), |list| {
        let others = list.spec.allow.iter().filter(|old| !rules.iter().any(|new| target(new) == target(old)));
        json!({"allow": others.chain(&rules).collect::<Vec<_>>()})
    })
    .await
    .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_read_as_people_type_it() {
        let read =
            |text: &str| text.parse().map(|Target(it)| format!("{} {:?}", it.host.or(it.cidr).unwrap(), it.ports));
        for (text, rule) in [
            ("API.Example.:8443", "api.example [8443]"),
            ("*.example", "*.example []"),
            ("203.0.113.7:22", "203.0.113.7/32 [22]"),
            ("203.0.113.0/24:443", "203.0.113.0/24 [443]"),
            ("2001:db8::1", "2001:db8::1/128 []"),
            ("[2001:db8::1]:443", "2001:db8::1/128 [443]"),
        ] {
            assert_eq!(read(text).as_deref(), Ok(rule));
        }
        assert_eq!(read("https://a.example/path").unwrap_err(), "give the host alone, as in a.example");
        assert!(["", "a.example:0", "a.example:http", "a b", "a.*.example"].map(read).iter().all(Result::is_err));
    }
}
