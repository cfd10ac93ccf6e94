//! The records of Rigs: their types, defaults and validation.
//!
//! The Rust types are the one source. The CRDs, the validation in the daemon and in `rigctl apply`, `rigctl explain`
//! and the field reference are all derived from them. Defaults are methods, such as [`RigSpec::memory`], and are never
//! stored, so a record holds exactly what its author wrote.

mod catalog;
mod condition;
mod editor;
mod kinds;
mod owned;
mod provenance;
mod schema;
mod size;
mod span;
mod validation;

pub use catalog::{Column, Kind};
pub use condition::{Condition, READY, ReadyStatus, is_ready, set_condition, whole_seconds};
pub use editor::editor_schema;
pub use kinds::*;
pub use provenance::*;
pub use schema::{Schema, Type};
pub use size::{ParseSizeError, Size};
pub use span::{IdleTimeout, ParseSpanError, Span, age};
pub use validation::{Fault, FieldPath, Problem, Step, closest};

/// The API group of every record.
pub const GROUP: &str = "rigs.dev";
/// The `apiVersion` of every record.
pub const API_VERSION: &str = "rigs.dev/v1alpha1";
/// Holds a Rig's record until its machine is gone.
pub const MACHINE_FINALIZER: &str = "rigs.dev/machine";
/// Ties a Rig to the command that opened it: it closes when nobody holds this token any more.
pub const TETHER_ANNOTATION: &str = "rigs.dev/tether";
/// On a RigHost of a fleet: its own name, for a `hostSelector`.
pub const HOST_LABEL: &str = "rigs.dev/host";
/// On a namespace that a daemon of a fleet made. The shipped admission policy lets daemons change no other.
pub const WORKSPACE_LABEL: &str = "rigs.dev/workspace";
/// The reason of a `Ready` condition that waiting will not make true.
pub const FAILED: &str = "Failed";
/// The name of the one RigHost of the embedded store.
pub const LOCAL_HOST: &str = "local";
/// The workspace that always exists.
pub const DEFAULT_WORKSPACE: &str = "default";

/// Whether a record could have this name. Such text is safe in a path, a selector and a header.
pub fn is_name(text: &str) -> bool {
    let is_label = |label: &str| {
        let is_plain = label.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        is_plain && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}
