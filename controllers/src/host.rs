//! The RigHost loop: what this host can run, in its record's status.

use std::sync::Arc;
use std::time::Duration;

use rigs_crds::{Backend, READY, RigHost, RigHostStatus, Surface, set_condition};
use rigs_driver::Capability;

use crate::Context;
use crate::mirror::Mirror;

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
    let mut status = RigHostStatus {
        backend,
        emulated: backend == Some(Backend::QemuTcg),
        confinement,
        surfaces: backend.map(|_| Surface::Terminal).into_iter().collect(),
        observed_generation: host.metadata.generation,
        conditions: host.status.as_ref().map(|status| status.conditions.clone()).unwrap_or_default(),
    };
    set_condition(&mut status.conditions, READY, ready, reason, &message, status.observed_generation);
    status
}

pub async fn run(context: Arc<Context>, hosts: Mirror<RigHost>) {
    let (mut changes, mut findings) = (hosts.changes(), context.driver.findings());
    loop {
        let found = findings.borrow_and_update().clone();
        if let Some((host, found)) = hosts.get(None, &context.host_name).zip(found) {
            let status = plan(&host, &found.capability, found.confinement);
            if host.status.as_ref() != Some(&status) && context.records.set_host_status(&host, &status).await.is_err() {
                let _ = tokio::time::timeout(Duration::from_secs(1), changes.recv()).await;
                continue;
            }
        }
        tokio::select! { _ = changes.recv() => {}, Ok(()) = findings.changed() => {} }
    }
}
