//! Turns what a client sent into the record to store: validated, and with the fields that the server owns.

use http::Method;
use k8s_openapi::jiff::Timestamp;
use rigs_crds::{Fault, Kind, Problem};
use serde_json::{Value, json};

use super::lifecycle;
use crate::{
    ApiError, Result,
    request::{Call, UnknownFields},
};

const SERVER_METADATA: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"];
const MOST_WARNINGS: usize = 20;

pub(super) struct Admitted {
    pub record: Value,
    pub warnings: Vec<String>,
}

pub(super) fn admit_new(call: &Call, mut record: Value) -> Result<Admitted> {
    identify(call, &mut record)?;
    let metadata = &mut record["metadata"];
    if given(&metadata["resourceVersion"]).is_some() {
        return Err(ApiError::bad_request("metadata.resourceVersion must not be set on a new record"));
    }
    if let (None, Some(prefix)) = (given(&metadata["name"]), given(&metadata["generateName"])) {
        metadata["name"] = generate_name(prefix).into();
    }
    SERVER_METADATA.into_iter().for_each(|field| copy_field(&Value::Null, metadata, field));
    metadata["uid"] = uuid::Uuid::new_v4().to_string().into();
    metadata["creationTimestamp"] = now();
    if call.kind.is_custom() {
        metadata["generation"] = 1.into();
    }
    copy_field(&Value::Null, &mut record, "status");
    if call.kind == Kind::namespace() {
        (record["spec"], record["status"]) = (json!({"finalizers": ["kubernetes"]}), json!({"phase": "Active"}));
    }
    let faults = call.kind.check(&mut record);
    conclude(call, record, faults)
}

pub(super) fn admit_change(call: &Call, method: &Method, old: &Value, mut proposed: Value) -> Result<Admitted> {
    identify(call, &mut proposed)?;
    check_preconditions(call, method, old, &proposed)?;
    let mut record = if call.status {
        let mut record = old.clone();
        copy_field(&proposed, &mut record, "status");
        record
    } else {
        SERVER_METADATA.into_iter().for_each(|field| copy_field(&old["metadata"], &mut proposed["metadata"], field));
        copy_field(old, &mut proposed, "status");
        if call.kind == Kind::namespace() {
            copy_field(old, &mut proposed, "spec");
        }
        proposed
    };
    let mut faults = call.kind.check(&mut record);
    if !faults.is_empty() {
        // A record from before a stricter rule must still be able to report its status and lose its finalizer.
        let inherited = call.kind.check(&mut old.clone());
        faults.retain(|fault| !inherited.contains(fault));
    }
    faults.extend(call.kind.check_change(old, &record));
    if lifecycle::is_deleting(old) && lifecycle::finalizers(&record).any(|new| !lifecycle::has_finalizer(old, new)) {
        faults.push(Fault::invalid("metadata.finalizers", "none can be added to a record that is being deleted"));
    }
    if record["spec"] != old["spec"] {
        raise_generation(&mut record);
    }
    conclude(call, record, faults)
}

/// Holds the body to the kind, workspace and name of the path.
fn identify(call: &Call, record: &mut Value) -> Result<()> {
    if !record.is_object() || !(record["metadata"].is_object() || record["metadata"].is_null()) {
        return Err(ApiError::bad_request("a record and its metadata must be JSON objects"));
    }
    let expect = |field: &str, value: &mut Value, expected: &str| {
        if !value.is_null() && *value != "" && *value != expected {
            return Err(ApiError::bad_request(format!("{field} is {value}, but the request's path says {expected:?}")));
        }
        *value = expected.into();
        Ok(())
    };
    expect("apiVersion", &mut record["apiVersion"], call.kind.api_version)?;
    expect("kind", &mut record["kind"], call.kind.name)?;
    let metadata = &mut record["metadata"];
    match &call.namespace {
        Some(namespace) => expect("metadata.namespace", &mut metadata["namespace"], namespace)?,
        None => metadata["namespace"] = Value::Null,
    }
    call.name.as_ref().map_or(Ok(()), |name| expect("metadata.name", &mut metadata["name"], name))
}

fn check_preconditions(call: &Call, method: &Method, old: &Value, proposed: &Value) -> Result<()> {
    let (uid, version) = (given(&proposed["metadata"]["uid"]), given(&proposed["metadata"]["resourceVersion"]));
    let fault = if method == Method::PUT && version.is_none() && call.kind.is_custom() {
        Fault::invalid("metadata.resourceVersion", "is required to replace a record; get it first, or send a patch")
    } else if method == Method::PATCH && !call.status && uid.is_some_and(|uid| old["metadata"]["uid"] != uid) {
        Fault::invalid("metadata.uid", "cannot change; this is another record of the same name")
    } else {
        return require_same(call.kind, old, uid, version);
    };
    Err(ApiError::invalid(call.kind, call.name(), &[fault]))
}

/// Refuses to go on if the caller had another record, or another version of it, in mind.
pub(super) fn require_same(kind: &Kind, record: &Value, uid: Option<&str>, version: Option<&str>) -> Result<()> {
    let metadata = &record["metadata"];
    let why = if uid.is_some_and(|uid| metadata["uid"] != uid) {
        "its uid differs, so it is another record of the same name"
    } else if version.is_some_and(|version| metadata["resourceVersion"] != version) {
        "the object has been modified; get the latest version and try again"
    } else {
        return Ok(());
    };
    Err(ApiError::conflict(kind, metadata["name"].as_str().unwrap_or_default(), why))
}

fn conclude(call: &Call, mut record: Value, mut faults: Vec<Fault>) -> Result<Admitted> {
    let mut warnings = Vec::new();
    if call.options.unknown_fields != UnknownFields::Refuse {
        let unknown: Vec<_> = faults.extract_if(.., |fault| fault.problem == Problem::UnknownField).collect();
        if call.options.unknown_fields == UnknownFields::Warn {
            warnings
                .extend(unknown.iter().take(MOST_WARNINGS).map(|fault| format!("unknown field \"{}\"", fault.path)));
        }
    }
    let name = record["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    if !faults.is_empty() {
        return Err(ApiError::invalid(call.kind, &name, &faults));
    }
    if call.kind == Kind::namespace() {
        record["metadata"]["labels"]["kubernetes.io/metadata.name"] = name.into();
    }
    tidy_metadata(&mut record);
    Ok(Admitted { record, warnings })
}

/// Stores nothing empty, so that "has no finalizers" has one spelling for a JSON patch to test.
pub(super) fn tidy_metadata(record: &mut Value) {
    let Some(metadata) = record["metadata"].as_object_mut() else { return };
    metadata.retain(|name, value| match value {
        _ if name == "managedFields" || name == "selfLink" => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        Value::String(text) => !text.is_empty(),
        _ => true,
    });
}

pub(super) fn raise_generation(record: &mut Value) {
    if let Some(generation) = record["metadata"]["generation"].as_i64() {
        record["metadata"]["generation"] = (generation + 1).into();
    }
}

pub(super) fn now() -> Value {
    format!("{:.0}", Timestamp::now()).into()
}

fn given(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Makes a field of `to` what it is in `from`, which may be absent.
fn copy_field(from: &Value, to: &mut Value, name: &str) {
    match (from.get(name), to.as_object_mut()) {
        (Some(value), Some(fields)) => drop(fields.insert(name.into(), value.clone())),
        (None, Some(fields)) => drop(fields.remove(name)),
        (_, None) => {}
    }
}

/// The suffix has no vowels, so it spells no word.
fn generate_name(prefix: &str) -> String {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let suffix = (0..5).map(|_| char::from(LETTERS[fastrand::usize(..LETTERS.len())]));
    prefix.chars().take(58).chain(suffix).collect()
}
