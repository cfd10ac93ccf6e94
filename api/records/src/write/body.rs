//! Reads a request's body within the limits on size and nesting.

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use serde_json::Value;

use crate::{ApiError, Result, limits, request::Call};

pub(super) async fn read_record(call: &Call, body: Body) -> Result<Value> {
    match call.content_type.as_str() {
        "" | "application/json" => parse(&read(body).await?),
        other => Err(ApiError::unsupported_media(format!("{other:?} is not accepted; send application/json"))),
    }
}

pub(super) async fn read(body: Body) -> Result<Bytes> {
    if body.size_hint().lower() > limits::RECORD_BYTES as u64 {
        return Err(too_large());
    }
    // The only other way to fail is a client that has gone, and hears nothing.
    axum::body::to_bytes(body, limits::RECORD_BYTES).await.map_err(|_| too_large())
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
