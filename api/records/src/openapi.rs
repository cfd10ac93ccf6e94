//! The OpenAPI v3 documents that `kubectl explain` reads, and from which `kubectl apply` learns that the server
//! validates fields.

use axum::{Json, Router, routing::get};
use http::header::CONTENT_TYPE;
use rigs_crds::Kind;
use serde_json::{Map, Value, json};

use crate::{
    discovery::{first_of_each_group, kinds_of},
    write::{JSON_PATCH, MERGE_PATCH},
};

pub(crate) fn router() -> Router {
    let mut router = Router::new();
    let mut index = Map::new();
    for first in first_of_each_group() {
        let url = format!("/openapi/v3{}", first.group_path());
        router = router.route(&url, get(async || Json(document(first.api_version))));
        index.insert(first.group_path()[1..].into(), json!({"serverRelativeURL": url}));
    }
    router
        .route("/openapi/v3", get(async move || Json(json!({"paths": index}))))
        // kubectl still asks for v2, as protobuf, in which no bytes are a valid, empty document.
        .route("/openapi/v2", get(async || [(CONTENT_TYPE, "application/octet-stream")]))
}

fn document(api_version: &str) -> Value {
    let (mut paths, mut schemas) = (Map::new(), Map::new());
    for kind in kinds_of(api_version) {
        let mut schema = kind.openapi();
        schema["x-kubernetes-group-version-kind"] = json!([group_version_kind(kind)]);
        schemas.insert(schema_name(kind), schema);

        let collection = kind.collection_path(Some("{namespace}"));
        let record = format!("{collection}/{{name}}");
        let json = &["application/json"];
        let update = json!({
            "get": operation(kind, &record, "get", &[]),
            "put": operation(kind, &record, "put", json),
            "patch": operation(kind, &record, "patch", &[JSON_PATCH, MERGE_PATCH]),
        });
        if kind.has_status() {
            paths.insert(format!("{record}/status"), update.clone());
        }
        paths.entry(&record).or_insert(update)["delete"] = operation(kind, &record, "delete", &[]);
        let (list, create) = (operation(kind, &collection, "list", &[]), operation(kind, &collection, "post", json));
        paths.insert(collection, json!({"get": list, "post": create}));
    }
    json!({
        "openapi": "3.0.0",
        "info": {"title": "Rigs", "version": env!("CARGO_PKG_VERSION")},
        "paths": paths,
        "components": {"schemas": schemas},
    })
}

fn operation(kind: &Kind, path: &str, action: &str, body_types: &[&str]) -> Value {
    let record = json!({"$ref": format!("#/components/schemas/{}", schema_name(kind))});
    let (answer, queries): (_, &[&str]) = match action {
        "list" => (
            json!({"type": "object", "properties": {"items": {"type": "array", "items": record}}}),
            &["labelSelector", "fieldSelector", "limit", "continue", "resourceVersion", "watch"],
        ),
        "get" => (record.clone(), &[]),
        "delete" => (json!({"type": "object"}), &["dryRun", "propagationPolicy"]),
        _ => (record.clone(), &["dryRun", "fieldValidation"]),
    };
    let parameter =
        |name, place| json!({"name": name, "in": place, "required": place == "path", "schema": {"type": "string"}});
    let in_path = path.split('/').filter_map(|segment| segment.strip_circumfix('{', '}'));
    let parameters =
        in_path.map(|name| parameter(name, "path")).chain(queries.iter().map(|name| parameter(name, "query")));
    let code = if action == "post" { "201" } else { "200" };
    let mut operation = json!({
        "parameters": parameters.collect::<Value>(),
        "responses": {code: {"description": "OK", "content": {"application/json": {"schema": answer}}}},
        "x-kubernetes-action": action,
        "x-kubernetes-group-version-kind": group_version_kind(kind),
    });
    for body_type in body_types {
        let schema = if action == "patch" { json!({}) } else { record.clone() };
        operation["requestBody"]["content"][body_type] = json!({"schema": schema});
    }
    operation
}

fn schema_name(kind: &Kind) -> String {
    let group = if kind.group().is_empty() { "core" } else { kind.group() };
    group.rsplit('.').chain([kind.version(), kind.name]).collect::<Vec<_>>().join(".")
}

fn group_version_kind(kind: &Kind) -> Value {
    json!({"group": kind.group(), "version": kind.version(), "kind": kind.name})
}
