//! JSON Schemas of a surface's verbs: exact ones for OpenAPI, and one small flat one for a model.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::Verbs;

/// For each verb: its name, what it does, and the schema of its fields.
pub fn verb_schemas<V: Verbs>() -> Vec<(String, String, Value)> {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<V>().to_value();
    let describe = |variant: &Value| {
        let (verb, fields) = variant["properties"].as_object()?.iter().next()?;
        Some((verb.clone(), variant["description"].as_str()?.replace('\n', " "), fields.clone()))
    };
    schema["oneOf"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|variant| describe(variant).expect("each verb is documented"))
        .collect()
}

/// A line for each verb, and one object with the fields of them all. Several models' APIs refuse `oneOf` at the top.
/// A verb whose name says it all is documented as `-`.
pub fn flat_schema<V: Verbs>() -> (String, Map<String, Value>) {
    let (mut lines, mut names, mut properties) = (Vec::new(), Vec::new(), Map::new());
    for (verb, description, schema) in verb_schemas::<V>() {
        let is_required =
            |name: &str| schema["required"].as_array().is_some_and(|required| required.contains(&json!(name)));
        let mut fields: Vec<_> = schema["properties"].as_object().into_iter().flatten().collect();
        fields.sort_by_key(|(name, _)| !is_required(name));
        let own = fields.iter().filter(|(name, _)| !V::COMMON_FIELDS.contains(&name.as_str()));
        let signature: Vec<_> =
            own.map(|(name, _)| format!("{name}{}", if is_required(name) { "" } else { "?" })).collect();
        let description = if description == "-" { String::new() } else { format!(": {description}") };
        lines.push(format!("{verb}({}){description}", signature.join(",")));
        names.push(verb);
        properties.extend(fields.into_iter().map(|(name, field)| (name.clone(), compact(field))));
    }
    properties.insert("action".to_owned(), json!({"type": "string", "enum": names}));
    (lines.join("\n"), properties)
}

/// The fields of a struct, as small as those of [`flat_schema`].
pub fn flat_fields<T: schemars::JsonSchema>() -> Map<String, Value> {
    let schema = schemars::schema_for!(T).to_value();
    schema["properties"].as_object().into_iter().flatten().map(|(name, field)| (name.clone(), compact(field))).collect()
}

/// Only the type is left: the verbs' lines say the rest.
fn compact(field: &Value) -> Value {
    let mut compact = json!({"type": field["type"].get(0).unwrap_or(&field["type"])});
    for nested in ["items", "additionalProperties"].into_iter().filter(|nested| field[nested].is_object()) {
        compact[nested] = self::compact(&field[nested]);
    }
    compact
}
