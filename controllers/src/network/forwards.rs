//! The PortForward loop: a port of the host for each record whose rig has a machine.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use kube::ResourceExt;
use rigs_crds::{PortForward, PortForwardStatus, Rig, Share};
use rigs_driver::Id;
use rigs_ports::Forward;

use super::{Rounds, Target, Verdict, listens_here, oldest_first};
use crate::Context;
use crate::mirror::Mirror;

/// A guest can open any number of ports in turn.
const MAX_REMEMBERED: usize = 4096;

/// What a forward was bound for. When any of it changes, it is bound anew.
#[derive(Clone, Eq, Hash, PartialEq)]
struct Purpose {
    uid: Option<String>,
    machine: Id,
    port: u16,
    host_port: Option<u16>,
}

struct Bound {
    loopback: Forward,
    lan: Option<Forward>,
}

#[derive(Default)]
struct Ports {
    bound: HashMap<Purpose, Bound>,
    /// By machine and guest port. An automatic forward goes when its server does, and should come back where it was.
    remembered: HashMap<(Id, u16), u16>,
}

/// The host ports to try, best first. An agent's server never gets its own number, or it could pose as the host's.
fn wishes(forward: &PortForward, rig: &Rig, remembered: Option<u16>) -> Vec<u16> {
    let current = forward.status.as_ref().filter(|status| status.observed_generation == forward.metadata.generation);
    let is_trusted = !rigs_crds::made_by_agent(forward) && (rig.opened_by_person() || !forward.is_automatic());
    let own_number = Some(forward.spec.port).filter(|port| is_trusted && *port >= 1024);
    [forward.spec.host_port, current.and_then(|status| status.host_port), own_number, remembered]
        .into_iter()
        .flatten()
        .collect()
}

pub async fn run(context: Arc<Context>, rigs: Mirror<Rig>, forwards: Mirror<PortForward>) {
    let (mut rounds, mut ports) = (Rounds::of(&forwards, &rigs, &context).await, Ports::default());
    loop {
        let (mut all, mut targets) = (oldest_first(&forwards), Vec::new());
        all.retain(|it| listens_here(&**it, &it.spec.rig, &context, &rigs));
        for forward in &all {
            targets.push(Target::of(&**forward, &forward.spec.rig, &context, &rigs).await);
        }
        let declared: Vec<_> = all.iter().zip(&targets).filter(|(forward, _)| !forward.is_automatic()).collect();
        let declared: HashSet<_> =
            declared.iter().filter_map(|(it, target)| Some((&target.as_ref().ok()?.id, it.spec.port))).collect();
        // An automatic forward gives up its port at once to the declared one that replaces it.
        let is_replaced = |forward: &PortForward, target: &Result<Target, _>| {
            forward.is_automatic() && target.as_ref().is_ok_and(|it| declared.contains(&(&it.id, forward.spec.port)))
        };
        let wanted: Vec<_> =
            all.iter().zip(&targets).filter(|(forward, target)| !is_replaced(forward, target)).collect();
        ports
            .keep_only(wanted.iter().filter_map(|(it, target)| Some(purpose(it, target.as_ref().ok()?))).collect())
            .await;

        let mut is_done = context.fleet.is_none() || all.iter().all(|it| rigs.beside(&**it, &it.spec.rig).is_some());
        for (forward, target) in wanted {
            let mut status = forward.status.clone().unwrap_or_default();
            let verdict = match target {
                Ok(target) => ports.bind(forward, target, &mut status).await.unwrap_or_else(|error| {
                    is_done = false;
                    Verdict(false, "CannotListen", format!("the host has no port to listen on: {error}"))
                }),
                Err(waiting) => Verdict(false, "Waiting", waiting.clone()),
            };
            if !verdict.0 {
                (status.host_port, status.lan_port) = (None, None);
            }
            status.observed_generation = forward.metadata.generation;
            verdict.record(&mut status.conditions, &**forward);
            if forward.status.as_ref() != Some(&status) {
                is_done &= context.records.set_status(&**forward, &status).await.is_ok();
            }
        }
        rounds.next(is_done).await;
    }
}

fn purpose(forward: &PortForward, target: &Target) -> Purpose {
    Purpose {
        uid: forward.uid(),
        machine: target.id.clone(),
        port: forward.spec.port,
        host_port: forward.spec.host_port,
    }
}

impl Ports {
    async fn keep_only(&mut self, wanted: HashSet<Purpose>) {
        let unwanted: Vec<_> = self.bound.extract_if(|purpose, _| !wanted.contains(purpose)).collect();
        for (Purpose { machine, port, .. }, Bound { loopback, .. }) in unwanted {
            if self.remembered.len() >= MAX_REMEMBERED {
                self.remembered.clear();
            }
            self.remembered.insert((machine, port), loopback.host_port());
            loopback.close().await;
        }
    }

    async fn bind(
        &mut self,
        forward: &PortForward,
        target: &Target,
        status: &mut PortForwardStatus,
    ) -> io::Result<Verdict> {
        let (door, port) = (&target.door, forward.spec.port);
        let bound = match self.bound.entry(purpose(forward, target)) {
            Entry::Occupied(bound) => bound.into_mut(),
            Entry::Vacant(free) => {
                let wishes = wishes(forward, &target.rig, self.remembered.get(&(target.id.clone(), port)).copied());
                free.insert(Bound { loopback: Forward::on_loopback(wishes, door.clone(), port).await?, lan: None })
            }
        };
        match (forward.spec.share(), &bound.lan) {
            (Share::Lan, None) => bound.lan = Some(Forward::on_lan(status.lan_port, door.clone(), port).await?),
            (Share::Lan, Some(_)) => {}
            (Share::Loopback, _) => bound.lan = None,
        }
        let host_port = bound.loopback.host_port();
        (status.host_port, status.lan_port) = (Some(host_port), bound.lan.as_ref().map(Forward::host_port));
        let missed = forward.spec.host_port.filter(|asked| *asked != host_port);
        let remark = missed.map(|asked| format!("port {asked} of the host was not free, so it is on {host_port}"));
        Ok(Verdict(true, "Forwarding", remark.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use rigs_crds::{OPENER_ANNOTATION, PortForwardSpec, RigSpec};

    use super::*;

    #[test]
    fn an_agents_server_never_gets_its_own_number_on_the_host() {
        let mut rig = Rig::new("dev", RigSpec::default());
        let declared = rig.own_forward(PortForwardSpec { port: 5432, ..PortForwardSpec::default() });
        assert!(wishes(&rig.automatic_forward(5432), &rig, None).is_empty());
        assert_eq!(wishes(&declared, &rig, None), [5432]);
        rig.annotations_mut().insert(OPENER_ANNOTATION.into(), "member:ann".into());
        assert_eq!([5432, 80].map(|port| wishes(&rig.automatic_forward(port), &rig, None).len()), [1, 0]);
    }
}
