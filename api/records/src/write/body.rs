//! Reads a request's body within the limits on size and nesting.

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use rigs_crds::Kind;
use serde_json::Value;

use super::protobuf;
use crate::{ApiError, Result, limits, request::Call};

/// Many clients send all before they read, and would see a broken pipe in place of an early refusal.
const READ_BEFORE_REFUSING: usize = 8 * limits::RECORD_BYTES;

pub(crate) async fn read_record(call: &Call, body: Body) -> Result<Value> {
    match call.content_type.as_str() {
        "" | "application/json" => parse(&read(body).await?),
        protobuf::MEDIA_TYPE if call.kind == Kind::namespace() && call.name.is_none() => {
            protobuf::decode_new_namespace(&read(body).await?)
        }
        other => Err(ApiError::unsupported_media(format!("{other:?} is not accepted; send application/json"))),
    }
}

pub async fn read(body: Body) -> Result<Bytes> {
    if body.size_hint().lower() > READ_BEFORE_REFUSING as u64 {
        return Err(too_large());
    }
    // The only other way to fail is a client that has gone, and hears nothing.
    let bytes = axum::body::to_bytes(body, READ_BEFORE_REFUSING).await.ok();
    bytes.filter(|bytes| bytes.len() <= limits::RECORD_BYTES).ok_or_else(too_large)
}

pub(super) fn parse(bytes: &[u8]) -> Result<Value> {
    let too_deep = || ApiError::bad_request(format!("the body nests deeper than the limit of {}", limits::NESTING));
    match serde_json::from_slice(bytes) {
        Ok(value) if nests_within(&value, limits::NESTING) => Ok(value),
        Ok(_) => Err(too_deep()),
        Err(cause) if cause.to_string().starts_with("recursion limit") => Err(too_deep()),
        Err(cause) => Err(ApiError::bad_request(format!("the body is not JSON: {cause}"))),
    }
}

pub(super) fn nests_within(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| nests_within(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|field| nests_within(field, levels - 1)),
        _ => true,
    }
}

pub(super) fn too_large() -> ApiError {
    ApiError::too_large(format!("the record is larger than the limit of {} MiB", limits::RECORD_BYTES >> 20))
}
