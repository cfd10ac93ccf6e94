//! What a writer sees: the committed records with its own changes on top, which can still be undone.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use serde_json::Value;

use crate::{Change, Error, Key, Prefix, Record, Revision, View};

#[derive(Default)]
pub struct Transaction {
    records: BTreeMap<Key, Arc<Record>>,
    /// The records that name each uid as an owner.
    dependents: HashMap<Box<str>, BTreeSet<Key>>,
    counts: BTreeMap<String, usize>,
    bytes: usize,
    revision: Revision,
    /// The changes that wait for the next sync.
    pub(crate) pending: Vec<Change>,
    /// Where in `pending` the running writer's own changes start.
    pub(crate) own_start: usize,
}

impl Transaction {
    pub(crate) fn over(view: &View) -> Self {
        let mut transaction = Self { revision: view.revision(), ..Self::default() };
        view.records.iter().for_each(|(key, record)| transaction.set(key, Some(record)));
        transaction
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Record>> {
        self.records.get(key).cloned()
    }

    pub fn list<'a>(&'a self, prefix: &'a Prefix) -> impl Iterator<Item = &'a Arc<Record>> {
        prefix.range(&self.records, None).map(|(_, record)| record)
    }

    /// The records whose `metadata.ownerReferences` name this uid.
    pub fn dependents(&self, uid: &str) -> impl Iterator<Item = &Arc<Record>> + use<'_> {
        self.dependents.get(uid).into_iter().flatten().map(|key| &self.records[key])
    }

    pub fn count(&self, collection: &str) -> usize {
        self.counts.get(collection).copied().unwrap_or(0)
    }

    pub fn total_count(&self) -> usize {
        self.records.len()
    }

    pub fn total_bytes(&self) -> usize {
        self.bytes
    }

    /// Creates or replaces a record, and stamps its `metadata.resourceVersion`.
    pub fn put(&mut self, key: &Key, record: Value) -> Result<Arc<Record>, Error> {
        self.change(key, record, false)
    }

    pub fn remove(&mut self, key: &Key) -> Result<(), Error> {
        self.get(key).map_or(Ok(()), |last| self.change(key, last.value(), true).map(drop))
    }

    /// Undoes what this writer has done so far, as a dry run does at its end.
    pub fn roll_back(&mut self) {
        for change in self.pending.split_off(self.own_start).iter().rev() {
            self.set(&change.record.key, change.previous.as_ref());
            self.revision -= 1;
        }
    }

    fn change(&mut self, key: &Key, value: Value, removed: bool) -> Result<Arc<Record>, Error> {
        let revision = self.revision + 1;
        let record = Record::stamped(key.clone(), revision, value);
        let record = Arc::new(record.map_err(|cause| Error::Write(cause.to_string()))?);
        let change = Change { record: record.clone(), previous: self.get(key), removed };
        self.set(key, change.result());
        self.pending.push(change);
        self.revision = revision;
        Ok(record)
    }

    /// The one place that changes `records`, so that the indexes follow.
    fn set(&mut self, key: &Key, record: Option<&Arc<Record>>) {
        let count = self.counts.entry(key.collection().into()).or_default();
        if let Some(old) = self.records.remove(key) {
            *count -= 1;
            self.bytes -= old.json.len();
            for uid in &old.owner_uids {
                if self.dependents.get_mut(uid).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                    self.dependents.remove(uid);
                }
            }
        }
        if let Some(new) = record {
            *count += 1;
            self.bytes += new.json.len();
            for uid in &new.owner_uids {
                self.dependents.entry(uid.clone()).or_default().insert(key.clone());
            }
            self.records.insert(key.clone(), new.clone());
        }
    }
}
