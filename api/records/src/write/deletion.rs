//! A request to delete: its options and preconditions.

use std::sync::Arc;

use axum::body::Body;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1 as meta, jiff::Timestamp};
use rigs_crds::Kind;
use rigs_store::{Key, Record, Transaction, View};

use super::{
    admission, body,
    cascade::{self, FOREGROUND, ORPHAN},
    lifecycle::{is_deleting, workspace_key},
};
use crate::{ApiError, Result, request::Call};

const WORKSPACE_GRACE_SECONDS: i64 = 10;

pub(super) struct DeleteOptions {
    preconditions: meta::Preconditions,
    /// The finalizer that stands for the propagation policy; none for `Background`.
    finalizer: Option<&'static str>,
}

impl DeleteOptions {
    /// The options may be in the query or in the body. A dry run in the body is noted in `call`.
    pub async fn read(call: &mut Call, body: Body) -> Result<Self> {
        let bytes = body::read(body).await?;
        let mut options = meta::DeleteOptions::default();
        if !bytes.is_empty() {
            options = serde_json::from_value(body::parse(&bytes)?)
                .map_err(|cause| ApiError::bad_request(format!("the body is not DeleteOptions: {cause}")))?;
        }
        call.options.dry_run |= options.dry_run.is_some_and(|stages| !stages.is_empty());
        let finalizer = match options.propagation_policy.as_deref().or(call.options.propagation_policy.as_deref()) {
            None if options.orphan_dependents == Some(true) => Some(ORPHAN),
            None | Some("Background") => None,
            Some("Foreground") => Some(FOREGROUND),
            Some("Orphan") => Some(ORPHAN),
            Some(other) => {
                let message = format!("propagationPolicy cannot be {other:?}; use Background, Foreground or Orphan");
                return Err(ApiError::unprocessable(message));
            }
        };
        Ok(Self { preconditions: options.preconditions.unwrap_or_default(), finalizer })
    }
}

/// Returns the record as it was marked for deletion, or `None` if nothing held it.
pub(super) fn delete(
    transaction: &mut Transaction,
    kind: &Kind,
    stored: &Record,
    options: &DeleteOptions,
) -> Result<Option<Arc<Record>>> {
    let (record, meta::Preconditions { uid, resource_version }) = (stored.value(), &options.preconditions);
    admission::require_same(kind, &record, uid.as_deref(), resource_version.as_deref())?;
    if is_deleting(&record) {
        return Ok(transaction.get(&stored.key));
    }
    cascade::start(transaction, stored, options.finalizer)
}

/// `kubectl delete -f` deletes a workspace and then the records in it, which a cluster leaves in place for some
/// seconds. Here they go at once, so for that long a request to delete one counts as done.
pub(super) fn just_went_with_its_workspace(view: &View, key: &Key) -> Option<Arc<Record>> {
    if key.namespace().is_empty() || view.get(key).is_some() {
        return None;
    }
    let last_version =
        |key: &Key| view.history().rfind(|change| change.record.key == *key).map(|change| change.record.clone());
    let workspace = workspace_key(key.namespace());
    let workspace = view.get(&workspace).or_else(|| last_version(&workspace))?.value();
    let since: Timestamp = workspace["metadata"]["deletionTimestamp"].as_str()?.parse().ok()?;
    last_version(key).filter(|_| Timestamp::now().as_second() - since.as_second() < WORKSPACE_GRACE_SECONDS)
}
