//! The columns and cells that `rigctl get` and `kubectl get` print.

use k8s_openapi::jiff::Timestamp;
use rigs_crds::{Column, Kind, READY, age};
use serde_json::{Value, json};

use crate::selector::field;

pub(crate) fn columns(kind: &Kind) -> Value {
    let define = |name, type_, format, wide: bool| json!({"name": name, "type": type_, "format": format, "description": "", "priority": u8::from(wide)});
    let own = kind.columns.iter().map(|column| define(column.name, column.type_, "", column.wide));
    [define("Name", "string", "name", false)].into_iter().chain(own).chain([define("Age", "date", "", false)]).collect()
}

pub(crate) fn cells(kind: &Kind, record: &Value) -> Value {
    let metadata = &record["metadata"];
    let created = metadata["creationTimestamp"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    let own = kind.columns.iter().map(|column| cell(column, record));
    [metadata["name"].clone()].into_iter().chain(own).chain([created.map(age).into()]).collect()
}

fn cell(column: &Column, record: &Value) -> Value {
    if column.path != Column::READY_PATH {
        return field(record, column.path).clone();
    }
    let mut conditions = field(record, "status.conditions").as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == READY).map(|ready| ready["status"].clone()).into()
}
