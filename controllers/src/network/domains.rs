//! The DevDomain loop: the router serves each domain for the oldest record that asks for it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kube::ResourceExt;
use rigs_crds::{DevDomain, DevDomainSpec, Rig, Surface};
use rigs_ports::{Authority, Route, Router};

use super::{Rounds, Target, Verdict, is_open, listens_here, oldest_first};
use crate::Context;
use crate::mirror::Mirror;

pub async fn run(context: Arc<Context>, rigs: Mirror<Rig>, domains: Mirror<DevDomain>, home: PathBuf) {
    let (mut rounds, mut router) = (Rounds::of(&domains, &rigs, &context).await, Err(String::new()));
    loop {
        let mut all = oldest_first(&domains);
        // Times are whole seconds, so whoever has a domain already comes before any that seem as old.
        all.sort_by_key(|domain| domain.status.as_ref().is_none_or(|status| !is_url_of(domain, &status.http_url)));
        let mut holders = HashMap::new();
        all.iter().for_each(|record| _ = holders.entry(record.spec.domain.clone()).or_insert(record.clone()));
        // A browser reaches the domains of its workspace through its own host, wherever they listen.
        let browsers =
            rigs.matching(|rig| matches!(rig.spec.surface, Surface::Browser | Surface::Computer) && is_open(rig));
        let is_ours = |record: &DevDomain| listens_here(record, &record.spec.rig, &context, &rigs);
        all.retain(|record| is_ours(record) || browsers.iter().any(|rig| rig.namespace() == record.namespace()));
        if router.is_err() && !all.is_empty() {
            router = start_router(&home, all.iter().filter(|record| is_ours(record))).await;
            if let (Ok(router), Some(enforcer)) = (&router, context.egress.get()) {
                let _ = enforcer.portal.set(router.portal());
            }
        }
        let (mut routes, mut statuses) = (HashMap::new(), Vec::new());
        for record in &all {
            let DevDomainSpec { domain, rig, port } = &record.spec;
            let mut status = record.status.clone().unwrap_or_default();
            (status.http_url, status.https_url, status.observed_generation) = (None, None, record.metadata.generation);
            let holder = &holders[domain];
            let verdict = match &router {
                Err(cause) => Verdict(false, "CannotListen", cause.clone()),
                Ok(_) if !Arc::ptr_eq(holder, record) => taken(record, holder),
                Ok(router) => {
                    let ([http, https], target) = (router.ports(), Target::of(&**record, rig, &context, &rigs).await);
                    status.http_url = Some(format!("http://{domain}:{http}"));
                    status.https_url = Some(format!("https://{domain}:{https}"));
                    let verdict = judge(record, &target);
                    let machine = target.map(|it| (it.id.to_string(), it.door));
                    let machine = machine.map_err(|cause| format!("that is not there: {cause}"));
                    let label = format!("port {port} of the rig {rig}");
                    let workspace = record.namespace().unwrap_or_default();
                    routes.insert(domain.clone(), Route { label, workspace, port: *port, machine });
                    verdict
                }
            };
            verdict.record(&mut status.conditions, &**record);
            statuses.extend((is_ours(record) && record.status.as_ref() != Some(&status)).then_some((record, status)));
        }
        // The routes come first, so that a domain answers by the time that it says so.
        let mut is_done = router.as_ref().map(|router| router.serve(routes)).is_ok() || all.is_empty();
        is_done &= context.fleet.is_none() || all.iter().all(|it| rigs.beside(&**it, &it.spec.rig).is_some());
        for (record, status) in statuses {
            is_done &= context.records.set_status(&**record, &status).await.is_ok();
        }
        rounds.next(is_done).await;
    }
}

fn is_url_of(record: &DevDomain, url: &Option<String>) -> bool {
    url.as_ref().is_some_and(|url| url.contains(&format!("//{}:", record.spec.domain)))
}

/// On the ports that the records name from the last daemon's time, so that bookmarks keep working.
async fn start_router(home: &Path, records: impl Iterator<Item = &Arc<DevDomain>>) -> Result<Router, String> {
    let port = |url: &Option<String>| url.as_ref()?.rsplit_once(':')?.1.parse().ok();
    let mut statuses = records.filter_map(|record| record.status.as_ref());
    let last_ports = statuses.find_map(|status| Some([port(&status.http_url)?, port(&status.https_url)?]));
    async { Router::start(Authority::of(home)?, last_ports).await }.await.map_err(|error| format!("{error:#}"))
}

/// Nothing is told of another workspace.
fn taken(record: &DevDomain, holder: &DevDomain) -> Verdict {
    let holder = match holder.namespace() == record.namespace() {
        true => format!("devdomain/{}; delete that, or", holder.name_any()),
        false => "another workspace;".to_owned(),
    };
    Verdict(false, "Taken", format!("{} is taken by {holder} choose another name", record.spec.domain))
}

fn judge(record: &DevDomain, target: &Result<Target, String>) -> Verdict {
    let DevDomainSpec { rig, port, .. } = &record.spec;
    let was_ready = record.status.as_ref().is_some_and(|status| rigs_crds::is_ready(&status.conditions));
    match target.as_ref().map(|target| &target.listening) {
        Err(waiting) => Verdict(false, "Waiting", waiting.clone()),
        // A guest that has slept since before this daemon started has not been asked.
        Ok(ports) if ports.as_ref().map_or(was_ready, |ports| ports.contains(port)) => {
            Verdict(true, "Serving", String::new())
        }
        Ok(_) => Verdict(false, "PortDown", format!("nothing listens on port {port} of the rig {rig} yet")),
    }
}
