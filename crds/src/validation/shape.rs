//! Walks a record beside its schema, as a Kubernetes API server does with the same schema.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Map, Value};

use super::{Fault, FieldPath, Problem, Step, closest, formats::Format, quoted};
use crate::{Schema, Type};

pub(super) fn check(schema: &Schema, record: &mut Value) -> Vec<Fault> {
    let mut faults = Vec::new();
    walk(schema, record, None, &mut faults);
    faults
}

/// The way down to a value. It lives on the stack, so a valid record costs no allocation.
struct Trail<'a> {
    above: Option<&'a Trail<'a>>,
    field: Option<&'a str>,
    index: usize,
}

fn path(trail: Option<&Trail>) -> FieldPath {
    let Some(trail) = trail else { return FieldPath::default() };
    path(trail.above).then(trail.field.map_or(Step::Item(trail.index), |field| Step::Field(field.into())))
}

fn walk(schema: &Schema, value: &mut Value, at: Option<&Trail>, faults: &mut Vec<Fault>) {
    let Some(expected) = schema.type_ else { return };
    let fault = match (expected, value) {
        (Type::Object, Value::Object(fields)) => {
            walk_fields(schema, fields, at, faults);
            too_many(fields.len(), schema.max_properties)
        }
        (Type::Array, Value::Array(items)) => {
            if let Some(each) = &schema.items {
                for (index, item) in items.iter_mut().enumerate() {
                    walk(each, item, Some(&Trail { above: at, field: None, index }), faults);
                }
            }
            too_many(items.len(), schema.max_items)
        }
        (Type::String, Value::String(text)) => check_text(schema, text),
        (Type::Integer, Value::Number(number)) if number.is_i64() => check_range(schema, number.as_f64()),
        (Type::Number, Value::Number(number)) => check_range(schema, number.as_f64()),
        (Type::Boolean, Value::Bool(_)) => None,
        (_, found) => Some((Problem::WrongType, format!("must be {}, not {}", expected.in_words(), describe(found)))),
    };
    faults.extend(fault.map(|(problem, message)| Fault { path: path(at), problem, message }));
}

fn walk_fields(schema: &Schema, fields: &mut Map<String, Value>, at: Option<&Trail>, faults: &mut Vec<Fault>) {
    let mut misspelt = Vec::new();
    fields.retain(|name, value| {
        let here = Trail { above: at, field: Some(name), index: 0 };
        match schema.field(name) {
            Some(_) if value.is_null() => return false,
            Some(field) => walk(field, value, Some(&here), faults),
            None if schema.keeps_unknown_fields => {}
            None => {
                let meant = closest(name, schema.properties.keys().map(String::as_str));
                misspelt.extend(meant);
                let message = unknown_field(schema, meant);
                faults.push(Fault { path: path(Some(&here)), problem: Problem::UnknownField, message });
                return false;
            }
        }
        true
    });
    for (name, field) in &schema.properties {
        if let Some(default) = &field.default {
            fields.entry(name).or_insert_with(|| default.clone());
        }
    }
    for name in schema.required.iter().filter(|name| !fields.contains_key(*name)) {
        let problem = if misspelt.contains(&name.as_str()) { Problem::Misspelt } else { Problem::Missing };
        let message = match schema.field(name).filter(|field| !field.choices.is_empty()) {
            Some(field) => format!("is required; use one of {}", field.choices.join(", ")),
            None => "is required".into(),
        };
        faults.push(Fault { path: path(at).then(Step::Field(name.clone())), problem, message });
    }
}

fn unknown_field(schema: &Schema, meant: Option<&str>) -> String {
    let known: Vec<_> = schema.properties.keys().map(String::as_str).collect();
    match meant {
        Some(meant) => format!("unknown field; did you mean `{meant}`?"),
        None if known.is_empty() => "unknown field; there are no fields here".into(),
        None => format!("unknown field; the fields here are {}", known.join(", ")),
    }
}

fn check_text(schema: &Schema, text: &str) -> Option<(Problem, String)> {
    if !schema.choices.is_empty() && !schema.choices.iter().any(|choice| choice == text) {
        let way_out = match closest(text, schema.choices.iter().map(String::as_str)) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("use one of {}", schema.choices.join(", ")),
        };
        return Some((Problem::NotSupported, format!("{} is not supported; {way_out}", quoted(text))));
    }
    let length = text.chars().count();
    let message = if let Some(most) = schema.max_length.filter(|most| length > *most) {
        format!("is {length} characters long; the limit is {most}")
    } else if schema.min_length.is_some_and(|least| length < least) {
        "must not be empty".into()
    } else if let Some(format) = schema.pattern.as_deref().and_then(Format::with_pattern).filter(|f| !f.matches(text)) {
        format!("{} is not {}", quoted(text), format.expected)
    } else if schema.format.as_deref() == Some("date-time") && text.parse::<Timestamp>().is_err() {
        format!("{} is not a time such as 2027-01-02T20:00:00Z", quoted(text))
    } else {
        return None;
    };
    Some((Problem::Invalid, message))
}

fn check_range(schema: &Schema, number: Option<f64>) -> Option<(Problem, String)> {
    let number = number?;
    let message = match (schema.minimum, schema.maximum) {
        (Some(least), _) if number < least => format!("must be at least {least}, not {number}"),
        (_, Some(most)) if number > most => format!("must be at most {most}, not {number}"),
        _ => return None,
    };
    Some((Problem::Invalid, message))
}

fn too_many(count: usize, most: Option<usize>) -> Option<(Problem, String)> {
    most.filter(|most| count > *most)
        .map(|most| (Problem::Invalid, format!("has {count} entries; the limit is {most}")))
}

fn describe(value: &Value) -> String {
    match value {
        Value::Null => "empty".into(),
        Value::String(text) => format!("the text {}", quoted(text)),
        Value::Array(_) => Type::Array.in_words().into(),
        Value::Object(_) => Type::Object.in_words().into(),
        other => other.to_string(),
    }
}
