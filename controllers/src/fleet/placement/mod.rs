//! The placement loop. [`plan`] decides; this module only looks and writes.

mod choice;
mod plan;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt, Result};
use rigs_crds::{IMPORTED_ANNOTATION, READY, Rig, RigHost, RigSpec, set_condition};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

pub use self::choice::suggest;
use self::choice::{Demand, choose};
use self::plan::{Deed, Named, Survey, Write};
use super::liveness::{Liveness, Pulse, UNREACHABLE};
use super::membership::lease_name;
use super::{Fleet, NAMESPACE};
use crate::mirror::{self, Mirror};
use crate::records::{Records, is_deleted};
use crate::{Context, host_of, image};

const ROUND: usize = 256;
const WRITES_AT_ONCE: usize = 32;
/// Leases lapse, and TTLs run out, without any record changing.
const LONGEST_REST: Duration = Duration::from_millis(500);

type Hosts = Vec<(Arc<RigHost>, Pulse)>;

struct Leader {
    context: Arc<Context>,
    fleet: Arc<Fleet>,
    rigs: Mirror<Rig>,
    leases: Mirror<Lease>,
    liveness: Liveness,
    /// By uid: rigs as they were placed, until the watch shows them so.
    just_placed: HashMap<String, Arc<Rig>>,
    /// By the uid of a lost host: its own, and those of its rigs, once they say so.
    marked: HashMap<String, HashSet<String>>,
}

pub fn start(context: &Arc<Context>, fleet: &Arc<Fleet>, rigs: Mirror<Rig>, tasks: &mut JoinSet<()>) {
    let leases =
        fleet.watches.some(Api::namespaced(fleet.watches.client.clone(), NAMESPACE), Default::default(), tasks);
    let (context, fleet, (liveness, just_placed, marked)) = (context.clone(), fleet.clone(), Default::default());
    tasks.spawn(Leader { context, fleet, rigs, leases, liveness, just_placed, marked }.run());
}

impl Leader {
    async fn run(mut self) {
        let mirrors = &self.fleet.mirrors;
        tokio::join!(self.rigs.ready(), self.leases.ready(), mirrors.snapshots.ready(), mirrors.images.ready());
        let mut changes = futures::stream::select_all([
            mirror::stream(self.rigs.changes())
                .filter(|rig| std::future::ready(host_of(rig).is_none()))
                .map(drop)
                .boxed(),
            mirror::stream(mirrors.hosts.changes()).map(drop).boxed(),
            mirror::stream(mirrors.snapshots.changes()).map(drop).boxed(),
            mirror::stream(mirrors.images.changes()).map(drop).boxed(),
        ]);
        loop {
            let (began, hosts) = (Instant::now(), self.take_pulses());
            let writes = self.plan(&hosts);
            // With thousands of rigs, changes are gathered for as long as planning takes.
            let ((), written) = tokio::join!(sleep(began.elapsed()), self.write(writes));
            self.mark_hosts(&hosts).await;
            self.assign_images(&hosts).await;
            if written < ROUND / 2 {
                let _ = timeout(LONGEST_REST, changes.next()).await;
            }
            while let Some(Some(())) = changes.next().now_or_never() {}
        }
    }

    fn take_pulses(&mut self) -> Hosts {
        let mut take = |host: Arc<RigHost>| {
            let lease = self.leases.get(Some(NAMESPACE), &lease_name(&host.name_any()));
            let pulse =
                self.liveness.pulse(&host.uid().unwrap_or_default(), lease.as_deref(), self.fleet.enrolment.lease);
            (host, pulse)
        };
        let mut hosts: Hosts = self.fleet.mirrors.hosts.all().into_iter().map(&mut take).collect();
        hosts.sort_by(|(a, _), (b, _)| a.metadata.name.cmp(&b.metadata.name));
        let pulses: HashMap<_, _> = hosts.iter().filter_map(|(host, pulse)| Some((host.uid()?, *pulse))).collect();
        self.liveness.keep_only(|uid| pulses.contains_key(uid));
        self.marked.retain(|uid, _| pulses.get(uid) == Some(&Pulse::Lost));
        // A leader that does not see its own renewals cannot tell anything from missing those of others.
        if !hosts.iter().any(|(host, pulse)| self.fleet.is(host) && *pulse == Pulse::Alive) {
            hosts.iter_mut().filter(|(_, pulse)| *pulse == Pulse::Lost).for_each(|(_, pulse)| *pulse = Pulse::Faint);
        }
        hosts
    }

    fn plan(&mut self, hosts: &Hosts) -> Vec<Write> {
        let (mut rigs, mut earlier) = (self.rigs.all(), std::mem::take(&mut self.just_placed));
        for rig in rigs.iter_mut().filter(|rig| host_of(rig).is_none()) {
            if let Some((uid, placed)) = rig.metadata.uid.as_ref().and_then(|uid| earlier.remove_entry(uid)) {
                *rig = placed.clone();
                self.just_placed.insert(uid, placed);
            }
        }
        let mirrors = &self.fleet.mirrors;
        let named_by = |rig: &Rig| {
            let RigSpec { from_snapshot, image, conversation, .. } = &rig.spec;
            let conversation = conversation.as_ref().and_then(|name| mirrors.conversations.beside(rig, name));
            let image = image.as_ref().or(conversation.as_ref().and_then(|it| it.spec.image.as_ref()));
            Named {
                snapshot: from_snapshot.as_ref().and_then(|name| mirrors.snapshots.beside(rig, name)),
                image: image.and_then(|name| mirrors.images.beside(rig, name)),
                conversation_has_ended: conversation.as_deref().is_some_and(is_deleted),
            }
        };
        let (marked, now) = (self.marked.values().flatten().cloned().collect(), (self.context.clock)());
        plan::plan(&Survey { rigs: &rigs, hosts, named_by: &named_by, marked: &marked, now }, ROUND)
    }

    async fn write(&mut self, writes: Vec<Write>) -> usize {
        let attempts: Vec<_> = writes.into_iter().map(|write| carry_out(&self.context, &self.fleet, write)).collect();
        let mut outcomes = futures::stream::iter(attempts).buffer_unordered(WRITES_AT_ONCE);
        let mut written = 0;
        while let Some(outcome) = outcomes.next().await {
            written += usize::from(outcome.is_ok());
            match outcome {
                Ok((Deed::Place, rig)) => _ = self.just_placed.insert(rig.uid().unwrap_or_default(), rig.into()),
                Ok((Deed::MarkUnknown, rig)) => {
                    let host = rig.status.as_ref().and_then(|status| status.host_uid.clone()).unwrap_or_default();
                    self.marked.entry(host).or_default().extend(rig.uid());
                }
                Ok(_) => {}
                Err(error) => tracing::debug!("a write is left for the next round: {error}"),
            }
        }
        written
    }

    async fn mark_hosts(&mut self, hosts: &Hosts) {
        for (host, _) in hosts.iter().filter(|(_, pulse)| *pulse == Pulse::Lost) {
            let (uid, name, mut status) =
                (host.uid().unwrap_or_default(), host.name_any(), host.status.clone().unwrap_or_default());
            let marked = self.marked.entry(uid.clone()).or_default();
            let why = plan::silence_of(&name);
            set_condition(&mut status.conditions, READY, None, UNREACHABLE, &why, status.observed_generation);
            if !marked.contains(&uid) && self.context.records.set_host_status(host, &status).await.is_ok() {
                tracing::warn!(host = name, "a host is not heard from");
                marked.insert(uid);
            }
        }
    }

    /// Each image has one host that builds it and writes its status. An imported one can only be where its file is.
    async fn assign_images(&self, hosts: &Hosts) {
        let is_there = |name: &str| hosts.iter().any(|(host, pulse)| host.name_any() == name && *pulse != Pulse::Lost);
        let (offers, spec) = (plan::offers(hosts), RigSpec::default());
        for image in self.fleet.mirrors.images.matching(|image| !image::builder_of(image).is_some_and(is_there)) {
            let mut status = image.status.clone().unwrap_or_default();
            let id = status.id.clone().or(image.spec.from.split_once('@').map(|(_, it)| image::image_id(&image, it)));
            let holder = offers.iter().position(|it| it.is_alive && id.as_ref().is_some_and(|id| it.has_image(id)));
            let chosen = match holder {
                None if image.annotations().contains_key(IMPORTED_ANNOTATION) => continue,
                None => choose(&offers, &Demand { spec: &spec, ties: Vec::new(), preferred: None, image: None }),
                Some(index) => Ok(index),
            };
            match chosen {
                Ok(index) => status.host = Some(offers[index].name().to_owned()),
                Err(why) => {
                    set_condition(&mut status.conditions, READY, false, "Unplaced", &why, image.metadata.generation)
                }
            }
            if image.status.as_ref() != Some(&status) {
                let _ = self.context.records.set_status(&*image, &status).await;
            }
        }
    }
}

async fn carry_out(context: &Context, fleet: &Fleet, Write { deed, rig, status }: Write) -> Result<(Deed, Rig)> {
    // The mirror may not have heard of a new host yet, and this cannot be taken back.
    if deed == Deed::Abandon {
        let host = Api::<RigHost>::all(fleet.watches.client.clone()).get_opt(host_of(&rig).unwrap_or_default()).await?;
        if host.is_some_and(|host| host.uid() == status.host_uid) {
            return Ok((deed, Rig::clone(&rig)));
        }
    }
    let written = crate::rig::record(&context.records, &rig, &status, None).await?;
    Ok((deed, if deed == Deed::Abandon { context.records.hold(&written, false).await? } else { written }))
}
