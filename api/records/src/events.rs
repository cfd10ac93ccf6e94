//! Events are stored once, in the core group's form. `events.k8s.io` shows the same ones under other field names.

use rigs_crds::Kind;
use rigs_store::{Prefix, Transaction};
use serde_json::Value;

use crate::{Result, limits};

/// The name in `events.k8s.io`, and the stored one.
const RENAMED: [(&str, &str); 7] = [
    ("regarding", "involvedObject"),
    ("note", "message"),
    ("reportingController", "reportingComponent"),
    ("deprecatedSource", "source"),
    ("deprecatedCount", "count"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
];

/// Whether records of this kind are stored in another form than they are shown in.
pub(crate) fn is_converted(kind: &Kind) -> bool {
    kind.group() == "events.k8s.io"
}

pub(crate) fn to_stored(kind: &Kind, record: Value) -> Value {
    if is_converted(kind) { convert(record, Kind::event(), RENAMED) } else { record }
}

pub(crate) fn from_stored(kind: &Kind, record: Value) -> Value {
    if is_converted(kind) { convert(record, kind, RENAMED.map(|(shown, stored)| (stored, shown))) } else { record }
}

pub(crate) fn stored_path(kind: &Kind, path: &str) -> String {
    let renamed = |(shown, stored)| Some(format!("{stored}{}", path.strip_prefix(shown)?));
    RENAMED.into_iter().find_map(renamed).filter(|_| is_converted(kind)).unwrap_or_else(|| path.into())
}

fn convert(mut event: Value, into: &Kind, renames: [(&str, &str); 7]) -> Value {
    event["apiVersion"] = into.api_version.into();
    for (from, to) in renames {
        if let Some(value) = event.as_object_mut().and_then(|fields| fields.remove(from)) {
            event[to] = value;
        }
    }
    event
}

/// Drops the oldest tenth once there are too many. Expiry by count needs no timer in an idle daemon.
pub(crate) fn make_room(transaction: &mut Transaction) -> Result<()> {
    let collection = Kind::event().plural;
    if transaction.count(collection) < limits::EVENTS {
        return Ok(());
    }
    let mut events: Vec<_> = transaction.list(&Prefix::new(collection, None)).cloned().collect();
    events.sort_unstable_by_key(|event| event.revision);
    Ok(events.iter().take(limits::EVENTS / 10).try_for_each(|event| transaction.remove(&event.key))?)
}
