//! The daemon's validation and a cluster's schema and CEL rules must give the same answers.

use rigs_e2e::{
    Home,
    api::{Answer, collection, record},
    repository,
};
use serde_json::{Value, json};

use super::{Space, forward};

/// A dry run, so that no rig is opened.
fn try_create(space: &Space, record: &Value) -> Answer {
    let plural = format!("{}s", record["kind"].as_str().unwrap().to_lowercase()).replace("ys", "ies");
    let path = collection(&space.name, &plural);
    let path = if plural == "righosts" { "/apis/rigs.dev/v1alpha1/righosts" } else { &path };
    space.api.post(&format!("{path}?dryRun=All&fieldValidation=Strict"), record)
}

fn rig(mut spec: Value) -> (&'static str, Value) {
    spec.as_object_mut().unwrap().entry("surface").or_insert("terminal".into());
    ("Rig", spec)
}

fn rule(rule: Value) -> (&'static str, Value) {
    ("EgressAllowlist", json!({"rig": "dev", "allow": [{"host": "ok.example"}, rule]}))
}

#[track_caller]
fn assert_blames(answer: Answer, field: &str) {
    let status = answer.expect(422);
    let causes = status["details"]["causes"].as_array().unwrap();
    assert!(causes.iter().any(|cause| cause["field"] == field), "{field} is not blamed in {status}");
}

pub fn valid_specs_are_stored_as_written(space: &Space) {
    let specs = [
        rig(json!({"ttl": "1h30m", "idleTimeout": "never", "env": {"_A1": ""}, "worktree": {"path": "/src"}})),
        rig(json!({"resources": {"memory": "0.125Gi", "cpus": 1, "disk": "1Ti"}, "state": "hibernated"})),
        rig(json!({"surface": "browser", "engine": "webkit", "display": {"width": 320, "height": 240}})),
        rig(json!({"surface": "ios", "device": "iPad Pro (11-inch)"})),
        rig(json!({"services": [{"name": "a", "command": "x"}, {"name": "b", "command": "x"}]})),
        rule(json!({"host": "*"})),
        rule(json!({"host": "*.Example.ORG.", "ports": [1, 65535], "address": "::1"})),
        rule(json!({"cidr": "2001:db8::/32"})),
        rule(json!({"cidr": "203.0.113.7/24"})),
        ("EgressAllowlist", json!({"rigSelector": {"matchLabels": {}}, "allow": []})),
        ("DevDomain", json!({"domain": "api.shop.localhost", "rig": "dev", "port": 80})),
        ("RigImage", json!({"from": format!("localhost:5000/a/b:1@sha256:{}", "0".repeat(64)), "packages": ["g++"]})),
        ("RigHost", json!({"memoryBudget": "8Gi", "spares": 0})),
    ];
    for (kind, spec) in specs {
        assert_eq!(try_create(space, &record(kind, "case", spec.clone())).expect(201)["spec"], spec);
    }
    assert_eq!(try_create(space, &record("Conversation", "case", Value::Null)).expect(201)["spec"], json!({}));
}

pub fn each_invalid_spec_is_refused_at_its_field(space: &Space) {
    let service = json!({"name": "web", "command": "x"});
    let cases = [
        (("Rig", json!({})), "spec.surface"),
        (rig(json!({"surface": "desktop"})), "spec.surface"),
        (rig(json!({"surface": "browser", "engine": "safari"})), "spec.engine"),
        (rig(json!({"engine": "firefox"})), "spec.engine"),
        (rig(json!({"display": {"width": 800, "height": 600}})), "spec.display"),
        (rig(json!({"surface": "browser", "display": {"width": 1, "height": 600}})), "spec.display.width"),
        (rig(json!({"device": "Pixel_8"})), "spec.device"),
        (rig(json!({"surface": "android", "device": "-wipe-data"})), "spec.device"),
        (rig(json!({"surface": "ios", "image": "ubuntu"})), "spec.image"),
        (rig(json!({"surface": "ios", "fromSnapshot": "a"})), "spec.fromSnapshot"),
        (rig(json!({"ttl": 5})), "spec.ttl"),
        (rig(json!({"ttl": "5m\n"})), "spec.ttl"),
        (rig(json!({"idleTimeout": "0s"})), "spec.idleTimeout"),
        (rig(json!({"resources": {"memory": "2GB"}})), "spec.resources.memory"),
        (rig(json!({"resources": {"memory": "127Mi"}})), "spec.resources.memory"),
        (rig(json!({"resources": {"disk": "1Mi"}})), "spec.resources.disk"),
        (rig(json!({"resources": {"cpus": 0}})), "spec.resources.cpus"),
        (rig(json!({"resources": {"cpus": 1.5}})), "spec.resources.cpus"),
        (rig(json!({"env": {"A=B": "c"}})), "spec.env"),
        (rig(json!({"env": {"PORT": 8080}})), "spec.env.PORT"),
        (rig(json!({"worktree": {"path": "."}})), "spec.worktree.path"),
        (rig(json!({"setup": [""]})), "spec.setup[0]"),
        (rig(json!({"setup": vec!["true"; 65]})), "spec.setup"),
        (rig(json!({"services": [service, service]})), "spec.services"),
        (("EgressAllowlist", json!({"allow": []})), "spec"),
        (("EgressAllowlist", json!({"rigSelector": {}, "allow": []})), "spec.rigSelector.matchLabels"),
        (rule(json!({})), "spec.allow[1]"),
        (rule(json!({"host": "a.example", "preset": "forges"})), "spec.allow[1]"),
        (rule(json!({"host": "https://a.example"})), "spec.allow[1].host"),
        (rule(json!({"host": "a.*.example"})), "spec.allow[1].host"),
        (rule(json!({"host": "a.example", "ports": [65536]})), "spec.allow[1].ports[0]"),
        (rule(json!({"host": "a.example", "address": "b.example"})), "spec.allow[1].address"),
        (rule(json!({"host": "a.example", "address": "::ffff:127.0.0.1"})), "spec.allow[1].address"),
        (rule(json!({"preset": "forges", "address": "127.0.0.1"})), "spec.allow[1].address"),
        (rule(json!({"cidr": "203.0.113.0"})), "spec.allow[1].cidr"),
        (rule(json!({"cidr": "203.0.113.0/33"})), "spec.allow[1].cidr"),
        (rule(json!({"cidr": "203.0.113.0/08"})), "spec.allow[1].cidr"),
        (("PortForward", json!({"rig": "dev", "port": 80, "share": "world"})), "spec.share"),
        (("DevDomain", json!({"domain": "shop.com", "rig": "dev", "port": 80})), "spec.domain"),
        (("RigImage", json!({"from": "/var/image.tar"})), "spec.from"),
        (("RigImage", json!({"from": "image.tar"})), "spec.from"),
        (("RigImage", json!({"from": "ubuntu", "allow": [{"ports": [22]}]})), "spec.allow[0]"),
        (("RigPolicy", json!({"images": {"chromium": "oci:folder"}})), "spec.images.chromium"),
        (("RigImage", json!({"from": "ubuntu", "packages": ["--force-yes"]})), "spec.packages[0]"),
        (("RigSnapshot", json!({})), "spec.rig"),
        (
            ("RigPolicy", json!({"guardrails": [{"class": "hostAccess", "decision": "maybe"}]})),
            "spec.guardrails[0].decision",
        ),
        (("RigPolicy", json!({"images": {"terminal": "--privileged"}})), "spec.images.terminal"),
        (("RigHost", json!({"spares": -1})), "spec.spares"),
    ];
    for ((kind, spec), field) in cases {
        assert_blames(try_create(space, &record(kind, "case", spec)), field);
    }
    try_create(space, &record("Rig", &"a".repeat(64), rig(json!({})).1)).expect(422);
}

pub fn invalid_metadata_is_refused(space: &Space) {
    let cases = [
        json!({"name": "Capital"}),
        json!({"name": "a/b"}),
        json!({"name": "a".repeat(254)}),
        json!({"name": "a", "labels": {"a b": "c"}}),
        json!({"name": "a", "labels": {"a/b/c": "d"}}),
        json!({"name": "a", "labels": {"a": "x".repeat(64)}}),
        json!({"name": "a", "annotations": {"a": "x".repeat(256 * 1024)}}),
        json!({"name": "a", "finalizers": ["no spaces"]}),
        json!({"name": "a", "ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", "name": "a", "uid": ""}]}),
    ];
    for metadata in cases {
        let mut record = forward("");
        record["metadata"] = metadata;
        try_create(space, &record).expect(422);
    }
}

pub fn unknown_fields_follow_the_field_validation(space: &Space) {
    let mut record = forward("web");
    record["spec"]["prot"] = 1.into();
    let post = |mode: &str| space.api.post(&format!("{}?dryRun=All&fieldValidation={mode}", space.forwards), &record);

    assert!(post("Strict").expect(400)["message"].as_str().unwrap().contains("spec.prot"));
    let warned = post("Warn");
    assert_eq!(warned.headers["warning"], r#"299 - "unknown field \"spec.prot\"""#);
    assert_eq!(warned.expect(201)["spec"].get("prot"), None);
    assert_eq!(post("Ignore").headers.get("warning"), None);
}

pub fn fixed_fields_cannot_change(space: &Space) {
    let rigs = collection(&space.name, "rigs");
    space.api.post(&rigs, &record("Rig", "phone", json!({"surface": "ios", "device": "iPhone 16"}))).expect(201);
    space.api.post(&rigs, &record("Rig", "dev", json!({"surface": "terminal"}))).expect(201);
    let patch = |spec: Value| space.api.merge(&format!("{rigs}/dev?dryRun=All"), &json!({"spec": spec}));

    assert_blames(patch(json!({"surface": "android"})), "spec.surface");
    let without_device = json!({"spec": {"device": null}});
    assert_blames(space.api.merge(&format!("{rigs}/phone?dryRun=All"), &without_device), "spec.device");
    assert_blames(patch(json!({"resources": {"cpus": 1}})), "spec.resources");
    assert_blames(patch(json!({"setup": ["true"]})), "spec.setup");
    let free = json!({
        "state": "closed", "ttl": "1h", "idleTimeout": "never", "restartPolicy": "never", "env": {"A": "b"},
        "services": [{"name": "web", "command": "x"}], "egressBaseline": false,
    });
    patch(free).expect(200);
}

/// As stock kubectl reads them.
pub fn the_shipped_manifests_are_valid(space: &Space) {
    let reader = Home::new();
    let mut kubectl = reader.kubectl("create --dry-run=client --validate=false -o json -f");
    let output = rigs_e2e::Run::run(kubectl.arg(repository().join("manifests"))).ok();
    let records: Vec<Value> = serde_json::Deserializer::from_str(&output).into_iter().map(Result::unwrap).collect();
    assert!(records.len() >= 10);
    for mut record in records.into_iter().filter(|record| record["kind"] != "Namespace") {
        record["metadata"]["namespace"] = Value::Null;
        try_create(space, &record).expect(201);
    }
}
