//! What readers see: the committed records, and the recent changes that led to them.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use crate::{Change, Key, Prefix, Record, Retention, Revision};

#[derive(Default)]
pub struct View {
    pub(crate) records: BTreeMap<Key, Arc<Record>>,
    /// Every change after `compacted`, without a gap.
    history: VecDeque<Change>,
    compacted: Revision,
    superseded_bytes: usize,
}

/// The history no longer reaches back to the revision asked for.
#[derive(Debug, Eq, PartialEq)]
pub struct Compacted {
    pub oldest: Revision,
}

pub struct Page {
    pub records: Vec<Arc<Record>>,
    /// Whether further records match.
    pub more: bool,
}

impl View {
    pub(crate) fn compacted_to(compacted: Revision) -> Self {
        Self { compacted, ..Self::default() }
    }

    pub fn revision(&self) -> Revision {
        self.compacted + self.history.len() as Revision
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Record>> {
        self.records.get(key).cloned()
    }

    /// The changes that are still remembered, oldest first.
    pub fn history(&self) -> impl DoubleEndedIterator<Item = &Change> {
        self.history.iter()
    }

    /// The changes after `revision`, oldest first.
    pub fn changes_after(&self, revision: Revision) -> Result<impl DoubleEndedIterator<Item = &Change>, Compacted> {
        let skipped = revision.checked_sub(self.compacted).ok_or(Compacted { oldest: self.compacted })?;
        Ok(self.history.range(skipped.min(self.history.len() as Revision) as usize..))
    }

    /// Up to `limit` wanted records after the key `after`, in key order, as they were at `revision`.
    pub fn list(
        &self,
        prefix: &Prefix,
        revision: Revision,
        after: Option<&Key>,
        limit: usize,
        mut wanted: impl FnMut(&Record) -> bool,
    ) -> Result<Page, Compacted> {
        let mut undone = BTreeMap::new();
        for change in self.changes_after(revision)?.rev().filter(|change| prefix.covers(&change.record.key)) {
            undone.insert(change.record.key.clone(), change.previous.as_ref());
        }
        let mut earlier = prefix.range(&undone, after).filter_map(|(_, record)| *record).peekable();
        let current = prefix.range(&self.records, after).map(|(_, record)| record);
        let mut untouched = current.filter(|record| record.revision <= revision).peekable();
        let merged = std::iter::from_fn(|| match (earlier.peek(), untouched.peek()) {
            (Some(old), Some(same)) if same.key < old.key => untouched.next(),
            (Some(_), _) => earlier.next(),
            (None, _) => untouched.next(),
        });
        let mut matching = merged.filter(|record| wanted(record));
        let records = matching.by_ref().take(limit).cloned().collect();
        Ok(Page { records, more: matching.next().is_some() })
    }

    pub(crate) fn apply(&mut self, change: Change) {
        let key = change.record.key.clone();
        match change.result() {
            Some(record) => self.records.insert(key, record.clone()),
            None => self.records.remove(&key),
        };
        if change.record.revision > self.compacted {
            self.superseded_bytes += change.superseded_bytes();
            self.history.push_back(change);
        }
    }

    /// The oldest changes, once the history is an eighth over its bounds: forgetting in bulk costs fewer writes.
    pub(crate) fn excess(&self, retention: Retention) -> Vec<Change> {
        let (mut changes, mut bytes) = (self.history.len(), self.superseded_bytes);
        if changes <= retention.changes + retention.changes / 8 && bytes <= retention.bytes + retention.bytes / 8 {
            return Vec::new();
        }
        let excess = self.history.iter().take_while(|change| {
            let over = changes > retention.changes || bytes > retention.bytes;
            changes -= 1;
            bytes -= change.superseded_bytes();
            over
        });
        excess.cloned().collect()
    }

    pub(crate) fn forget_oldest(&mut self, count: usize) {
        self.superseded_bytes -= self.history.drain(..count).map(|change| change.superseded_bytes()).sum::<usize>();
        self.compacted += count as Revision;
    }
}
