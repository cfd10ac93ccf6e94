//! The three-way merge of `apply`: what a manifest declares is set, what it no longer declares is removed, and what
//! others have set is kept.

use serde_json::{Map, Value, json};

use crate::{Document, SERVER_METADATA, document::is_our_finalizer};

/// What was declared last time. It is kubectl's own annotation, so the two tools can take turns.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// `workspace:path`: the file that declared the record, and the workspace that it was applied to.
pub const SOURCE: &str = "rigs.dev/source";

impl Document {
    /// What `live` becomes when this document is applied, before [`Self::sign`]. `live` is null for a new record.
    pub fn merged_into(&self, live: &Value) -> Value {
        self.merged_over(&last_applied(live), live)
    }

    pub(crate) fn merged_over(&self, last: &Value, live: &Value) -> Value {
        let mut merged = merge(last, Some(&self.declared()), live).unwrap_or_default();
        // Finalizers are a set that others add to, unlike the other lists.
        let [last, declared, live] = [last, &self.record, live].map(finalizers);
        let kept = live.iter().filter(|name| declared.contains(name) || !last.contains(name) || is_our_finalizer(name));
        merged["metadata"]["finalizers"] =
            kept.chain(declared.iter().filter(|name| !live.contains(name))).cloned().collect();
        drop_empty_metadata(&mut merged);
        merged
    }

    /// Notes in `record` what was declared, and from where, for the next apply and for pruning.
    pub fn sign(&self, record: &mut Value, workspace: &str) {
        if self.differs_from_last_applied(record) {
            let mut declared = self.declared();
            // As kubectl writes it, so that kubectl sees no change either.
            declared["metadata"]["annotations"] =
                declared["metadata"]["annotations"].as_object().cloned().unwrap_or_default().into();
            record["metadata"]["annotations"][LAST_APPLIED] = format!("{declared}\n").into();
        }
        if let Some(file) = self.file() {
            record["metadata"]["annotations"][SOURCE] = format!("{workspace}:{}", file.display()).into();
        }
    }

    pub fn differs_from_last_applied(&self, live: &Value) -> bool {
        let mut last = last_applied(live);
        drop_empty_metadata(&mut last);
        last != self.declared()
    }

    fn declared(&self) -> Value {
        let mut declared = self.record.clone();
        drop_empty_metadata(&mut declared);
        declared
    }
}

fn last_applied(live: &Value) -> Value {
    let text = live["metadata"]["annotations"][LAST_APPLIED].as_str().unwrap_or_default();
    let mut last: Map<_, _> = serde_json::from_str(text).unwrap_or_default();
    // kubectl also notes the status and the server's metadata of an export, which are nobody's to remove.
    last.remove("status");
    if let Some(Value::Object(metadata)) = last.get_mut("metadata") {
        metadata.retain(|field, _| !SERVER_METADATA.contains(&field.as_str()));
    }
    last.into()
}

fn finalizers(record: &Value) -> &[Value] {
    record["metadata"]["finalizers"].as_array().map_or(&[], Vec::as_slice)
}

/// The server stores nothing empty there.
fn drop_empty_metadata(record: &mut Value) {
    if let Some(Value::Object(metadata)) = record.get_mut("metadata") {
        metadata.retain(|_, value| ![json!({}), json!([]), json!("")].contains(value));
    }
}

/// `None` removes the field. Null stands for absent in `last` and `live`.
fn merge(last: &Value, declared: Option<&Value>, live: &Value) -> Option<Value> {
    let nothing = Map::new();
    let (fields, mut merged) = match (declared, live) {
        (Some(Value::Object(fields)), Value::Object(live)) => (fields, live.clone()),
        (None, Value::Object(live)) if last.is_object() => (&nothing, live.clone()),
        _ => return declared.cloned(),
    };
    let dropped = last.as_object().into_iter().flat_map(Map::keys).filter(|name| !fields.contains_key(*name));
    for name in fields.keys().chain(dropped) {
        match merge(&last[name], fields.get(name), &live[name]) {
            Some(value) => merged.insert(name.clone(), value),
            None => merged.remove(name),
        };
    }
    (declared.is_some() || !merged.is_empty()).then(|| merged.into())
}

/// The JSON merge patch that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (from, to) else { return to.clone() };
    let removed = old.keys().filter(|name| !new.contains_key(*name)).map(|name| (name, Value::Null));
    let changed = new.iter().filter(|(name, value)| old.get(*name) != Some(value));
    removed.chain(changed.map(|(name, value)| (name, merge_patch(&from[name], value)))).collect()
}
