//! Port discovery: a PortForward, owned by the rig, for each port on which a terminal listens.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::StreamExt;
use kube::api::{DeleteParams, PostParams};
use kube::runtime::controller::Action;
use kube::runtime::reflector::ObjectRef;
use kube::{ResourceExt, Result};
use rigs_crds::{PortForward, Rig, Surface};
use serde_json::json;

use super::{is_open, machine_changes};
use crate::mirror::{self, Mirror};
use crate::records::ignoring_refusal;
use crate::{Context, id_of};

const MAX_AUTOMATIC: usize = 16;

/// Which ports get an automatic forward, and which are left over. Those that have one keep it.
fn plan(listening: &[u16], declared: &BTreeSet<u16>, automatic: &BTreeSet<u16>) -> (BTreeSet<u16>, Vec<u16>) {
    let mut ports: Vec<_> = listening.iter().copied().filter(|port| !declared.contains(port)).collect();
    ports.sort_by_key(|port| (!automatic.contains(port), *port));
    let left_over = ports.split_off(ports.len().min(MAX_AUTOMATIC));
    (ports.into_iter().collect(), left_over)
}

pub async fn run(context: Arc<Context>, rigs: Mirror<Rig>, forwards: Mirror<PortForward>) {
    forwards.ready().await;
    let named = mirror::stream(forwards.changes())
        .map(|forward| ObjectRef::new(&forward.spec.rig).within(&forward.namespace().unwrap_or_default()));
    let controller = rigs.controller().reconcile_on(machine_changes(&context)).reconcile_on(named);
    controller.run(reconcile, mirror::retry, Arc::new((context, forwards))).for_each(async |_| {}).await;
}

async fn reconcile(rig: Arc<Rig>, shared: Arc<(Arc<Context>, Mirror<PortForward>)>) -> Result<Action> {
    let (context, forwards) = &*shared;
    // Other surfaces listen only for the product itself.
    let listening = match rig.spec.surface == Surface::Terminal && is_open(&rig) {
        true => context.driver.network(&id_of(&*rig)).and_then(|network| network.listening),
        false => Some(Vec::new()),
    };
    let Some(listening) = listening else { return Ok(Action::await_change()) };

    let own =
        forwards.all().into_iter().filter(|it| Some(&it.spec.rig) == rig.metadata.name.as_ref() && rig.may_bind(&**it));
    let (automatic, declared): (Vec<_>, Vec<_>) = own.partition(|forward| forward.is_automatic());
    let [forwarded, declared] = [&automatic, &declared].map(|all| all.iter().map(|it| it.spec.port).collect());
    let (wanted, left_over) = plan(&listening, &declared, &forwarded);

    let api = context.records.beside::<PortForward>(&*rig);
    for stale in automatic.iter().filter(|forward| !wanted.contains(&forward.spec.port)) {
        ignoring_refusal(api.delete(&stale.name_any(), &DeleteParams::default()).await)?;
    }
    for port in wanted.difference(&forwarded) {
        ignoring_refusal(api.create(&PostParams::default(), &rig.automatic_forward(*port)).await)?;
    }
    let left_over = Some(left_over).filter(|ports| !ports.is_empty());
    let listening = Some(listening).filter(|ports| !ports.is_empty() && context.fleet.is_some());
    if rig.status.as_ref().is_some_and(|it| (&it.unforwarded_ports, &it.listening_ports) != (&left_over, &listening)) {
        context.records.set_status(&*rig, &json!({"unforwardedPorts": left_over, "listeningPorts": listening})).await?;
    }
    Ok(Action::await_change())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_port_never_takes_the_place_of_a_forwarded_one_and_a_declared_one_takes_no_place() {
        let (listening, forwarded) = (Vec::from_iter(1..=20), BTreeSet::from_iter(5..=20));
        assert_eq!(plan(&listening, &BTreeSet::new(), &forwarded), (forwarded.clone(), vec![1, 2, 3, 4]));
        assert_eq!(plan(&listening, &[2, 20].into(), &forwarded), ((5..20).chain([1]).collect(), vec![3, 4]));
    }
}
