//! Gives scalars the type that their field has. `8080` is a number as a port, and text, as typed, as a variable.

use rigs_crds::{Schema, Type};
use serde_json::Value;

use crate::yaml::{Content, Node};

/// What does not fit its field is left as text, for validation to name.
pub(crate) fn to_json(node: &Node, schema: Option<&Schema>) -> Value {
    match &node.content {
        _ if node.is_null() => Value::Null,
        Content::Text(text) => text.as_str().into(),
        Content::Plain(text) => plain(text, schema.and_then(|schema| schema.type_)),
        Content::List(items) => {
            items.iter().map(|item| to_json(item, schema.and_then(|schema| schema.items.as_deref()))).collect()
        }
        Content::Mapping(entries) => {
            let map_values = schema.and_then(|schema| schema.additional_properties.as_deref());
            let holds_text = map_values.is_some_and(|values| values.type_ == Some(Type::String));
            let fields = entries.iter().map(|entry| match entry.value.text() {
                // In a map of text even `null`, or nothing at all, is a value.
                Some(text) if holds_text => (&*entry.key, text.into()),
                _ => (&*entry.key, to_json(&entry.value, schema.and_then(|schema| schema.field(&entry.key)))),
            });
            fields.collect()
        }
    }
}

fn plain(text: &str, type_: Option<Type>) -> Value {
    let typed = match (type_, text.to_ascii_lowercase().as_str()) {
        (Some(Type::String), _) => None,
        (Some(Type::Boolean), "yes" | "on") | (_, "true") => Some(true.into()),
        (Some(Type::Boolean), "no" | "off") | (_, "false") => Some(false.into()),
        // JSON's grammar has no leading zeros, which some read as octal.
        _ => text.parse().ok().map(Value::Number),
    };
    typed.unwrap_or_else(|| text.into())
}
