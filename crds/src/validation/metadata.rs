//! The rules of Kubernetes for names, labels, annotations and owners, which no schema states.

use serde_json::Value;

use super::{
    Fault, FieldPath, Problem, Step,
    formats::{self, Format},
    quoted,
};
use crate::Kind;

const ANNOTATION_BYTES: usize = 256 * 1024;

pub(super) fn check(kind: &Kind, record: &Value, faults: &mut Vec<Fault>) {
    let metadata = &record["metadata"];
    let mut report = |field: &str, step: Option<Step>, message: Option<String>| {
        let Some(message) = message else { return };
        let mut path = FieldPath::default().join("metadata").join(field);
        path.0.extend(step);
        faults.push(Fault { path, problem: Problem::Invalid, message });
    };
    let entries = |field: &str| metadata[field].as_object().into_iter().flatten();
    let items = |field: &str| metadata[field].as_array().into_iter().flatten().enumerate();

    let name_fault = match metadata.get("name").map(Value::as_str) {
        None | Some(Some("")) => Some("is required".into()),
        Some(None) => None,
        Some(Some(name)) if kind == Kind::namespace() => mismatch(name, &formats::LABEL, 63),
        // An event is named after its subject, whatever that is called.
        Some(Some(name)) if kind.name == "Event" => name.contains(['/', '%']).then(|| "must not hold / or %".into()),
        Some(Some(name)) => mismatch(name, &formats::NAME, 253),
    };
    report("name", None, name_fault);
    let namespace = metadata["namespace"].as_str().filter(|namespace| !namespace.is_empty());
    report("namespace", None, namespace.and_then(|namespace| mismatch(namespace, &formats::LABEL, 63)));

    for (key, value) in entries("labels") {
        let fault = key_fault(key).or_else(|| mismatch(value.as_str()?, &formats::LABEL_VALUE, 63));
        report("labels", fault.is_some().then(|| Step::Field(key.clone())), fault);
    }
    let mut bytes = 0;
    for (key, value) in entries("annotations") {
        bytes += key.len() + value.as_str().map_or(0, str::len);
        let fault = key_fault(&key.to_lowercase());
        report("annotations", fault.is_some().then(|| Step::Field(key.clone())), fault);
    }
    let too_large = bytes > ANNOTATION_BYTES;
    report("annotations", None, too_large.then(|| format!("hold {bytes} bytes; the limit is {ANNOTATION_BYTES}")));

    for (index, finalizer) in items("finalizers") {
        report("finalizers", Some(Step::Item(index)), finalizer.as_str().and_then(key_fault));
    }
    for (index, owner) in items("ownerReferences") {
        let empty = ["apiVersion", "kind", "name", "uid"].into_iter().find(|field| owner[field] == "");
        report("ownerReferences", Some(Step::Item(index)), empty.map(|field| format!("needs a {field}")));
    }
    let controllers = items("ownerReferences").filter(|(_, owner)| owner["controller"] == true).count();
    report("ownerReferences", None, (controllers > 1).then(|| "only one owner can be the controller".into()));
}

fn mismatch(text: &str, format: &Format, longest: usize) -> Option<String> {
    if text.len() > longest {
        return Some(format!("{} is longer than {longest} characters", quoted(text)));
    }
    (!format.matches(text)).then(|| format!("{} is not {}", quoted(text), format.expected))
}

/// Keys are `name` or `domain/name`.
fn key_fault(key: &str) -> Option<String> {
    let (domain, name) = key.split_once('/').map_or((None, key), |(domain, name)| (Some(domain), name));
    if name.is_empty() {
        return Some(format!("{} needs a name", quoted(key)));
    }
    domain
        .and_then(|domain| mismatch(domain, &formats::NAME, 253))
        .or_else(|| mismatch(name, &formats::LABEL_VALUE, 63))
}
