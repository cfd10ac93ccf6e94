//! The RigHost loop: what this host can run, in its record's status.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use rigs_crds::{Backend, READY, RigHost, RigHostStatus, Surface, set_condition};
use rigs_driver::Capability;
use tokio::time::timeout;

use crate::Context;
use crate::mirror::Mirror;

const MEASURE_EVERY: Duration = Duration::from_secs(2);

fn plan(host: &RigHost, capability: &Capability, confinement: Option<String>) -> RigHostStatus {
    let (backend, ready, reason, message) = match capability {
        Capability::Untested => {
            (None, None, "Untested", "the accelerator is tested when the first rig opens".to_owned())
        }
        Capability::Accelerated(backend) => (Some(*backend), Some(true), "Accelerated", String::new()),
        Capability::EmulationOnly(why) if host.spec.allow_emulation() => {
            (Some(Backend::QemuTcg), Some(true), "Emulated", why.clone())
        }
        Capability::EmulationOnly(why) => {
            (None, Some(false), "NoAccelerator", format!("{why}; or pass --allow-emulation"))
        }
        Capability::Unable(why) => (None, Some(false), "Unable", why.clone()),
    };
    let runs_vms = ready != Some(false);
    let mut status = RigHostStatus {
        backend,
        emulated: backend == Some(Backend::QemuTcg),
        confinement,
        surfaces: [Surface::Terminal, Surface::Browser, Surface::Computer].into_iter().filter(|_| runs_vms).collect(),
        observed_generation: host.metadata.generation,
        ..host.status.clone().unwrap_or_default()
    };
    set_condition(&mut status.conditions, READY, ready, reason, &message, status.observed_generation);
    status
}

/// What placement goes by. Every host hears of each write, so an amount is written only once it has moved notably.
fn add_offer(status: &mut RigHostStatus, host: &RigHost, context: &Context) {
    let (capacity, held) = context.ledger.balance(&*context.driver, &host.spec);
    let is_edited = host.status.as_ref().is_none_or(|it| it.observed_generation != host.metadata.generation);
    let free = capacity.saturating_sub(held);
    for (recorded, now) in [(&mut status.capacity_bytes, capacity), (&mut status.free_bytes, free)] {
        *recorded = recorded.filter(|old| !is_edited && old.abs_diff(now) <= capacity / 16).or(Some(now));
    }
    status.images = context.driver.stock().images().into_keys().collect();
}

pub async fn run(context: Arc<Context>, hosts: Mirror<RigHost>) {
    let (mut changes, mut findings) = (hosts.changes_of(&context.host_name), context.driver.stock().findings());
    let (fleet, mut phones) = (context.fleet.as_deref(), context.phones.subscribe());
    loop {
        let (found, mut rest) = (findings.borrow_and_update().clone(), fleet.map_or(Duration::MAX, |_| MEASURE_EVERY));
        let own = hosts.get(None, &context.host_name).filter(|host| fleet.is_none_or(|fleet| fleet.is(host)));
        if let Some((host, found)) = own.zip(found) {
            let mut status = plan(&host, &found.capability, found.confinement);
            status.surfaces.extend(phones.borrow_and_update().iter());
            fleet.inspect(|_| add_offer(&mut status, &host, &context));
            if host.status.as_ref() != Some(&status) && context.records.set_host_status(&host, &status).await.is_err() {
                rest = Duration::from_secs(1);
            }
        }
        tokio::select! {
            _ = timeout(rest, changes.next()) => {}
            Ok(()) = findings.changed() => {}
            Ok(()) = phones.changed() => {}
        }
    }
}
