//! Create, replace and patch.

use rigs_e2e::api::{JSON_PATCH, collection, name_of, version_of};
use serde_json::{Value, json};

use super::{Space, forward};

pub fn create_fills_in_what_the_server_owns(space: &Space) {
    let mut record = forward("web");
    record["metadata"] = json!({"name": "web", "uid": "forged", "generation": 9, "labels": {}, "finalizers": []});
    record["spec"]["hostPort"] = Value::Null;
    record["status"] = json!({"hostPort": 1});

    let created = space.api.post(&space.forwards, &record).expect(201);

    let metadata = &created["metadata"];
    assert_eq!((&metadata["namespace"], &metadata["generation"]), (&json!(space.name), &json!(1)));
    assert_eq!(metadata["uid"].as_str().unwrap().len(), 36);
    assert_eq!(metadata["creationTimestamp"].as_str().unwrap().len(), "2027-01-02T20:00:00Z".len());
    assert_eq!([metadata.get("labels"), metadata.get("finalizers"), created.get("status")], [None; 3]);
    assert_eq!(created["spec"], json!({"rig": "dev", "port": 3000}));
    assert_eq!(space.api.get(&space.path("web")).expect(200), created);
}

pub fn a_name_is_taken_once_and_can_be_generated(space: &Space) {
    space.create("web");
    assert_eq!(space.api.post(&space.forwards, &forward("web")).expect(409)["reason"], "AlreadyExists");

    let mut record = forward("");
    space.api.post(&space.forwards, &record).expect(422);
    record["metadata"] = json!({"generateName": "web-"});
    let created = space.api.post(&space.forwards, &record).expect(201);
    assert_eq!(name_of(&created).strip_prefix("web-").map(str::len), Some(5));
}

pub fn a_body_must_agree_with_its_path(space: &Space) {
    let mut record = space.create("web");
    space.create("other");
    space.api.put(&space.path("other"), &record).expect(400);
    record["metadata"] = json!({"name": "new", "namespace": "default"});
    space.api.post(&space.forwards, &record).expect(400);
    space.api.post(&space.forwards, &json!([1])).expect(400);
    space.api.call("POST", &space.forwards, "text/plain", &forward("new")).expect(415);
    let missing = space.api.post(&collection("nowhere", "portforwards"), &forward("new")).expect(404);
    assert_eq!(missing["details"], json!({"kind": "namespaces", "name": "nowhere"}));
}

pub fn replace_needs_the_current_version(space: &Space) {
    let mut record = space.create("web");
    record["spec"]["port"] = 1.into();
    let replaced = space.api.put(&space.path("web"), &record).expect(200);
    assert!(replaced["spec"]["port"] == 1 && version_of(&replaced) > version_of(&record));

    assert_eq!(space.api.put(&space.path("web"), &record).expect(409)["reason"], "Conflict");
    let stale = json!({"metadata": {"resourceVersion": record["metadata"]["resourceVersion"]}, "spec": {"port": 2}});
    space.api.merge(&space.path("web"), &stale).expect(409);
    space.api.merge(&space.path("web"), &json!({"metadata": {"uid": "another"}})).expect(422);
    space.api.put(&space.path("web"), &forward("web")).expect(422);
}

pub fn a_write_that_changes_nothing_keeps_the_version(space: &Space) {
    let created = space.create("web");
    let answers = [
        space.api.put(&space.path("web"), &created),
        space.api.merge(&space.path("web"), &json!({"spec": {"port": 3000}, "metadata": {"labels": {}}})),
        space.api.merge(&space.path("web/status"), &json!({})),
    ];
    assert_eq!(answers.map(|answer| version_of(&answer.expect(200))), [version_of(&created); 3]);
}

pub fn generation_rises_only_with_the_spec(space: &Space) {
    space.create("web");
    let after = |path, patch| space.api.merge(&space.path(path), &patch).expect(200)["metadata"]["generation"].take();
    assert_eq!(after("web", json!({"metadata": {"labels": {"a": "b"}, "generation": 7}})), 1);
    assert_eq!(after("web/status", json!({"status": {"hostPort": 1}})), 1);
    assert_eq!(after("web", json!({"spec": {"port": 1}})), 2);
}

pub fn status_and_spec_are_written_apart(space: &Space) {
    space.create("web");
    let both = |port: u16| json!({"spec": {"port": port}, "status": {"hostPort": port}});
    let ports = |record: &Value| json!([record["spec"]["port"], record["status"]["hostPort"]]);

    assert_eq!(ports(&space.api.merge(&space.path("web/status"), &both(1)).expect(200)), json!([3000, 1]));
    let mut record = space.api.merge(&space.path("web"), &both(2)).expect(200);
    assert_eq!(ports(&record), json!([2, 1]));

    record["status"] = json!({"hostPort": 3, "lanPort": null});
    record["metadata"]["labels"] = json!({"a": "b"});
    let replaced = space.api.put(&space.path("web/status"), &record).expect(200);
    assert_eq!((&replaced["status"], replaced["metadata"].get("labels")), (&json!({"hostPort": 3}), None));
    space.api.put(&space.path("web/status"), &record).expect(409);
    space.api.merge(&space.path("web/status"), &json!({"status": {"hostPort": "many"}})).expect(422);
}

pub fn a_merge_patch_sets_and_removes(space: &Space) {
    space.create_with("web", json!({"labels": {"a": "1", "b": "2"}}));
    let patch = json!({"metadata": {"labels": {"a": null, "c": "3"}}});
    let patched = space.api.merge(&space.path("web"), &patch).expect(200);
    assert_eq!(patched["metadata"]["labels"], json!({"b": "2", "c": "3"}));

    space.api.merge(&space.path("web"), &json!({"spec": {"port": null}})).expect(422);
    space.api.merge(&space.path("missing"), &patch).expect(404);
    space.api.call("PATCH", &space.path("web"), "application/strategic-merge-patch+json", &patch).expect(415);
}

pub fn a_json_patch_is_all_or_nothing(space: &Space) {
    space.create("web");
    let patch = |expected: &str| {
        let operations = json!([
            {"op": "copy", "from": "/spec/port", "path": "/spec/hostPort"},
            {"op": "test", "path": "/spec/rig", "value": expected},
        ]);
        space.api.call("PATCH", &space.path("web"), JSON_PATCH, &operations)
    };
    patch("another").expect(422);
    assert_eq!(space.api.get(&space.path("web")).expect(200)["spec"].get("hostPort"), None);
    assert_eq!(patch("dev").expect(200)["spec"]["hostPort"], 3000);
    space.api.call("PATCH", &space.path("web"), JSON_PATCH, &json!({"spec": {}})).expect(400);
}

pub fn a_dry_run_stores_nothing(space: &Space) {
    let kept = space.create("web");
    let created = space.api.post(&format!("{}?dryRun=All", space.forwards), &forward("new")).expect(201);
    assert_eq!((name_of(&created), created["metadata"].get("resourceVersion")), ("new", None));
    let patched = space.api.merge(&space.path("web?dryRun=All"), &json!({"spec": {"port": 1}})).expect(200);
    assert!(patched["spec"]["port"] == 1 && version_of(&patched) == version_of(&kept));
    space.api.merge(&space.path("web?dryRun=All"), &json!({"spec": {"port": 0}})).expect(422);
    space.api.merge(&space.path("web?dryRun=true"), &json!({"spec": {"port": 1}})).expect(422);
    space.api.call("DELETE", &space.path("web"), "application/json", &json!({"dryRun": ["All"]})).expect(200);
    space.api.delete(&space.path("web?dryRun=All")).expect(200);

    assert_eq!(space.api.get(&space.forwards).expect(200)["items"], json!([kept]));
}

pub fn concurrent_patches_all_land(space: &Space) {
    space.create("web");
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let patch = json!({"metadata": {"labels": {format!("writer-{writer}"): "here"}}});
            scope.spawn(move || space.api.merge(&space.path("web"), &patch).expect(200));
        }
    });
    assert_eq!(space.api.get(&space.path("web")).expect(200)["metadata"]["labels"].as_object().unwrap().len(), 8);
}

pub fn events_are_shared_by_both_groups(space: &Space) {
    let newer = format!("/apis/events.k8s.io/v1/namespaces/{}/events", space.name);
    let event = json!({
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": "dev.1"},
        "regarding": {"kind": "Rig", "name": "dev", "namespace": space.name},
        "eventTime": "2027-01-02T20:00:00.000000Z",
        "reportingController": "rigs.dev/test",
        "reportingInstance": "test",
        "action": "Close",
        "reason": "RigClosed",
        "type": "Normal",
        "note": "closed on request",
    });
    assert_eq!(space.api.post(&newer, &event).expect(201)["note"], "closed on request");
    let series = json!({"series": {"count": 2, "lastObservedTime": "2027-01-02T20:00:01.000000Z"}});
    space.api.merge(&format!("{newer}/dev.1"), &series).expect(200);

    let core = format!("/api/v1/namespaces/{}/events?fieldSelector=involvedObject.name%3D", space.name);
    let found = &space.api.get(&format!("{core}dev")).expect(200)["items"][0];
    assert_eq!((&found["message"], &found["series"]["count"]), (&json!("closed on request"), &json!(2)));
    assert_eq!(space.api.get(&format!("{core}other")).expect(200)["items"], json!([]));
    let found = space.api.get(&format!("{newer}?fieldSelector=regarding.name%3Ddev")).expect(200);
    assert_eq!(found["items"][0]["regarding"]["kind"], "Rig");
}
