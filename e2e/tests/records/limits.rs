//! Input past a stated limit is refused, and the refusal names the limit.

use std::fs::File;

use rigs_e2e::{
    Home, Run,
    api::{JSON, JSON_PATCH, collection, name_of},
    assert_mentions, eventually,
};
use serde_json::{Value, json};

use crate::{forward, forwards};

#[test]
fn a_huge_or_endless_manifest_and_an_alias_bomb_are_refused() {
    let home = Home::new();
    File::create(home.folder().join("huge.yaml")).unwrap().set_len(100 << 20).unwrap();
    assert_mentions(&home.rigctl("apply -f huge.yaml").fails_with(1), &["huge.yaml", "limit of 16 MiB"]);
    let endless = home.program("sh").args(["-c", r#"yes | "$RIGCTL" apply -f -"#]).run();
    assert_mentions(&endless.fails_with(1), &["<stdin>", "limit of 16 MiB"]);

    let tenfold = |level: usize| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(10));
    let bomb = format!("a0: &a0 lol\n{}", (1..12).map(tenfold).collect::<String>());
    assert_mentions(&home.apply(&bomb).fails_with(1), &["aliases expand", "limit of 16 MiB"]);
}

#[test]
fn the_server_bounds_size_nesting_and_what_a_patch_can_grow() {
    let home = Home::new();
    home.apply(&forward("web", 80)).ok();
    let (api, rigs, web) = (home.api(), collection("default", "rigs"), collection("default", "portforwards/web"));
    let refusal = |answer: rigs_e2e::api::Answer, code| answer.expect(code)["message"].to_string();

    let large = json!({"metadata": {"name": "a"}, "spec": {"surface": "ios", "env": {"A": "x".repeat(1 << 20)}}});
    assert_mentions(&refusal(api.post(&rigs, &large), 413), &["limit of 1 MiB"]);
    for depth in [33, 100_000] {
        let nested = "[".repeat(depth) + &"]".repeat(depth);
        assert_mentions(&refusal(api.try_call("POST", &rigs, JSON, nested.as_bytes()).unwrap(), 400), &["limit of 32"]);
    }
    let doubling: Value =
        (0..30).map(|step| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{step}")})).collect();
    assert_mentions(&refusal(api.call("PATCH", &web, JSON_PATCH, &doubling), 413), &["limit of 1 MiB"]);
    assert_eq!(forwards(&home), "web");
}

#[test]
fn past_the_request_rate_http_gets_a_429_and_rigctl_slows_down() {
    let home = Home::new();
    let daemon = home.command(&["serve", "--request-rate", "20"]).start();
    daemon.wait_for_output("listening");
    let api = home.api();

    let refused =
        eventually("a request was refused", || (0..50).map(|_| api.get("/api")).find(|answer| answer.code != 200));

    assert_eq!(refused.headers["retry-after"], "1");
    assert_mentions(&refused.expect(429)["message"].to_string(), &["20 requests a second"]);
    home.apply(&(0..10).map(|index| forward(&format!("web-{index}"), 80)).collect::<String>()).ok();
}

#[test]
fn a_refusal_leaves_the_connection_fit_for_the_next_request() {
    let home = Home::new();
    let mut api = home.api();
    api.token = "wrong".to_owned();
    for _ in 0..500 {
        api.post(&collection("default", "rigs"), &json!({"spec": {}})).expect(401);
    }
}

#[test]
fn the_oldest_events_make_room_for_new_ones() {
    let home = Home::new();
    let (api, events) = (home.api(), "/api/v1/namespaces/default/events");
    for index in 0..5001 {
        api.post(events, &json!({"metadata": {"name": format!("{index:04}")}, "involvedObject": {}})).expect(201);
    }
    let kept = api.get(events).expect(200)["items"].take();
    assert_eq!((name_of(&kept[0]), name_of(&kept[4500]), kept.get(4501)), ("0500", "5000", None));
}
