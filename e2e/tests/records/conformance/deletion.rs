//! Deletion, finalizers, owners and workspaces.

use rigs_e2e::{
    api::{JSON, JSON_PATCH, name_of, version_of},
    eventually,
};
use serde_json::{Value, json};

use super::{Space, forward};

const HOLD: &str = "example.com/hold";

pub fn owned_by(owners: &[&Value]) -> Value {
    let reference = |owner: &&Value| {
        let (version, kind, uid) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]["uid"]);
        json!({"apiVersion": version, "kind": kind, "name": name_of(owner), "uid": uid, "blockOwnerDeletion": true})
    };
    json!({"ownerReferences": owners.iter().map(reference).collect::<Value>()})
}

fn release(space: &Space, name: &str) {
    space.api.merge(&space.path(name), &json!({"metadata": {"finalizers": null}})).expect(200);
}

fn wait_until_marked(space: &Space, name: &str) {
    let is_marked = || space.api.get(&space.path(name)).expect(200)["metadata"]["deletionTimestamp"].is_string();
    eventually("its deletion had started", || is_marked().then_some(()));
}

pub fn delete_answers_with_a_status(space: &Space) {
    let created = space.create("web");
    let status = space.api.delete(&space.path("web")).expect(200);
    assert_eq!((&status["status"], &status["details"]["uid"]), (&json!("Success"), &created["metadata"]["uid"]));
    space.api.delete(&space.path("web")).expect(404);
    assert_ne!(space.create("web")["metadata"]["uid"], created["metadata"]["uid"]);
}

pub fn delete_honours_preconditions(space: &Space) {
    let created = space.create("web");
    let delete = |only_if| space.api.call("DELETE", &space.path("web"), JSON, &json!({"preconditions": only_if}));
    delete(json!({"uid": "another"})).expect(409);
    delete(json!({"resourceVersion": "1"})).expect(409);
    delete(json!({"uid": created["metadata"]["uid"]})).expect(200);
}

pub fn a_finalizer_holds_a_record(space: &Space) {
    let created = space.create_with("web", json!({"finalizers": [HOLD]}));
    let marked = space.api.delete(&space.path("web")).expect(200);
    assert!(marked["metadata"]["deletionTimestamp"].is_string() && marked["metadata"]["generation"] == 2);
    assert_eq!(version_of(&space.api.delete(&space.path("web")).expect(200)), version_of(&marked));

    let another = json!({"metadata": {"finalizers": [HOLD, "example.com/late"]}});
    space.api.merge(&space.path("web"), &another).expect(422);
    let undelete = space.api.merge(&space.path("web"), &json!({"metadata": {"deletionTimestamp": null}})).expect(200);
    assert!(undelete["metadata"]["deletionTimestamp"].is_string());
    space.api.post(&space.forwards, &forward("web")).expect(409);

    release(space, "web");
    space.api.get(&space.path("web")).expect(404);
    let events = space.api.watch(&space.forwards, &format!("resourceVersion={}", version_of(&created)));
    assert_eq!(events.take(2).map(|mut event| event["type"].take()).collect::<Vec<_>>(), ["MODIFIED", "DELETED"]);
}

pub fn the_finalizer_helper_of_kube_works(space: &Space) {
    space.create("web");
    let add = json!([
        {"op": "test", "path": "/metadata/finalizers", "value": null},
        {"op": "add", "path": "/metadata/finalizers", "value": [HOLD]},
    ]);
    let remove = json!([
        {"op": "test", "path": "/metadata/finalizers/0", "value": HOLD},
        {"op": "remove", "path": "/metadata/finalizers/0"},
    ]);
    let codes =
        [&add, &add, &remove, &add].map(|patch| space.api.call("PATCH", &space.path("web"), JSON_PATCH, patch).code);
    assert_eq!(codes, [200, 422, 200, 200]);
}

pub fn a_collection_is_deleted_by_selector(space: &Space) {
    for name in ["a", "b"] {
        space.create_with(name, json!({"labels": {"app": "shop"}}));
    }
    space.create("c");
    let deleted = space.api.delete(&format!("{}?labelSelector=app", space.forwards)).expect(200);
    assert_eq!(super::names(&deleted), ["a", "b"]);
    assert_eq!(space.names(""), ["c"]);
}

pub fn dependents_go_with_their_last_owner(space: &Space) {
    let [first, second] = ["first", "second"].map(|name| space.create(name));
    let shared = space.create_with("shared", owned_by(&[&first, &second]));
    space.create_with("grandchild", owned_by(&[&shared]));

    space.api.delete(&space.path("first")).expect(200);
    let owners = || space.api.get(&space.path("shared")).expect(200)["metadata"]["ownerReferences"].take();
    eventually("one owner was left", || (owners() == owned_by(&[&second])["ownerReferences"]).then_some(()));

    space.api.delete(&space.path("second")).expect(200);
    space.wait_until_gone(&space.path("grandchild"));
    assert!(space.names("").is_empty());
}

pub fn a_new_record_of_the_same_name_is_not_the_owner(space: &Space) {
    let old = space.create("owner");
    space.api.delete(&space.path("owner")).expect(200);
    space.create("owner");
    space.create_with("late", owned_by(&[&old]));
    space.wait_until_gone(&space.path("late"));
}

pub fn orphans_stay(space: &Space) {
    space.create_with("child", owned_by(&[&space.create("owner")]));
    wait_for_the_collector(space);
    space.api.call("DELETE", &space.path("owner"), JSON, &json!({"propagationPolicy": "Orphan"})).expect(200);
    space.wait_until_gone(&space.path("owner"));
    assert_eq!(space.api.get(&space.path("child")).expect(200)["metadata"].get("ownerReferences"), None);
}

pub fn a_foreground_deletion_waits_for_dependents(space: &Space) {
    let child = space.create_with("child", owned_by(&[&space.create("owner")]));
    let mut held = owned_by(&[&child]);
    held["finalizers"] = json!([HOLD]);
    space.create_with("grandchild", held);
    wait_for_the_collector(space);

    let marked = space.api.delete(&space.path("owner?propagationPolicy=Foreground")).expect(200);
    assert_eq!(marked["metadata"]["finalizers"], json!(["foregroundDeletion"]));
    wait_until_marked(space, "grandchild");
    assert_eq!(space.names(""), ["child", "grandchild", "owner"]);

    release(space, "grandchild");
    space.wait_until_gone(&space.path("owner"));
    assert!(space.names("").is_empty());
}

/// A cluster's garbage collector knows only the dependents that it has seen.
fn wait_for_the_collector(space: &Space) {
    let mut owner = forward("never-made");
    owner["metadata"]["uid"] = "0".into();
    space.create_with("canary", owned_by(&[&owner]));
    space.wait_until_gone(&space.path("canary"));
}

pub fn a_workspace_takes_its_records_with_it(space: &Space) {
    let workspace = format!("/api/v1/namespaces/{}", space.name);
    let active = space.api.get(&workspace).expect(200);
    assert_eq!(active["status"]["phase"], "Active");
    assert_eq!(active["metadata"]["labels"]["kubernetes.io/metadata.name"], *space.name);
    space.create("plain");
    space.create_with("held", json!({"finalizers": [HOLD]}));

    assert_eq!(space.api.delete(&workspace).expect(200)["status"]["phase"], "Terminating");
    space.wait_until_gone(&space.path("plain"));
    wait_until_marked(space, "held");
    space.api.post(&space.forwards, &forward("late")).expect(403);
    space.api.get(&workspace).expect(200);

    release(space, "held");
    space.wait_until_gone(&workspace);
    space.api.delete("/api/v1/namespaces/default").expect(403);
}
