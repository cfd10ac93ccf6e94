use rigs_e2e::{Signal, assert_mentions, kill};
use serde_json::json;

use crate::*;

#[test]
fn setup_runs_once_before_ready_and_services_come_back() {
    let home = Home::with_guests();
    let spec = |service: &str| {
        manifest("dev", &format!("env: {{WORD: once}}, setup: ['sleep 1', 'echo $WORD >> log'], services: [{service}]"))
    };
    home.apply(&spec("{name: web, command: 'echo serving $(cat log); exec sleep 601'}")).ok();
    assert_eq!(home.sh("dev", "cat log").ok(), "once\n");
    await_running(&home, "dev", "sleep 601", true);

    home.sh("dev", "pkill sleep").ok();
    let starts = || home.rigctl("logs dev").ok().matches("web | serving once").count();
    eventually("it ran again", || (starts() == 2).then_some(()));
    assert_mentions(&home.rigctl("logs dev").ok(), &["web | ended with status 143"]);
    kill(home.hypervisor("dev"), Signal::KILL);
    eventually("it ran after the restart", || (starts() == 3).then_some(()));
    assert_eq!(home.sh("dev", "cat log").ok(), "once\n");

    home.apply(&spec("{name: other, command: 'exec sleep 602'}")).ok();
    await_running(&home, "dev", "sleep 602", true);
    await_running(&home, "dev", "sleep 601", false);
}

#[test]
fn a_failed_setup_fails_the_rig_with_its_last_words() {
    let home = Home::with_guests();
    home.apply(&manifest("dev", "setup: ['echo no such package >&2; exit 7', 'echo never']")).ok();
    assert_mentions(&home.rigctl("wait dev").fails_with(1), &["status 7", "setup | no such package"]);
    assert_eq!(home.status("dev")["closeReason"], json!("backendFailure"));
    assert!(!home.rigctl("logs dev").ok().contains("never"));
}

#[test]
fn a_setup_outlives_the_daemon_and_does_not_run_again() {
    let home = Home::with_guests();
    home.apply(&manifest("dev", "setup: ['echo begun | tee -a log; sleep 2']")).ok();
    eventually("it has begun", || home.rigctl("logs dev").ok().contains("setup | begun").then_some(()));
    kill(home.daemon_pid(), Signal::KILL);
    eventually("a new daemon has it ready", || (home.rigctl("wait dev").code == Some(0)).then_some(()));
    assert_eq!(home.sh("dev", "cat log").ok(), "begun\n");
}

#[test]
fn a_rig_can_be_closed_in_the_middle_of_its_setup() {
    let home = Home::with_guests();
    home.apply(&manifest("dev", "setup: ['echo begun; sleep 600']")).ok();
    eventually("it has begun", || home.rigctl("logs dev").ok().contains("setup | begun").then_some(()));
    home.rigctl("close dev").ok();
    stop_and_assert_nothing_is_left(&home);
}
