//! One round of the leader's writes to rigs, as a pure function of the records and of each host's pulse.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use kube::ResourceExt;
use rigs_crds::{
    CloseReason, IMPORTED_ANNOTATION, MACHINE_FINALIZER, Phase, READY, Rig, RigHost, RigImage, RigSnapshot, RigStatus,
    TETHER_ANNOTATION, made_on, set_condition,
};

use super::choice::{Demand, Offer, choose};
use crate::budget::reserve;
use crate::fleet::liveness::{Pulse, UNREACHABLE};
use crate::records::holds;
use crate::rig::{self, Ending, Situation, Surroundings};
use crate::{host_of, id_of, phase_of};

/// What a rig names.
#[derive(Default)]
pub struct Named {
    pub snapshot: Option<Arc<RigSnapshot>>,
    pub image: Option<Arc<RigImage>>,
    pub conversation_has_ended: bool,
}

pub struct Survey<'a> {
    pub rigs: &'a [Arc<Rig>],
    /// In the order of their names.
    pub hosts: &'a [(Arc<RigHost>, Pulse)],
    pub named_by: &'a dyn Fn(&Rig) -> Named,
    /// The uids of rigs that have been marked since their host fell silent. A host that is merely slow undoes that.
    pub marked: &'a HashSet<String>,
    pub now: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deed {
    Place,
    /// Says why it has no host, or that it has ended without one.
    Explain,
    MarkUnknown,
    /// Its RigHost is gone: it fails, and its finalizer goes.
    Abandon,
}

pub struct Write {
    pub deed: Deed,
    pub rig: Arc<Rig>,
    pub status: RigStatus,
}

/// What the memory budget charges, or will.
fn charge(rig: &Rig) -> u64 {
    let resident = rig.status.as_ref().and_then(|status| status.resident_bytes).unwrap_or_default();
    if phase_of(rig) == Phase::Hibernated { 0 } else { resident.max(reserve(rig.spec.memory().bytes())) }
}

fn conversation_of(rig: &Rig) -> Option<(&str, &str)> {
    Some((rig.metadata.namespace.as_deref()?, rig.spec.conversation.as_deref()?))
}

pub fn offers(hosts: &[(Arc<RigHost>, Pulse)]) -> Vec<Offer> {
    let offer = |(host, pulse): &(Arc<RigHost>, Pulse)| Offer {
        is_alive: *pulse == Pulse::Alive,
        free: host.status.as_ref().and_then(|status| status.capacity_bytes).unwrap_or_default(),
        host: host.clone(),
    };
    hosts.iter().map(offer).collect()
}

/// At most `limit` new rigs are written to, the oldest first.
pub fn plan(survey: &Survey, limit: usize) -> Vec<Write> {
    let (mut offers, mut conversations) = (offers(survey.hosts), HashMap::new());
    let by_uid: HashMap<_, _> =
        survey.hosts.iter().enumerate().map(|(index, it)| (&it.0.metadata.uid, index)).collect();
    let (mut writes, mut unplaced) = (Vec::new(), Vec::new());
    for rig in survey.rigs {
        let placed = rig.status.as_ref().filter(|status| status.host.is_some());
        let mut write = |deed, status| writes.push(Write { deed, rig: rig.clone(), status });
        match placed.map(|status| (status, by_uid.get(&status.host_uid))) {
            Some((status, None)) if phase_of(rig).is_final() && holds(&**rig, MACHINE_FINALIZER) => {
                write(Deed::Abandon, status.clone());
            }
            _ if phase_of(rig).is_final() => {}
            None => unplaced.push(rig),
            Some((_, None)) => write(Deed::Abandon, abandoned(rig, survey.now)),
            Some((status, Some(&index))) => {
                offers[index].free = offers[index].free.saturating_sub(charge(rig));
                conversations.extend(conversation_of(rig).map(|name| (name, index)));
                if survey.hosts[index].1 == Pulse::Lost && !survey.marked.contains(&rig.uid().unwrap_or_default()) {
                    write(Deed::MarkUnknown, unknown(status));
                }
            }
        }
    }

    // Within one second, a rig that can be in only one place comes first, so that its conversation follows it there.
    unplaced.sort_by_key(|&rig| (rig.creation_timestamp(), made_on(&**rig).is_none(), &rig.metadata.name));
    let limit = writes.len() + limit;
    for rig in unplaced {
        let named = (survey.named_by)(rig);
        let with_others = conversation_of(rig).and_then(|name| conversations.get(&name)).map(|&it| offers[it].name());
        let (deed, status) = match ended(rig, &named, survey.now) {
            Some(status) => (Deed::Explain, status),
            None => match demand(rig, &named, with_others).and_then(|demand| choose(&offers, &demand)) {
                Err(why) => (Deed::Explain, pending(rig, "Unplaced", why)),
                Ok(index) => {
                    let offer = &mut offers[index];
                    offer.free = offer.free.saturating_sub(charge(rig));
                    conversations.extend(conversation_of(rig).map(|name| (name, index)));
                    let status = pending(rig, "Provisioning", format!("placed on {}", offer.name()));
                    (
                        Deed::Place,
                        RigStatus { host: offer.host.metadata.name.clone(), host_uid: offer.host.uid(), ..status },
                    )
                }
            },
        };
        writes.extend((rig.status.as_ref() != Some(&status)).then(|| Write { deed, rig: rig.clone(), status }));
        if writes.len() >= limit {
            break;
        }
    }
    writes
}

fn demand<'a>(rig: &'a Rig, named: &Named, with_others: Option<&str>) -> Result<Demand<'a>, String> {
    let (spec, mut ties) = (&rig.spec, Vec::new());
    let mut tie = |host: Option<&str>, what: &str| ties.extend(host.map(|host| (host.to_owned(), what.to_owned())));
    if let Some(name) = &spec.from_snapshot {
        let host = named.snapshot.as_ref().and_then(|snapshot| snapshot.status.as_ref()?.host.as_deref());
        tie(Some(host.ok_or(format!("waiting for the snapshot {name}"))?), "its snapshot");
    }
    if spec.worktree.is_some() {
        if made_on(rig).is_none() && spec.host_selector.is_empty() && spec.from_snapshot.is_none() {
            return Err("nothing says which host has its worktree; open it with rigctl there, or give it a \
                        spec.hostSelector"
                .to_owned());
        }
        tie(made_on(rig), "its worktree");
    }
    if rig.annotations().contains_key(TETHER_ANNOTATION) {
        tie(made_on(rig), "the hold of the command that opened it");
    }
    tie(with_others, "its conversation");
    let image = named.image.as_ref().filter(|_| spec.from_snapshot.is_none());
    if let Some(imported) = image.filter(|image| image.annotations().contains_key(IMPORTED_ANNOTATION)) {
        tie(crate::image::builder_of(imported), "its imported image");
    }
    Ok(Demand { spec, ties, preferred: made_on(rig), image: image.and_then(|image| image.status.as_ref()?.id.clone()) })
}

fn pending(rig: &Rig, reason: &str, message: String) -> RigStatus {
    let (id, observed_generation) = (Some(id_of(rig).to_string()), rig.metadata.generation);
    let mut status = RigStatus { id, message, observed_generation, ..rig.status.clone().unwrap_or_default() };
    set_condition(&mut status.conditions, READY, false, reason, &status.message, observed_generation);
    status
}

fn ended(rig: &Rig, named: &Named, now: SystemTime) -> Option<RigStatus> {
    // Its host will be the first to look the conversation up, and to make it.
    let conversation = (!named.conversation_has_ended).then(String::new);
    let surroundings =
        Surroundings { conversation, snapshot: named.snapshot.as_deref().cloned(), ..Default::default() };
    let situation = Situation { rig, machine: None, surroundings: &surroundings, now };
    Some(RigStatus { conversation_uid: None, ..rig::without_machine(&situation, rig::ending_of(&situation)?) })
}

fn abandoned(rig: &Rig, now: SystemTime) -> RigStatus {
    let host = host_of(rig).unwrap_or_default().to_owned();
    // A rig that was closing already keeps its reason.
    let reason = rig.status.as_ref().and_then(|status| status.close_reason).unwrap_or(CloseReason::BackendFailure);
    let message = format!("its host {host} was deleted; if that returns, it rescues the work for `rigctl fetch`");
    let surroundings = Surroundings { host, ..Surroundings::default() };
    rig::without_machine(
        &Situation { rig, machine: None, surroundings: &surroundings, now },
        Ending { reason, message },
    )
}

pub fn silence_of(host: &str) -> String {
    format!("the host {host} is not heard from; if it is gone for good, `rigctl delete host {host}` fails its rigs")
}

fn unknown(recorded: &RigStatus) -> RigStatus {
    let (mut status, why) = (recorded.clone(), silence_of(recorded.host.as_deref().unwrap_or_default()));
    set_condition(&mut status.conditions, READY, None, UNREACHABLE, &why, status.observed_generation);
    // The message of a closing rig says why it closes, and has to last.
    if status.phase != Phase::Closing {
        status.message = why;
    }
    status
}
