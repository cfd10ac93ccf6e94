//! Why an action was not taken, or did not work.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use rigs_records::ApiError;
use rigs_verbs::fence;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    InvalidAction,
    Denied,
    /// Denied for now.
    OverTheRate,
    /// A person has been asked and has not answered yet.
    ApprovalPending,
    ControlHeld,
    NotFound,
    RigClosed,
    /// Its spec keeps it parked or hibernated.
    RigAsleep,
    Unsupported,
    /// It is still starting, and asking again will work.
    Provisioning,
    /// It is waking or does not answer, and asking again may work.
    NotReady,
    Timeout,
    /// It was let through, and failed in the guest.
    Failed,
    Unavailable,
}

impl Code {
    pub fn describe(self) -> (&'static str, StatusCode) {
        match self {
            Self::InvalidAction => ("invalidAction", StatusCode::BAD_REQUEST),
            Self::Denied => ("denied", StatusCode::FORBIDDEN),
            Self::OverTheRate => ("denied", StatusCode::TOO_MANY_REQUESTS),
            Self::ApprovalPending => ("approvalPending", StatusCode::FORBIDDEN),
            Self::ControlHeld => ("controlHeld", StatusCode::LOCKED),
            Self::NotFound => ("notFound", StatusCode::NOT_FOUND),
            Self::RigClosed => ("rigClosed", StatusCode::GONE),
            Self::RigAsleep => ("rigAsleep", StatusCode::CONFLICT),
            Self::Unsupported => ("unsupported", StatusCode::UNPROCESSABLE_ENTITY),
            Self::Provisioning => (rigs_client::STILL_PROVISIONING, StatusCode::SERVICE_UNAVAILABLE),
            Self::NotReady => (rigs_client::NOT_READY, StatusCode::SERVICE_UNAVAILABLE),
            Self::Timeout => ("timeout", StatusCode::GATEWAY_TIMEOUT),
            Self::Failed => ("failed", StatusCode::UNPROCESSABLE_ENTITY),
            Self::Unavailable => ("unavailable", StatusCode::SERVICE_UNAVAILABLE),
        }
    }

    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { code: self, message: message.into(), quoted: None, seq: None }
    }
}

#[derive(Debug)]
pub struct Refusal {
    pub code: Code,
    /// Our own words.
    pub message: String,
    /// Words that may be the guest's.
    pub quoted: Option<String>,
    /// Its row in the audit log.
    pub seq: Option<u64>,
}

impl Refusal {
    pub fn quoting(self, text: impl Into<String>) -> Self {
        Self { quoted: Some(text.into()).filter(|text| !text.is_empty()), ..self }
    }

    pub fn control_held(holder: String) -> Self {
        let way_out = "actions that only observe still work; wait until it is released";
        Code::ControlHeld.because(format!("{holder} holds control of this rig; {way_out}"))
    }

    pub fn for_a_person(&self) -> String {
        self.quoted.iter().fold(self.message.clone(), |message, quoted| format!("{message}: {quoted}"))
    }

    /// As the action API gives it, for a model to read.
    pub fn to_json(&self) -> Value {
        let quoted = self.quoted.as_ref().map(|text| format!(":\n{}", fence::around(text))).unwrap_or_default();
        let mut answer = json!({"ok": false, "error": {"code": self.code.describe().0, "message": format!("{}{quoted}", self.message)}});
        self.seq.inspect(|seq| answer["seq"] = json!(seq));
        answer
    }
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.is_invalid() => Code::InvalidAction.because(status.message),
            kube::Error::Api(status) if status.is_not_found() => Code::NotFound.because(status.message),
            kube::Error::Api(status) => Code::Unavailable.because(status.message),
            error => Code::Unavailable.because(format!("cannot reach the records: {error}")),
        }
    }
}

/// As a Kubernetes `Status`, like every other refusal that `rigctl` gets.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (reason, status) = self.code.describe();
        ApiError::new(status, reason, self.for_a_person()).into_response()
    }
}
