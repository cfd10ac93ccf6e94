//! Who leads: the holder of one Lease. No clocks are compared; a Lease has lapsed once it has been seen unchanged for
//! its duration. Two leaders at once waste work and do no harm, since each of their writes fails on a changed record.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ObjectMeta;
use kube::{Api, Result};
use tokio::time::Instant;

use super::Enrolment;
use super::liveness::duration_of;
use super::membership::held_now;

const LEASE: &str = "leader";

#[derive(Default)]
pub struct Candidate {
    /// With since when it has been so.
    seen: Option<(Lease, Instant)>,
    leads_until: Option<Instant>,
}

fn is_open_to(name: &str, lease: &Lease, unchanged_for: Duration) -> bool {
    let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref());
    holder.is_none_or(|holder| holder == name) || unchanged_for >= duration_of(lease)
}

impl Candidate {
    pub fn leads(&self) -> bool {
        self.leads_until.is_some_and(|end| Instant::now() < end)
    }

    pub async fn campaign(&mut self, api: &Api<Lease>, me: &Enrolment) -> Result<()> {
        let (began, spec) = (Instant::now(), Some(held_now(me)));
        let written = match api.get_opt(LEASE).await? {
            None => {
                let metadata = ObjectMeta { name: Some(LEASE.to_owned()), ..ObjectMeta::default() };
                api.create(&Default::default(), &Lease { metadata, spec }).await
            }
            Some(lease) => {
                self.seen.take_if(|(seen, _)| *seen != lease);
                let (_, since) = self.seen.get_or_insert((lease.clone(), Instant::now()));
                if !is_open_to(&me.name, &lease, since.elapsed()) {
                    self.leads_until = None;
                    return Ok(());
                }
                api.replace(LEASE, &Default::default(), &Lease { spec, ..lease }).await
            }
        };
        match written {
            Ok(lease) => (self.seen, self.leads_until) = (Some((lease, began)), Some(began + me.lease)),
            Err(kube::Error::Api(status)) if status.is_conflict() || status.is_already_exists() => {
                self.leads_until = None
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub async fn resign(self, api: &Api<Lease>) {
        if let (true, Some((lease, _))) = (self.leads(), self.seen) {
            let _ = api.replace(LEASE, &Default::default(), &Lease { spec: None, ..lease }).await;
        }
    }
}
