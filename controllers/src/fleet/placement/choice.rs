//! Which host a rig gets, as a pure function of the hosts and of what the rig asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use rigs_crds::{READY, RigHost, RigHostStatus, RigSpec};

use crate::budget::reserve;
use crate::fleet::liveness::is_marked_lost;

/// A message names this many hosts for each objection.
const NAMED: usize = 3;

#[derive(Clone)]
pub struct Offer {
    pub host: Arc<RigHost>,
    pub is_alive: bool,
    pub free: u64,
}

pub struct Demand<'a> {
    pub spec: &'a RigSpec,
    /// Hosts that it must be on, each with what is there, such as "its worktree".
    pub ties: Vec<(String, String)>,
    /// Taken if it has room.
    pub preferred: Option<&'a str>,
    /// A custom image's id.
    pub image: Option<String>,
}

impl Offer {
    pub fn name(&self) -> &str {
        self.host.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn has_image(&self, id: &String) -> bool {
        self.host.status.as_ref().is_some_and(|status| status.images.contains(id))
    }

    fn is_emulated_for(&self, spec: &RigSpec) -> bool {
        spec.surface.is_vm() && self.host.status.as_ref().is_some_and(|status| status.emulated)
    }

    /// What rules it out, however much room it has. No amount is named, since each change of words is a write.
    fn objection(&self, spec: &RigSpec) -> Option<String> {
        let Some(status) = self.host.status.as_ref().filter(|it| self.is_alive && it.capacity_bytes.is_some()) else {
            return Some("not heard from".to_owned());
        };
        let mismatch = spec.host_selector.iter().find(|(key, value)| self.host.labels().get(*key) != Some(value));
        match mismatch {
            Some((key, value)) => Some(format!("lacks the label {key}={value} of spec.hostSelector")),
            None if self.host.spec.unschedulable() => Some("unschedulable".to_owned()),
            None if !status.surfaces.contains(&spec.surface) => Some(inability(status, spec)),
            None => None,
        }
    }

    fn objection_or_shortage(&self, spec: &RigSpec) -> Option<String> {
        let needed = reserve(spec.memory().bytes());
        self.objection(spec)
            .or_else(|| (self.free < needed).then(|| format!("less than {}Mi of memory free", needed >> 20)))
    }
}

fn inability(status: &RigHostStatus, spec: &RigSpec) -> String {
    let ready = status.conditions.iter().find(|condition| condition.type_ == READY).filter(|_| spec.surface.is_vm());
    format!(
        "cannot open the surface {}{}",
        spec.surface,
        ready.map(|it| format!(": {}", it.message)).unwrap_or_default()
    )
}

/// An index into `offers`, or why there is none.
pub fn choose(offers: &[Offer], demand: &Demand) -> Result<usize, String> {
    let Demand { spec, ties, preferred, image } = demand;
    if let Some((host, what)) = ties.first() {
        if let Some((other, more)) = ties.iter().find(|(other, _)| other != host) {
            return Err(format!("{what} is on the host {host}, and {more} on {other}; a rig cannot be on both"));
        }
        let refusal = |why| format!("{what} is on the host {host}: {why}");
        let index = offers.iter().position(|it| it.name() == host).ok_or(refusal("not in the fleet".to_owned()))?;
        // It has nowhere else to go, so that host's own budget makes room for it.
        return offers[index].objection(spec).map_or(Ok(index), |why| Err(refusal(why)));
    }
    let merit = |(_, offer): &(usize, &Offer)| {
        // A built image draws rigs to its host, but only until another has twice the room.
        let weight = if image.as_ref().is_some_and(|id| offer.has_image(id)) { 2 } else { 1 };
        (Some(offer.name()) == *preferred, !offer.is_emulated_for(spec), offer.free.saturating_mul(weight))
    };
    let fitting = offers.iter().enumerate().filter(|(_, offer)| offer.objection_or_shortage(spec).is_none());
    fitting.rev().max_by_key(merit).map(|(index, _)| index).ok_or_else(|| explain(offers, spec))
}

fn explain(offers: &[Offer], spec: &RigSpec) -> String {
    let mut by_objection = BTreeMap::<_, Vec<_>>::new();
    for offer in offers {
        by_objection.entry(offer.objection_or_shortage(spec).unwrap_or_default()).or_default().push(offer.name());
    }
    let describe = |(objection, hosts): (String, Vec<&str>)| {
        let more = if hosts.len() > NAMED { " and more" } else { "" };
        format!("; {}{more}: {objection}", hosts[..hosts.len().min(NAMED)].join(", "))
    };
    format!("no host can take it{}", by_objection.into_iter().map(describe).collect::<String>())
}

/// Without the leader's count of what it has just placed, a burst of requests would all go to the emptiest host. So
/// this draws lots, weighted by free memory, that a small change to one host seldom upsets (rendezvous hashing).
pub fn suggest(hosts: &[Arc<RigHost>], spec: &RigSpec, seed: &str) -> Option<String> {
    let offers = hosts.iter().map(|host| Offer {
        is_alive: !is_marked_lost(host),
        free: host.status.as_ref().and_then(|status| status.free_bytes).unwrap_or_default(),
        host: host.clone(),
    });
    let merit = |offer: &Offer| {
        let hash = rigs_images::key(&[seed.as_bytes(), offer.name().as_bytes()]);
        let lot = (f64::from(u32::from_str_radix(&hash[..8], 16).unwrap_or_default()) + 0.5) / 2f64.powi(32);
        (!offer.is_emulated_for(spec), (offer.free as f64 / -lot.ln()) as u128)
    };
    offers.filter(|it| it.objection_or_shortage(spec).is_none()).max_by_key(merit).map(|it| it.name().to_owned())
}
