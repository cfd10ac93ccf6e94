//! Tells clients which groups and kinds are served.

use axum::{Json, Router, routing::get};
use rigs_crds::Kind;
use serde_json::{Value, json};

/// The release of Kubernetes whose protocol the conformance suite compares this server with.
const KUBERNETES_MINOR: &str = "34";

pub(crate) fn router() -> Router {
    let mut router = Router::new();
    let mut serve = |path: &str, document: Value| {
        let answer = get(async move || Json(document.clone()));
        router = std::mem::take(&mut router).route(path, answer.clone()).route(&format!("{path}/"), answer);
    };
    let mut groups = Vec::new();
    for first in first_of_each_group() {
        serve(&first.group_path(), resources(first.api_version));
        if !first.group().is_empty() {
            let version = json!({"groupVersion": first.api_version, "version": first.version()});
            let mut group = json!({"name": first.group(), "versions": [version], "preferredVersion": version});
            groups.push(group.clone());
            (group["apiVersion"], group["kind"]) = ("v1".into(), "APIGroup".into());
            serve(&format!("/apis/{}", first.group()), group);
        }
    }
    serve("/api", json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}));
    serve("/apis", json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups}));
    serve("/version", version());
    router
}

pub(crate) fn first_of_each_group() -> impl Iterator<Item = &'static Kind> {
    Kind::all().iter().filter(|kind| kinds_of(kind.api_version).next() == Some(kind))
}

pub(crate) fn kinds_of(api_version: &str) -> impl Iterator<Item = &'static Kind> {
    Kind::all().iter().filter(move |kind| kind.api_version == api_version)
}

fn resources(api_version: &str) -> Value {
    let mut resources = Vec::new();
    for kind in kinds_of(api_version) {
        let mut verbs = vec!["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
        verbs.retain(|verb| kind != Kind::namespace() || *verb != "deletecollection");
        resources.push(json!({
            "name": kind.plural,
            "singularName": kind.singular,
            "shortNames": kind.short_names,
            "kind": kind.name,
            "namespaced": kind.namespaced,
            "verbs": verbs,
        }));
        if kind.has_status() {
            resources.push(json!({
                "name": format!("{}/status", kind.plural),
                "singularName": "",
                "kind": kind.name,
                "namespaced": kind.namespaced,
                "verbs": ["get", "patch", "update"],
            }));
        }
    }
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources})
}

fn version() -> Value {
    json!({
        "major": "1",
        "minor": KUBERNETES_MINOR,
        "gitVersion": format!("v1.{KUBERNETES_MINOR}.0+rigs-{}", env!("CARGO_PKG_VERSION")),
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "",
        "goVersion": "",
        "compiler": "rustc",
        "platform": format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH),
    })
}
