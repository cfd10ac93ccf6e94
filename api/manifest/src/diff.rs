//! A record as a person would write it, and a step as a unified diff of that.

use std::time::Duration;

use serde_json::{Value, json};
use similar::TextDiff;

use crate::{LAST_APPLIED, SERVER_METADATA, SOURCE, Step};

/// The record without what the server, its controller or apply's own bookkeeping put there.
pub(crate) fn declared_part(record: &Value) -> Value {
    let Some(mut record) = record.as_object().cloned() else { return Value::Null };
    record.remove("status");
    if let Some(Value::Object(metadata)) = record.get_mut("metadata") {
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|key, _| key != LAST_APPLIED && key != SOURCE);
        }
        metadata.retain(|field, value| !SERVER_METADATA.contains(&field.as_str()) && *value != json!({}));
    }
    record.into()
}

/// Empty for null.
pub fn declared_yaml(record: &Value) -> String {
    match declared_part(record) {
        Value::Null => String::new(),
        declared => serde_saphyr::to_string(&declared).expect("JSON is YAML"),
    }
}

impl Step {
    pub fn diff(&self) -> String {
        let (before, after) = (declared_yaml(&self.live), declared_yaml(&self.desired));
        TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&before, &after).unified_diff().to_string()
    }
}
