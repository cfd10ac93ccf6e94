//! One version of a record, and the change that made it.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use crate::{Key, Revision};

/// Kept as the bytes that are sent to clients, so that lists and watches only copy.
#[derive(Debug)]
pub struct Record {
    pub key: Key,
    pub revision: Revision,
    pub json: Bytes,
    labels: Box<[(Box<str>, Box<str>)]>,
    pub(crate) owner_uids: Box<[Box<str>]>,
}

/// The little of a record that is indexed.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Indexed {
    metadata: IndexedMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct IndexedMetadata {
    labels: BTreeMap<Box<str>, Box<str>>,
    owner_references: Vec<Owner>,
}

#[derive(Deserialize)]
struct Owner {
    uid: Box<str>,
}

impl Record {
    pub(crate) fn new(key: Key, revision: Revision, json: &[u8]) -> serde_json::Result<Self> {
        let Indexed { metadata } = serde_json::from_slice(json)?;
        Ok(Self {
            key,
            revision,
            json: Bytes::copy_from_slice(json),
            labels: metadata.labels.into_iter().collect(),
            owner_uids: metadata.owner_references.into_iter().map(|owner| owner.uid).collect(),
        })
    }

    /// Stamps `metadata.resourceVersion`.
    pub(crate) fn stamped(key: Key, revision: Revision, mut value: Value) -> serde_json::Result<Self> {
        value["metadata"]["resourceVersion"] = revision.to_string().into();
        Self::new(key, revision, &serde_json::to_vec(&value)?)
    }

    /// The same content under a later revision.
    pub fn at(&self, revision: Revision) -> Self {
        Self::stamped(self.key.clone(), revision, self.value()).expect("only the revision differs")
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        let index = self.labels.binary_search_by(|(name, _)| (**name).cmp(key)).ok()?;
        Some(&self.labels[index].1)
    }

    pub fn value(&self) -> Value {
        serde_json::from_slice(&self.json).expect("a record is parsed before it is kept")
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    /// The new version; for a removal the last one, at the revision of the removal.
    pub record: Arc<Record>,
    /// `None` for a creation.
    pub previous: Option<Arc<Record>>,
    pub removed: bool,
}

impl Change {
    /// What the key holds afterwards.
    pub(crate) fn result(&self) -> Option<&Arc<Record>> {
        (!self.removed).then_some(&self.record)
    }

    /// The versions that only the history needs.
    pub(crate) fn superseded(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.previous.iter().chain(self.removed.then_some(&self.record))
    }

    pub(crate) fn superseded_bytes(&self) -> usize {
        self.superseded().map(|record| record.json.len()).sum()
    }
}
