//! The RigApproval loop: a yes to a host or a domain becomes a record that the rig owns, and dead questions go.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::runtime::controller::Action;
use kube::{Resource, ResourceExt, Result};
use rigs_crds::{
    ApprovalPhase, DevDomain, DevDomainSpec, EgressAllowlist, EgressAllowlistSpec, EgressRule, FAILED, Grant, READY,
    Rig, RigApproval, is_ready, set_condition,
};
use serde::Serialize;

use crate::mirror::{self, Mirror};
use crate::records::Namespaced;
use crate::{Context, phase_of};

/// An expired question stays this long, so that people can see what they missed.
const KEPT: Duration = Duration::from_secs(24 * 3600);
const RECHECK: Duration = Duration::from_secs(60);
const AWAIT_GRANT: Duration = Duration::from_millis(20);

pub async fn run(context: Arc<Context>, approvals: Mirror<RigApproval>, rigs: Mirror<Rig>) {
    let controller = approvals.controller().reconcile_on(approvals.naming(&rigs, |it| it.spec.rig.as_deref()));
    controller.run(reconcile, mirror::retry, context).for_each(async |_| {}).await;
}

/// Whether its rig has ended since it was asked. A question about a closed rig, such as for a fetch, stands.
async fn is_moot(context: &Context, approval: &RigApproval) -> Result<bool> {
    let Some(name) = &approval.spec.rig else { return Ok(false) };
    let Some(rig) = context.records.beside::<Rig>(approval).get_opt(name).await? else { return Ok(true) };
    let (asked, ended) = (approval.creation_timestamp(), rig.status.as_ref().and_then(|it| it.closed_at.clone()));
    Ok(asked <= ended || asked < rig.creation_timestamp())
}

async fn reconcile(approval: Arc<RigApproval>, context: Arc<Context>) -> Result<Action> {
    let (approval, now) = (&*approval, Timestamp::now());
    let left = approval.spec.expires_at.0.duration_since(now);
    let is_old = left.is_negative() && left.unsigned_abs() > KEPT;
    if is_old || (approval.spec.phase(now) == ApprovalPhase::Pending && is_moot(&context, approval).await?) {
        let only_this =
            DeleteParams::default().preconditions(Preconditions { uid: approval.uid(), resource_version: None });
        context.records.beside::<RigApproval>(approval).delete(&approval.name_any(), &only_this).await?;
        return Ok(Action::await_change());
    }
    let mut status = approval.status.clone().unwrap_or_default();
    let was_settled = is_ready(&status.conditions);
    (status.phase, status.observed_generation) = (approval.spec.phase(now), approval.metadata.generation);
    let mut recheck = if left.is_positive() { left.unsigned_abs().min(RECHECK) } else { RECHECK };
    let (ready, reason, message) = match (status.phase, &approval.spec.grant) {
        (ApprovalPhase::Pending, _) => (false, "Pending", "waiting for a person to answer"),
        (ApprovalPhase::Expired, _) => (was_settled, "Expired", ""),
        // Once only: a grant that a person has deleted since stays deleted.
        (ApprovalPhase::Approved, Some(grant)) if !was_settled => match give(&context, approval, grant).await? {
            Some(true) => (true, "Answered", ""),
            Some(false) => {
                recheck = AWAIT_GRANT;
                (false, "Granting", "")
            }
            None => (false, FAILED, "the rig that asked is gone"),
        },
        (ApprovalPhase::Approved | ApprovalPhase::Denied, _) => (true, "Answered", ""),
    };
    set_condition(&mut status.conditions, READY, ready, reason, message, status.observed_generation);
    if approval.status.as_ref() != Some(&status) {
        context.records.set_status(approval, &status).await?;
    }
    Ok(Action::requeue(recheck))
}

/// Whether the grant's own controller has seen it. `None` if the rig is gone.
async fn give(context: &Context, approval: &RigApproval, grant: &Grant) -> Result<Option<bool>> {
    let (name, rig_name) = (format!("approval-{}", approval.name_any()), approval.spec.rig.clone().unwrap_or_default());
    let rig = context.records.beside::<Rig>(approval).get_opt(&rig_name).await?;
    let Some(rig) = rig.filter(|rig| rig.uid().as_ref() == Some(&grant.rig_uid) && !phase_of(rig).is_final()) else {
        return Ok(None);
    };
    Ok(Some(match grant.domain.clone() {
        Some(domain) => {
            let record =
                DevDomain::new(&name, DevDomainSpec { domain, rig: rig_name, port: grant.port.unwrap_or_default() });
            ensure(context, &rig, record).await?.status.is_some()
        }
        None => {
            let rule = EgressRule {
                host: grant.host.clone(),
                ports: grant.port.into_iter().collect(),
                ..EgressRule::default()
            };
            let spec = EgressAllowlistSpec { rig: Some(rig_name), rig_selector: None, allow: vec![rule] };
            ensure(context, &rig, EgressAllowlist::new(&name, spec)).await?.status.is_some()
        }
    }))
}

async fn ensure<K: Namespaced + Serialize>(context: &Context, rig: &Rig, mut record: K) -> Result<K> {
    record.meta_mut().owner_references = rig.owner_ref(&()).map(|owner| vec![owner]);
    let api = context.records.beside::<K>(rig);
    match api.get_opt(&record.name_any()).await? {
        Some(existing) => Ok(existing),
        None => api.create(&PostParams::default(), &record).await,
    }
}
