//! This host's RigHost, which says that it belongs to the fleet, and its Lease, which says that it is alive.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference};
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, Patch};
use kube::{Api, Client, ResourceExt};
use rigs_crds::{API_VERSION, HOST_LABEL, RigHost};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};

use super::election::Candidate;
use super::{Enrolment, Fleet, NAMESPACE, placement, strays};
use crate::Context;
use crate::records::ignoring_refusal;

const RENEWALS_PER_LEASE: u32 = 4;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Standing {
    #[default]
    Member,
    Leaving,
    Left,
    /// Its RigHost was deleted, and another data directory has taken the name.
    Ousted,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the host name {0} belongs to another data directory; choose another --host-name, or if that host is gone for \
     good, delete the RigHost {0}, which fails its rigs"
)]
struct NameTaken(String);

pub fn leases(client: &Client) -> Api<Lease> {
    Api::namespaced(client.clone(), NAMESPACE)
}

pub fn lease_name(host: &str) -> String {
    format!("host-{host}")
}

pub fn held_now(by: &Enrolment) -> LeaseSpec {
    LeaseSpec {
        holder_identity: Some(by.name.clone()),
        lease_duration_seconds: Some(by.lease.as_secs().try_into().unwrap_or(i32::MAX)),
        renew_time: Some(MicroTime(Timestamp::now())),
        ..LeaseSpec::default()
    }
}

/// Makes the RigHost, or claims one that an admin has prepared. Returns its uid.
pub async fn register(client: &Client, enrolment: &Enrolment) -> Result<String> {
    let (hosts, Enrolment { name, peer, .. }) = (Api::<RigHost>::all(client.clone()), enrolment);
    loop {
        let host = match hosts.get_opt(name).await.context("cannot read the cluster's RigHosts")? {
            Some(host) => host,
            None => match hosts.create(&Default::default(), &RigHost::new(name, Default::default())).await {
                Err(kube::Error::Api(status)) if status.is_already_exists() => continue,
                Err(kube::Error::Api(status)) if status.is_not_found() => {
                    anyhow::bail!("the cluster does not have the CRDs; run `kubectl apply -f crds/yaml`")
                }
                created => created.context("cannot create this host's RigHost")?,
            },
        };
        if host.status.iter().flat_map(|status| &status.peer).any(|other| other.fingerprint != peer.fingerprint) {
            return Err(NameTaken(name.clone()).into());
        }
        // Of two daemons that race for the name, one loses here.
        let claim = json!({"metadata": {"resourceVersion": host.resource_version()}, "status": {"peer": peer}});
        match hosts.patch_status(name, &Default::default(), &Patch::Merge(claim)).await {
            Err(kube::Error::Api(status)) if status.is_conflict() => continue,
            claimed => drop(claimed.context("cannot write this host's status")?),
        }
        let mut own = json!({"metadata": {"labels": {HOST_LABEL: name}}});
        if enrolment.allow_emulation {
            own["spec"] = json!({"allowEmulation": true});
        }
        hosts.patch(name, &Default::default(), &Patch::Merge(own)).await.context("cannot label this host")?;
        return Ok(host.uid().unwrap_or_default());
    }
}

pub async fn renew(client: &Client, enrolment: &Enrolment, uid: &str) -> Result<()> {
    let (api, name) = (leases(client), lease_name(&enrolment.name));
    let owner = OwnerReference {
        api_version: API_VERSION.into(),
        kind: "RigHost".into(),
        name: enrolment.name.clone(),
        uid: uid.to_owned(),
        ..OwnerReference::default()
    };
    let metadata =
        ObjectMeta { name: Some(name.clone()), owner_references: Some(vec![owner]), ..ObjectMeta::default() };
    let lease = Lease { metadata, spec: Some(held_now(enrolment)) };
    let renewed = match api.patch(&name, &Default::default(), &Patch::Merge(&lease)).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => {
            let metadata = ObjectMeta { name: Some(NAMESPACE.to_owned()), ..ObjectMeta::default() };
            let namespace = Namespace { metadata, ..Namespace::default() };
            ignoring_refusal(Api::all(client.clone()).create(&Default::default(), &namespace).await)?;
            api.create(&Default::default(), &lease).await
        }
        renewed => renewed,
    };
    renewed.map(drop).with_context(|| format!("cannot renew the Lease {name} in {NAMESPACE}"))
}

impl Fleet {
    /// Keeps this host in the fleet, and runs the leader's loops for as long as it leads.
    pub(crate) async fn take_part(self: Arc<Self>, context: Arc<Context>) {
        let (mut candidate, mut standing) = (Candidate::default(), self.standing.subscribe());
        let (mut beats, mut leading, mut is_cut_off) =
            (interval(self.enrolment.lease / RENEWALS_PER_LEASE), None, false);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! { _ = beats.tick() => {}, _ = standing.changed() => break }
            let beat = timeout(self.enrolment.lease / 2, self.beat(&mut candidate)).await;
            match beat.context("it does not answer").flatten() {
                Ok(()) if std::mem::take(&mut is_cut_off) => {
                    tracing::info!("the cluster answers again");
                    self.watches.restart();
                }
                Ok(()) => {}
                Err(error) if error.is::<NameTaken>() => {
                    tracing::error!("{error}");
                    self.standing.send_replace(Standing::Ousted);
                    return;
                }
                Err(_) if is_cut_off => {}
                Err(error) => {
                    tracing::warn!("lost the cluster; the rigs go on under the last known rules: {error:#}");
                    is_cut_off = true;
                }
            }
            if candidate.leads() != leading.is_some() {
                tracing::info!(leads = candidate.leads(), "leadership changed");
                leading = candidate.leads().then(|| self.lead(&context));
            }
            self.directory.forget_unused();
        }
        drop(leading);
        let (api, own) = (leases(&self.watches.client), lease_name(self.host_name()));
        let _ = tokio::join!(candidate.resign(&api), async { api.delete(&own, &Default::default()).await });
        self.standing.send_replace(Standing::Left);
    }

    async fn beat(&self, candidate: &mut Candidate) -> Result<()> {
        let client = &self.watches.client;
        if !self.mirrors.hosts.get(None, self.host_name()).is_some_and(|host| self.is(&host)) {
            let uid = register(client, &self.enrolment).await?;
            *self.uid.lock().unwrap() = uid;
        }
        let uid = self.uid.lock().unwrap().clone();
        renew(client, &self.enrolment, &uid).await?;
        *self.last_contact.lock().unwrap() = Instant::now();
        Ok(candidate.campaign(&leases(client), &self.enrolment).await?)
    }

    fn lead(self: &Arc<Self>, context: &Arc<Context>) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        let rigs = self.watches.all(&mut tasks);
        crate::start_hostless(context, &self.watches, &self.mirrors, &rigs, &mut tasks);
        strays::start(context, self, &rigs, &mut tasks);
        placement::start(context, self, rigs, &mut tasks);
        tasks
    }

    /// Takes no more rigs, and lets another host lead at once. The RigHost stays.
    pub async fn leave(&self) {
        if self.standing.send_if_modified(|it| (*it == Standing::Member).then(|| *it = Standing::Leaving).is_some()) {
            let mut standing = self.standing.subscribe();
            let _ = timeout(super::CATCH_UP, standing.wait_for(|it| *it != Standing::Leaving)).await;
        }
    }

    /// Resolves if this host's RigHost was deleted and its name has gone to another.
    pub async fn ousted(&self) {
        let _ = self.standing.subscribe().wait_for(|it| *it == Standing::Ousted).await;
    }
}
