//! A JSON Schema of manifests, with which an editor completes and checks them as they are typed.

use serde_json::{Value, json};

use crate::Kind;

/// Describes one document of a manifest, of any kind.
pub fn editor_schema() -> Value {
    let kinds = || Kind::custom().chain([Kind::namespace()]);
    let by_kind = kinds().map(|kind| {
        let mut schema = kind.openapi();
        let fields = &mut schema["properties"];
        fields["apiVersion"]["const"] = kind.api_version.into();
        fields["metadata"] = json!({"$ref": "#/definitions/metadata"});
        fields["status"] = json!({"description": "Written by controllers, and ignored in a manifest."});
        // A manifest's path may be relative; the record's may not.
        if let Some(Value::Object(path)) = fields.pointer_mut("/spec/properties/worktree/properties/path") {
            path.remove("pattern");
        }
        schema["required"] = if fields["spec"].get("required").is_some() { json!(["spec"]) } else { json!([]) };
        as_typed_by_people(&mut schema);
        json!({"if": {"required": ["kind"], "properties": {"kind": {"const": kind.name}}}, "then": schema})
    });
    let mut metadata = Kind::namespace().openapi()["properties"]["metadata"].take();
    metadata["required"] = json!(["name"]);
    as_typed_by_people(&mut metadata);
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Rigs manifest",
        "type": "object",
        "required": ["apiVersion", "kind", "metadata"],
        "properties": {"kind": {"enum": kinds().map(|kind| kind.name).collect::<Vec<_>>()}},
        "allOf": by_kind.collect::<Vec<_>>(),
        "definitions": {"metadata": metadata},
    })
}

/// Refuses unknown fields, and lets the values of `env` and the like go without quotes, as `rigctl apply` does.
fn as_typed_by_people(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, _| !keyword.starts_with("x-kubernetes-"));
    if let Some(values) = keywords.get_mut("additionalProperties") {
        *values = json!({"type": ["string", "number", "boolean", "null"]});
    } else if keywords.get("type").is_some_and(|type_| type_ == "object") {
        keywords.insert("additionalProperties".into(), false.into());
    }
    if let Some(Value::Object(fields)) = keywords.get_mut("properties") {
        fields.values_mut().for_each(as_typed_by_people);
    }
    keywords.get_mut("items").map(as_typed_by_people);
}
