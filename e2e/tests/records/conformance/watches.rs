//! Watches.

use rigs_e2e::api::{Events, name_of, version_of};
use serde_json::json;

use super::Space;

/// The next events, such as `ADDED web`.
fn take(events: &mut Events, count: usize) -> Vec<String> {
    events
        .take(count)
        .map(|event| format!("{} {}", event["type"].as_str().unwrap(), name_of(&event["object"])))
        .collect()
}

pub fn a_watch_starts_with_what_exists(space: &Space) {
    space.create("old");
    let mut events = space.api.watch(&space.forwards, "");
    assert_eq!(take(&mut events, 1), ["ADDED old"]);

    Space::new(&space.api).create("elsewhere");
    let created = space.create("new");
    assert_eq!(events.next().unwrap(), json!({"type": "ADDED", "object": created}));
}

pub fn a_watch_resumes_where_it_left_off(space: &Space) {
    let seen = space.create("a");
    space.create("b");
    let changed = space.api.merge(&space.path("a"), &json!({"spec": {"port": 1}})).expect(200);
    space.api.merge(&space.path("a"), &json!({"spec": {"port": 1}})).expect(200);
    space.api.delete(&space.path("a")).expect(200);

    let mut events = space.api.watch(&space.forwards, &format!("resourceVersion={}", version_of(&seen)));
    assert_eq!(take(&mut events, 2), ["ADDED b", "MODIFIED a"]);
    let deleted = events.next().unwrap();
    assert_eq!((&deleted["type"], &deleted["object"]["spec"]), (&json!("DELETED"), &changed["spec"]));
    assert!(version_of(&deleted["object"]) > version_of(&changed));
}

pub fn a_selector_turns_changes_into_arrivals_and_departures(space: &Space) {
    let start = version_of(&space.create("a"));
    for labels in [json!({"app": "shop"}), json!({"tier": "web"}), json!({"app": "blog"}), json!({"tier": null})] {
        space.api.merge(&space.path("a"), &json!({"metadata": {"labels": labels}})).expect(200);
    }
    space.create_with("b", json!({"labels": {"app": "shop"}}));

    let mut events = space.api.watch(&space.forwards, &format!("resourceVersion={start}&labelSelector=app%3Dshop"));
    assert_eq!(take(&mut events, 2), ["ADDED a", "MODIFIED a"]);
    let departure = events.next().unwrap();
    assert_eq!(
        (&departure["type"], &departure["object"]["metadata"]["labels"]["app"]),
        (&json!("DELETED"), &json!("shop"))
    );
    assert_eq!(take(&mut events, 1), ["ADDED b"]);
}

pub fn initial_events_end_with_a_bookmark(space: &Space) {
    let created = space.create("a");
    let query = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
    let mut events = space.api.watch(&space.forwards, query);
    assert_eq!(take(&mut events, 1), ["ADDED a"]);

    let bookmark = events.next().unwrap();
    assert_eq!((&bookmark["type"], &bookmark["object"]["kind"]), (&json!("BOOKMARK"), &json!("PortForward")));
    assert_eq!(bookmark["object"]["metadata"]["annotations"], json!({"k8s.io/initial-events-end": "true"}));
    assert!(version_of(&bookmark["object"]) >= version_of(&created));
}

pub fn a_watch_ends_at_its_timeout(space: &Space) {
    let query = format!("timeoutSeconds=1&resourceVersion={}", version_of(&space.create("a")));
    assert!(space.api.try_watch(&space.forwards, &query).unwrap().0.next().is_none());
}
