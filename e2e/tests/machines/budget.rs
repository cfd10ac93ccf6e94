use rigs_e2e::{Run, assert_mentions};
use serde_json::json;

use crate::*;

/// The template takes about 90 MiB, and each terminal is charged at least 64.
const ROOM_FOR_TWO: &str = "270Mi";

#[test]
fn the_least_recently_used_rig_is_hibernated_to_make_room_and_wakes_on_use() {
    let home = Home::with_guests();
    home.configure_host(json!({"memoryBudget": ROOM_FOR_TWO}));
    home.open("first", "");
    home.open("second", "");
    home.sh("second", "sleep 600 &").ok();
    home.sh("first", "true").ok();
    home.open("third", "");
    let phases = || ["first", "second", "third"].map(|rig| home.status(rig)["phase"].take());
    home.await_phase("second", "hibernated");
    assert_eq!(phases(), ["ready", "hibernated", "ready"]);
    eventually("there is no spare", || (home.machine_processes().len() == 4).then_some(()));

    assert!(is_running(&home, "second", "sleep 600"));
    eventually("the first gave way", || (phases() == ["hibernated", "ready", "ready"]).then_some(()));
}

#[test]
fn a_rig_in_use_is_never_taken_and_a_new_one_waits_and_says_why() {
    let home = Home::with_guests();
    home.configure_host(json!({"memoryBudget": ROOM_FOR_TWO}));
    let mut users = Vec::from(["first", "second"].map(|rig| {
        home.open(rig, "");
        let user = home.command(&["exec", rig, "--", "sh", "-c", "echo here; sleep 600"]).start();
        user.wait_for_output("here");
        user
    }));
    home.apply(&manifest("third", "")).ok();
    assert_mentions(&home.rigctl("wait third --timeout 3s").fails_with(1), &["waiting for memory", "memoryBudget"]);
    assert!(users.iter_mut().all(|user| !user.has_ended()));

    users.pop();
    home.rigctl("wait third").ok();
    home.await_phase("second", "hibernated");
    assert!(!users[0].has_ended());
}
