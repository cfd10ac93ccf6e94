//! What a deletion sets off: dependents go with their owners, and records with their workspace.
//!
//! Kubernetes does this in controllers, some time later. Here it is part of the write that causes it, so a crash
//! leaves nothing half done and an idle daemon has nothing to look for.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
};

use rigs_crds::DEFAULT_WORKSPACE;
use rigs_store::{Key, Record, Transaction};
use serde_json::Value;

use super::{
    admission,
    lifecycle::{
        contents, finalizers, has_finalizer, is_deleting, is_released, is_workspace, owner_key, owners, uid,
        workspace_key,
    },
};
use crate::Result;

/// Holds an owner until its blocking dependents are gone.
pub(super) const FOREGROUND: &str = "foregroundDeletion";
/// Holds an owner until its dependents no longer name it.
pub(super) const ORPHAN: &str = "orphan";

/// Returns the record as it was marked for deletion, or `None` if nothing held it.
pub(super) fn start(
    transaction: &mut Transaction,
    stored: &Record,
    finalizer: Option<&str>,
) -> Result<Option<Arc<Record>>> {
    Cascade::run(transaction, |cascade| cascade.start_deleting(&stored.key, stored.value(), finalizer))
}

/// Removes a record whose last finalizer has gone.
pub(super) fn remove(transaction: &mut Transaction, stored: &Record) -> Result<()> {
    Cascade::run(transaction, |cascade| cascade.remove(&stored.key, &stored.value()))
}

/// Deletes or releases these records if that is due, and whatever follows from it.
pub(super) fn review(transaction: &mut Transaction, keys: impl IntoIterator<Item = Key>) -> Result<()> {
    Cascade::run(transaction, |cascade| {
        cascade.enqueue(keys);
        Ok(())
    })
}

/// An owner may have been waiting for a dependent that now no longer names it.
pub(super) fn review_owners(transaction: &mut Transaction, key: &Key, old: &Value) -> Result<()> {
    review(transaction, owners(old).filter_map(|owner| owner_key(key, owner)))
}

/// The records still to be reviewed. A queue, since a chain of owners can be longer than the stack is deep.
struct Cascade<'a> {
    transaction: &'a mut Transaction,
    queue: VecDeque<Key>,
    queued: HashSet<Key>,
}

impl<'a> Cascade<'a> {
    fn run<T>(transaction: &'a mut Transaction, start: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut cascade = Self { transaction, queue: VecDeque::new(), queued: HashSet::new() };
        let outcome = start(&mut cascade)?;
        while let Some(key) = cascade.queue.pop_front() {
            cascade.queued.remove(&key);
            match cascade.value(&key) {
                Some(record) if is_deleting(&record) => cascade.go_on_deleting(&key, record)?,
                Some(record) => cascade.collect_if_abandoned(&key, record)?,
                None => {}
            }
        }
        Ok(outcome)
    }

    fn enqueue(&mut self, keys: impl IntoIterator<Item = Key>) {
        self.queue.extend(keys.into_iter().filter(|key| self.queued.insert(key.clone())));
    }

    fn value(&self, key: &Key) -> Option<Value> {
        self.transaction.get(key).map(|record| record.value())
    }

    fn dependents(&self, owner: &Value) -> Vec<Key> {
        self.transaction.dependents(uid(owner)).map(|record| record.key.clone()).collect()
    }

    fn start_deleting(&mut self, key: &Key, mut record: Value, finalizer: Option<&str>) -> Result<Option<Arc<Record>>> {
        if let Some(finalizer) = finalizer.filter(|finalizer| !has_finalizer(&record, finalizer)) {
            record["metadata"]["finalizers"] = finalizers(&record).chain([finalizer]).collect();
        }
        if is_workspace(key) {
            record["status"]["phase"] = "Terminating".into();
        } else if finalizers(&record).next().is_none() {
            return self.remove(key, &record).map(|()| None);
        } else {
            record["metadata"]["deletionGracePeriodSeconds"] = 0.into();
        }
        record["metadata"]["deletionTimestamp"] = admission::now();
        admission::raise_generation(&mut record);

        if has_finalizer(&record, FOREGROUND) {
            self.enqueue(self.dependents(&record));
        }
        for prefix in contents(key) {
            self.enqueue(self.transaction.list(&prefix).map(|record| record.key.clone()).collect::<Vec<_>>());
        }
        self.enqueue([key.clone()]);
        Ok(Some(self.transaction.put(key, record)?))
    }

    fn go_on_deleting(&mut self, key: &Key, mut record: Value) -> Result<()> {
        if has_finalizer(&record, ORPHAN) {
            for dependent in self.dependents(&record).iter().filter(|dependent| *dependent != key) {
                let mut orphan = self.value(dependent).unwrap_or_default();
                retain(&mut orphan, "ownerReferences", |owner| owner["uid"] != uid(&record));
                self.transaction.put(dependent, orphan)?;
            }
        }
        let blocks = |dependent: &Arc<Record>| {
            owners(&dependent.value()).any(|owner| owner["uid"] == uid(&record) && owner["blockOwnerDeletion"] == true)
        };
        let blocked = has_finalizer(&record, FOREGROUND) && self.transaction.dependents(uid(&record)).any(blocks);
        let changed = retain(&mut record, "finalizers", |name| name != ORPHAN && (name != FOREGROUND || blocked));
        if is_released(self.transaction, key, &record) {
            self.remove(key, &record)?;
        } else if changed {
            self.transaction.put(key, record)?;
        }
        Ok(())
    }

    /// A record goes with its workspace, and with the last of its owners.
    fn collect_if_abandoned(&mut self, key: &Key, mut record: Value) -> Result<()> {
        if self.value(&workspace_key(key.namespace())).is_some_and(|workspace| is_deleting(&workspace)) {
            return self.start_deleting(key, record, None).map(drop);
        }
        let mut awaited_by = Vec::new();
        let mut kept = record.clone();
        let lost_an_owner = retain(&mut kept, "ownerReferences", |owner| {
            // An owner of a kind that is not served here cannot be known to be gone.
            let Some(owner_key) = owner_key(key, owner) else { return true };
            let Some(found) = self.value(&owner_key).filter(|found| owner["uid"] == uid(found)) else { return false };
            let waits = is_deleting(&found) && has_finalizer(&found, FOREGROUND);
            awaited_by.extend(waits.then_some(owner_key));
            !waits
        });
        if !lost_an_owner {
            return Ok(());
        }
        if owners(&kept).next().is_some() || *key == workspace_key(DEFAULT_WORKSPACE) {
            self.transaction.put(key, kept)?;
        } else {
            let passes_on = !awaited_by.is_empty() && self.transaction.dependents(uid(&record)).next().is_some();
            if passes_on && self.dependents(&record).iter().any(|key| self.waits_in_foreground(key)) {
                // Owners that wait for each other would wait for ever.
                for owner in record["metadata"]["ownerReferences"].as_array_mut().into_iter().flatten() {
                    owner["blockOwnerDeletion"] = false.into();
                }
            }
            self.start_deleting(key, record, passes_on.then_some(FOREGROUND))?;
        }
        self.enqueue(awaited_by);
        Ok(())
    }

    fn waits_in_foreground(&self, key: &Key) -> bool {
        self.value(key).is_some_and(|record| is_deleting(&record) && has_finalizer(&record, FOREGROUND))
    }

    fn remove(&mut self, key: &Key, record: &Value) -> Result<()> {
        self.transaction.remove(key)?;
        self.enqueue(self.dependents(record));
        self.enqueue(owners(record).filter_map(|owner| owner_key(key, owner)).chain([workspace_key(key.namespace())]));
        Ok(())
    }
}

/// Filters a list in the metadata, and says whether that changed it.
fn retain(record: &mut Value, list: &str, keep: impl FnMut(&Value) -> bool) -> bool {
    let Some(items) = record["metadata"].get_mut(list).and_then(Value::as_array_mut) else { return false };
    let before = items.len();
    items.retain(keep);
    let changed = items.len() != before;
    admission::tidy_metadata(record);
    changed
}
