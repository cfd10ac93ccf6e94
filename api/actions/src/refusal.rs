//! Why an action was not taken.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use rigs_records::ApiError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    InvalidAction,
    NotFound,
    RigClosed,
    /// Its spec keeps it parked or hibernated.
    RigAsleep,
    /// It is still starting, and asking again will work.
    Provisioning,
    Timeout,
    Unavailable,
}

impl Code {
    pub fn describe(self) -> (&'static str, StatusCode) {
        match self {
            Self::InvalidAction => ("invalidAction", StatusCode::BAD_REQUEST),
            Self::NotFound => ("notFound", StatusCode::NOT_FOUND),
            Self::RigClosed => ("rigClosed", StatusCode::GONE),
            Self::RigAsleep => ("rigAsleep", StatusCode::CONFLICT),
            Self::Provisioning => (rigs_client::STILL_PROVISIONING, StatusCode::SERVICE_UNAVAILABLE),
            Self::Timeout => (rigs_client::TIMED_OUT, StatusCode::GATEWAY_TIMEOUT),
            Self::Unavailable => ("unavailable", StatusCode::SERVICE_UNAVAILABLE),
        }
    }

    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { code: self, message: message.into() }
    }
}

#[derive(Debug)]
pub struct Refusal {
    pub code: Code,
    pub message: String,
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        Code::Unavailable.because(format!("cannot read the rig's record: {error}"))
    }
}

/// As a Kubernetes `Status`, like every other refusal that `rigctl` gets.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (reason, status) = self.code.describe();
        ApiError::new(status, reason, self.message).into_response()
    }
}
