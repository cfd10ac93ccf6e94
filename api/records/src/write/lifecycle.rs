//! What a record's metadata says of its life: whether it is being deleted, what holds it, and who owns it.

use rigs_crds::Kind;
use rigs_store::{Key, Prefix, Transaction};
use serde_json::Value;

pub(super) fn needs_review(record: &Value) -> bool {
    is_deleting(record) || owners(record).next().is_some()
}

pub(super) fn is_deleting(record: &Value) -> bool {
    record["metadata"]["deletionTimestamp"].is_string()
}

/// Whether the record is being deleted and nothing holds it any more.
pub(super) fn is_released(transaction: &Transaction, key: &Key, record: &Value) -> bool {
    let holds_records = || contents(key).any(|prefix| transaction.list(&prefix).next().is_some());
    is_deleting(record) && finalizers(record).next().is_none() && !holds_records()
}

pub(super) fn finalizers(record: &Value) -> impl Iterator<Item = &str> {
    record["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

pub(super) fn has_finalizer(record: &Value, name: &str) -> bool {
    finalizers(record).any(|finalizer| finalizer == name)
}

pub(super) fn workspace_key(name: &str) -> Key {
    Key::new(Kind::namespace().plural, "", name)
}

pub(super) fn uid(record: &Value) -> &str {
    record["metadata"]["uid"].as_str().unwrap_or_default()
}

pub(super) fn owners(record: &Value) -> impl Iterator<Item = &Value> {
    record["metadata"]["ownerReferences"].as_array().into_iter().flatten()
}

/// An owner is in its dependent's workspace, or in none.
pub(super) fn owner_key(dependent: &Key, owner: &Value) -> Option<Key> {
    let kind = Kind::find(owner["apiVersion"].as_str()?, owner["kind"].as_str()?)?;
    let namespace = if kind.namespaced { Some(dependent.namespace()).filter(|name| !name.is_empty())? } else { "" };
    Some(Key::new(kind.plural, namespace, owner["name"].as_str()?))
}

pub(super) fn is_workspace(key: &Key) -> bool {
    key.collection() == Kind::namespace().plural
}

/// Where the records of a workspace lie; nowhere, for any other key.
pub(super) fn contents(key: &Key) -> impl Iterator<Item = Prefix> {
    let kinds = Kind::all().iter().filter(|kind| kind.namespaced && is_workspace(key));
    kinds.map(|kind| Prefix::new(kind.plural, Some(key.name())))
}
