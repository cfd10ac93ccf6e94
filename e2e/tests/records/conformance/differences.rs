//! Where the embedded server differs from Kubernetes on purpose, and what a real one cannot be made to do in a test.

use rigs_e2e::{
    Home,
    api::{JSON, collection, record, version_of},
};
use serde_json::json;

use super::{Space, forward};

#[test]
fn server_side_apply_is_refused_rather_than_treated_as_a_merge() {
    let home = Home::new();
    let space = Space::new(&home.api());
    space.create("web");
    let path = space.path("web?fieldManager=test");
    space.api.call("PATCH", &path, "application/apply-patch+yaml", &forward("web")).expect(415);
}

#[test]
fn unknown_fields_are_refused_by_default() {
    let home = Home::new();
    let forward = record("PortForward", "web", json!({"rig": "dev", "port": 1, "prot": 1}));
    home.api().post(&collection("default", "portforwards"), &forward).expect(400);
}

#[test]
fn a_watch_from_before_the_history_or_from_another_store_gets_a_410_in_the_stream() {
    let home = Home::new();
    let space = Space::new(&home.api());
    let start = version_of(&space.create("web"));
    space.create("second");
    let first_page = space.api.get(&format!("{}?limit=1", space.forwards)).expect(200);
    churn(&space);

    for version in [start, 1 << 40] {
        let events: Vec<_> = space.api.watch(&space.forwards, &format!("resourceVersion={version}")).collect();
        let [event] = &events[..] else { panic!("{events:?}") };
        assert_eq!(
            json!([event["type"], event["object"]["code"], event["object"]["reason"]]),
            json!(["ERROR", 410, "Expired"])
        );
    }
    let token = first_page["metadata"]["continue"].as_str().unwrap();
    space.api.get(&format!("{}?continue={token}", space.forwards)).expect(410);
}

#[test]
fn a_watcher_that_does_not_read_is_cut_off_and_holds_up_nobody() {
    let home = Home::new();
    let space = Space::new(&home.api());
    space.create("web");
    let stalled = space.api.watch(&space.forwards, "");
    // Enough to fill the sockets' buffers as well as the history.
    (0..2).for_each(|_| churn(&space));
    assert_eq!(stalled.last().unwrap()["object"]["code"], 410);
}

#[test]
fn a_quiet_watch_gets_bookmarks_from_which_it_can_resume() {
    let home = Home::new();
    let space = Space::new(&home.api());
    let mut quiet = space.api.watch(&collection(&space.name, "devdomains"), "allowWatchBookmarks=true");
    let newest = (0..1000).map(|index| version_of(&space.create(&format!("web-{index}")))).max().unwrap();

    let bookmark = quiet.next().unwrap();
    assert_eq!(bookmark["type"], "BOOKMARK");
    assert!((1000..=newest).contains(&version_of(&bookmark["object"])));
}

#[test]
fn owners_that_own_each_other_can_still_be_deleted_in_the_foreground() {
    let home = Home::new();
    let space = Space::new(&home.api());
    let [a, b] = ["a", "b"].map(|name| space.create(name));
    for (name, owner) in [("a", &b), ("b", &a)] {
        space.api.merge(&space.path(name), &json!({"metadata": super::deletion::owned_by(&[owner])})).expect(200);
    }
    space.api.call("DELETE", &space.path("a"), JSON, &json!({"propagationPolicy": "Foreground"})).expect(200);
    assert!(space.names("").is_empty());
}

/// Supersedes more bytes than the history keeps.
fn churn(space: &Space) {
    for round in 0..100 {
        let patch = json!({"metadata": {"annotations": {"ballast": format!("{round}{}", "x".repeat(250_000))}}});
        space.api.merge(&space.path("web"), &patch).expect(200);
    }
}
