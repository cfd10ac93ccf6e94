//! Merge patches (RFC 7386) and JSON patches (RFC 6902).

use axum::body::Body;
use json_patch::PatchOperation;
use serde_json::Value;

use super::body;
use crate::{ApiError, Result, limits, request::Call};

pub(crate) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";
const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
const SERVER_SIDE_APPLY: &str = "application/apply-patch+yaml";

pub(super) enum Patch {
    Merge(Value),
    Json(Vec<PatchOperation>),
}

impl Patch {
    pub async fn read(call: &Call, body: Body) -> Result<Self> {
        let unsupported = |what: &str| {
            ApiError::unsupported_media(format!("{what} is not supported; send {MERGE_PATCH} or {JSON_PATCH}"))
        };
        let bytes = body::read(body).await?;
        match call.content_type.as_str() {
            MERGE_PATCH => match body::parse(&bytes)? {
                patch @ Value::Object(_) => Ok(Self::Merge(patch)),
                _ => Err(ApiError::bad_request("a merge patch must be a JSON object")),
            },
            JSON_PATCH => Self::json(body::parse(&bytes)?),
            // kubectl sends these for the built-in kinds.
            STRATEGIC_PATCH if !call.kind.is_custom() => match body::parse(&bytes)? {
                patch if means_the_same_as_merge(&patch) => Ok(Self::Merge(patch)),
                _ => Err(unsupported("a strategic merge of lists")),
            },
            SERVER_SIDE_APPLY => Err(unsupported("server-side apply")),
            other => Err(unsupported(&format!("{other:?}"))),
        }
    }

    fn json(operations: Value) -> Result<Self> {
        let operations: Vec<_> = serde_json::from_value(operations)
            .map_err(|cause| ApiError::bad_request(format!("the body is not a JSON patch: {cause}")))?;
        if operations.len() > limits::PATCH_OPERATIONS {
            return Err(ApiError::too_large(format!(
                "a patch may have at most {} operations",
                limits::PATCH_OPERATIONS
            )));
        }
        Ok(Self::Json(operations))
    }

    pub fn apply(self, mut record: Value) -> Result<Value> {
        match self {
            Self::Merge(patch) => json_patch::merge(&mut record, &patch),
            Self::Json(operations) => {
                let mut carried_bytes = 0;
                for operation in operations {
                    apply_operation(&mut record, operation, &mut carried_bytes)?;
                }
            }
        }
        Ok(record)
    }
}

fn apply_operation(record: &mut Value, operation: PatchOperation, carried_bytes: &mut usize) -> Result<()> {
    let source = match &operation {
        // Kubernetes lets an absent field pass as null, and kube's finalizer helper relies on that.
        PatchOperation::Test(test) if test.value.is_null() && record.pointer(test.path.as_str()).is_none() => {
            return Ok(());
        }
        PatchOperation::Copy(copy) => record.pointer(copy.from.as_str()),
        PatchOperation::Move(move_) => record.pointer(move_.from.as_str()),
        _ => None,
    };
    // Each copy can double the record's size, and each move its depth.
    if let Some(source) = source {
        *carried_bytes += source.to_string().len();
        if *carried_bytes > limits::RECORD_BYTES {
            return Err(body::too_large());
        }
    }
    let value = match &operation {
        PatchOperation::Add(add) => Some(&add.value),
        PatchOperation::Replace(replace) => Some(&replace.value),
        _ => source,
    };
    let levels_left = limits::NESTING.checked_sub(operation.path().count());
    if !levels_left.is_some_and(|levels| value.is_none_or(|value| body::nests_within(value, levels))) {
        return Err(ApiError::bad_request(format!("the patch nests deeper than the limit of {}", limits::NESTING)));
    }
    json_patch::patch_unsafe(record, &[operation])
        .map_err(|cause| ApiError::unprocessable(format!("the patch failed at {}: {}", cause.path, cause.kind)))
}

/// A strategic patch differs from a merge patch only in lists and in `$` directives.
fn means_the_same_as_merge(patch: &Value) -> bool {
    match patch {
        Value::Array(_) => false,
        Value::Object(fields) => {
            fields.iter().all(|(name, value)| !name.starts_with('$') && means_the_same_as_merge(value))
        }
        _ => true,
    }
}
