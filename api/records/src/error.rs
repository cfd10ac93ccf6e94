//! Refusals, sent as the `Status` objects that Kubernetes clients know.

use std::fmt::Display;

use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode, header::RETRY_AFTER};
use rigs_crds::{Fault, Kind, Problem};
use rigs_store::{Compacted, Revision};
use serde_json::{Value, json};

/// Keeps the answer to a hostile record smaller than the record.
const MOST_FAULTS: usize = 100;

#[derive(Debug)]
pub struct ApiError {
    code: StatusCode,
    reason: &'static str,
    message: String,
    details: Value,
}

impl ApiError {
    /// `reason` is one of the `StatusReason` words of Kubernetes.
    pub fn new(code: StatusCode, reason: &'static str, message: impl Into<String>) -> Self {
        Self { code, reason, message: message.into(), details: json!({}) }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequest", message)
    }

    pub fn no_such_path() -> Self {
        Self::new(StatusCode::NOT_FOUND, "NotFound", "the server could not find the requested resource")
    }

    pub fn too_many_requests(message: impl Into<String>) -> Self {
        let details = json!({"retryAfterSeconds": 1});
        Self { details, ..Self::new(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", message) }
    }

    pub(crate) fn method_not_allowed(method: &Method) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", format!("{method} is not allowed on this path"))
    }

    pub(crate) fn too_large(message: impl Into<String>) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge", message)
    }

    pub(crate) fn unsupported_media(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "UnsupportedMediaType", message)
    }

    pub(crate) fn unprocessable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", message)
    }

    pub(crate) fn not_found(kind: &Kind, name: &str) -> Self {
        Self::about(StatusCode::NOT_FOUND, "NotFound", kind, name, "not found")
    }

    pub(crate) fn already_exists(kind: &Kind, name: &str) -> Self {
        Self::about(StatusCode::CONFLICT, "AlreadyExists", kind, name, "already exists")
    }

    pub(crate) fn conflict(kind: &Kind, name: &str, why: impl Display) -> Self {
        Self::about(StatusCode::CONFLICT, "Conflict", kind, name, format_args!("was not changed: {why}"))
    }

    pub(crate) fn forbidden(kind: &Kind, name: &str, why: impl Display) -> Self {
        Self::about(StatusCode::FORBIDDEN, "Forbidden", kind, name, format_args!("is forbidden: {why}"))
    }

    fn about(code: StatusCode, reason: &'static str, kind: &Kind, name: &str, what: impl Display) -> Self {
        let resource = format!("{}.{}", kind.plural, kind.group());
        let message = format!("{} {name:?} {what}", resource.trim_end_matches('.'));
        Self { code, reason, message, details: details(kind, name) }
    }

    /// An unknown field makes it a 400, as strict decoding does in Kubernetes; but all faults are named either way.
    pub(crate) fn invalid(kind: &Kind, name: &str, faults: &[Fault]) -> Self {
        let shown = || faults.iter().take(MOST_FAULTS);
        let causes = shown().map(|Fault { path, problem, message }| {
            let reason = match problem {
                Problem::Missing | Problem::Misspelt => "FieldValueRequired",
                Problem::WrongType => "FieldValueTypeInvalid",
                Problem::NotSupported => "FieldValueNotSupported",
                Problem::UnknownField | Problem::Invalid => "FieldValueInvalid",
            };
            json!({"reason": reason, "field": path.to_string(), "message": message})
        });
        let mut details = details(kind, name);
        details["kind"] = kind.name.into();
        details["causes"] = causes.collect();
        let all = shown().map(Fault::to_string).collect::<Vec<_>>().join("; ");
        let message = format!("{} {name:?} is invalid: {all}", kind.name);
        let unknown = faults.iter().any(|fault| fault.problem == Problem::UnknownField);
        Self { details, ..if unknown { Self::bad_request(message) } else { Self::unprocessable(message) } }
    }

    pub(crate) fn from_the_future(asked: Revision, current: Revision) -> Self {
        let message = format!("Too large resource version: {asked}, current: {current}");
        let cause = json!({"reason": "ResourceVersionTooLarge", "message": "Too large resource version"});
        let details = json!({"causes": [cause], "retryAfterSeconds": 1});
        Self { details, ..Self::new(StatusCode::GATEWAY_TIMEOUT, "Timeout", message) }
    }

    pub(crate) fn expired(message: impl Into<String>) -> Self {
        Self::new(StatusCode::GONE, "Expired", message)
    }

    pub(crate) fn to_status(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "code": self.code.as_u16(),
            "reason": self.reason,
            "message": self.message,
            "details": self.details,
        })
    }
}

pub(crate) fn details(kind: &Kind, name: &str) -> Value {
    let mut details = json!({"name": name, "kind": kind.plural});
    if !kind.group().is_empty() {
        details["group"] = kind.group().into();
    }
    details
}

impl From<Compacted> for ApiError {
    fn from(Compacted { oldest }: Compacted) -> Self {
        Self::expired(format!("too old resource version: the history starts at {oldest}; list again"))
    }
}

impl From<rigs_store::Error> for ApiError {
    fn from(error: rigs_store::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = crate::json_response(self.code, self.to_status().to_string());
        if let Some(seconds) = self.details["retryAfterSeconds"].as_u64() {
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        response
    }
}
