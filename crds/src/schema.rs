//! The shape of a record, derived from its Rust type, in the subset of OpenAPI that Kubernetes calls structural.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::schema::{OptionalEnum, OptionalIntOrString, StructuralSchemaRewriter};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::validation::formats::Format;

/// The shape of one value.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    /// `None` admits anything.
    #[serde(rename = "type")]
    pub type_: Option<Type>,
    pub description: String,
    pub properties: BTreeMap<String, Schema>,
    pub required: Vec<String>,
    /// The shape of each value of a map.
    pub additional_properties: Option<Box<Schema>>,
    pub items: Option<Box<Schema>>,
    #[serde(rename = "enum")]
    pub choices: Vec<String>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    pub keeps_unknown_fields: bool,
    pub default: Option<Value>,
    pub pattern: Option<String>,
    pub format: Option<String>,
    pub minimum: Option<f64>,
    pub maximum: Option<f64>,
    pub min_length: Option<usize>,
    pub max_length: Option<usize>,
    pub max_items: Option<usize>,
    pub max_properties: Option<usize>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum Type {
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
}

impl Type {
    pub(crate) fn in_words(self) -> &'static str {
        match self {
            Self::Object => "a mapping",
            Self::Array => "a list",
            Self::String => "text",
            Self::Integer => "a whole number",
            Self::Number => "a number",
            Self::Boolean => "true or false",
        }
    }
}

impl Schema {
    /// The shape of a field of an object, or of a value of a map.
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.properties.get(name).or(self.additional_properties.as_deref())
    }

    /// The shape of a list's items; for anything else, this one.
    pub fn element(&self) -> &Self {
        self.items.as_deref().map_or(self, Self::element)
    }

    /// The type as `kubectl explain` would name it, such as `[]string`.
    pub fn type_name(&self) -> String {
        match (self.type_, &self.items, &self.additional_properties) {
            (_, Some(item), _) => format!("[]{}", item.type_name()),
            (_, _, Some(value)) => format!("map[string]{}", value.type_name()),
            (Some(type_), ..) => format!("{type_:?}").to_lowercase(),
            (None, ..) => "any".into(),
        }
    }

    /// What the value is held to beyond its type, in words.
    pub fn constraint(&self) -> Option<String> {
        let value = self.element();
        match (value.pattern.as_deref().and_then(Format::with_pattern), value.minimum, value.maximum) {
            _ if !value.choices.is_empty() => Some(format!("one of {}", value.choices.join(", "))),
            (Some(format), ..) => Some(format.expected.into()),
            (_, Some(least), Some(most)) if most < f64::from(u32::MAX) => Some(format!("{least} to {most}")),
            _ => None,
        }
    }
}

/// The OpenAPI schema of a record type, with its metadata spelt out.
pub(crate) fn of_record<T: JsonSchema>() -> Value {
    let mut schema = structural::<T>();
    let fields = &mut schema["properties"];
    fields["apiVersion"] = json!({"type": "string", "description": "The API group and version of the record."});
    fields["kind"] = json!({"type": "string", "description": "The kind of the record."});
    fields["metadata"] = structural::<ObjectMeta>();
    fields["metadata"]["description"] = "The name, workspace and labels of the record.".into();
    fields["metadata"]["properties"]["managedFields"]["items"] = json!({});
    if let Some(spec) = fields.get_mut("spec").and_then(Value::as_object_mut) {
        spec.entry("description").or_insert("What is asked for.".into());
        if !spec.contains_key("required") {
            spec.insert("default".into(), json!({}));
        }
    }
    schema
}

fn structural<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(StructuralSchemaRewriter)
        .with_transform(OptionalEnum)
        .with_transform(OptionalIntOrString);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    simplify(&mut schema);
    schema
}

/// Makes null mean absent, stores no defaults, and states integer widths as ranges, which a cluster understands.
fn simplify(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, _| !["nullable", "default", "title"].contains(&keyword.as_str()));
    if let Some(Value::Array(choices)) = keywords.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::String(description)) = keywords.get_mut("description") {
        *description = description.split("\n\n").map(|lines| lines.replace('\n', " ")).collect::<Vec<_>>().join("\n\n");
    }
    let format = keywords.get("format").and_then(Value::as_str);
    if let Some(bits) = format.and_then(|format| format.strip_prefix("uint")) {
        if bits == "32" {
            keywords.entry("maximum").or_insert(u32::MAX.into());
        }
        keywords.remove("format");
    }
    for (keyword, below) in keywords {
        match (keyword.as_str(), below) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(simplify),
            ("items" | "additionalProperties", below) => simplify(below),
            _ => {}
        }
    }
}
