use std::time::{Duration, Instant};

use rigs_e2e::{Run, Signal, assert_mentions, is_alive, kill};
use serde_json::json;

use crate::*;

#[track_caller]
fn assert_closed(home: &Home, rig: &str, reason: &str) {
    assert_eq!(home.await_phase(rig, "closed")["closeReason"], reason);
}

/// Long enough for a stopped clock to show.
fn let_time_pass(home: &Home, rig: &str, phase: &str, time: Duration) {
    let started = Instant::now();
    eventually("time has passed", || {
        assert_eq!(home.status(rig)["phase"], phase);
        (started.elapsed() > time).then_some(())
    });
}

#[test]
fn park_and_hibernate_keep_processes_and_files_and_a_wake_sets_the_clock() {
    let home = with_dev();
    home.sh("dev", "echo kept > /dev/shm/file; sleep 600 &").ok();
    let before = identity(&home, "dev");
    for (verb, phase) in [("park", "parked"), ("hibernate", "hibernated")] {
        let pid = home.hypervisor("dev");
        assert_eq!(home.rigctl(&format!("{verb} dev")).ok(), format!("rig/dev {phase}\n"));
        assert_eq!((is_alive(pid), home.status("dev")["pid"].is_null()), (verb == "park", verb == "hibernate"));
        assert_mentions(&home.sh("dev", "true").fails_with(125), &[phase, "rigctl wake dev"]);
        let_time_pass(&home, "dev", phase, Duration::from_secs(1));

        home.rigctl("wake dev").ok();
        assert_eq!(home.status("dev")["phase"], "ready");
        assert_clock_is_right(&home, "dev");
        assert_eq!(home.sh("dev", "cat /dev/shm/file").ok(), "kept\n");
        assert!(is_running(&home, "dev", "sleep 600"));
    }
    assert_eq!(identity(&home, "dev")[1..], before[1..]);
    for verb in ["hibernate", "park", "hibernate", "wake"] {
        home.rigctl(&format!("{verb} dev")).ok();
    }
    assert!(is_running(&home, "dev", "sleep 600"));
}

#[test]
fn an_idle_rig_is_parked_is_woken_by_an_action_and_is_closed_in_the_end() {
    let home = Home::with_guests();
    home.open("dev", "--idle-timeout 2s");
    home.await_phase("dev", "parked");
    assert_clock_is_right(&home, "dev");
    home.await_phase("dev", "ready");
    home.await_phase("dev", "parked");
    home.rigctl("wake dev").ok();
    assert_closed(&home, "dev", "idleTimeout");
    assert_mentions(&home.rigctl("events dev").ok(), &["RigReaped", "idle", "RigClosed"]);
}

#[test]
fn a_foreground_command_and_a_busy_background_one_count_as_use() {
    let home = Home::with_guests();
    home.open("dev", "--idle-timeout 2s");
    home.sh("dev", "sleep 5").ok();
    home.command(&["exec", "-d", "dev", "--", "sh", "-c", "while :; do :; done"]).run().ok();
    let_time_pass(&home, "dev", "ready", Duration::from_secs(5));
    home.sh("dev", "pkill -xf 'sh -c while :; do :; done'; sleep 600 &").ok();
    home.await_phase("dev", "parked");
}

#[test]
fn the_ttl_closes_a_rig_unless_it_is_extended() {
    let home = with_dev();
    home.open("extended", "--ttl 5s");
    assert_mentions(&home.rigctl("extend extended 1h").ok(), &["expires at"]);
    assert_eq!(home.get("rig extended")["spec"]["ttl"], "1h5s");
    home.open("brief", "--ttl 6s");
    home.sh("brief", "sleep 600").fails_with(125);
    assert_closed(&home, "brief", "ttlExpired");
    assert_mentions(&home.rigctl("events brief").ok(), &["RigReaped", "ttl"]);
    assert_eq!(home.status("extended")["restarts"], 0);
    home.sh("extended", "true").ok();
    assert_mentions(&home.rigctl("extend brief 1h").fails_with(1), &["closed"]);
}

#[test]
fn the_ttl_holds_while_no_daemon_runs_and_leaves_the_disk() {
    let home = with_dev();
    home.open("running", "--ttl 6s");
    home.open("parked", "--ttl 6s");
    home.rigctl("park parked").ok();
    let (pids, folder) = (["running", "parked"].map(|rig| home.hypervisor(rig)), home.machine_folder("running"));
    let survivor = home.hypervisor("dev");
    kill(home.daemon_pid(), Signal::KILL);

    eventually("both have stopped", || (!pids.into_iter().any(is_alive)).then_some(()));
    assert!(is_alive(survivor) && folder.join("disk.1").exists());
    assert_closed(&home, "running", "ttlExpired");
    assert_closed(&home, "parked", "ttlExpired");
    assert!(!folder.exists());
}

#[test]
fn a_conversation_reuses_its_terminal_and_ending_it_closes_its_rigs() {
    let home = with_dev();
    let script = "for n in 1 2 3; do $RIGCTL open terminal --conversation pr-17 & done; wait";
    let names = home.program("sh").args(["-c", script]).run().ok();
    let name = names.lines().next().unwrap();
    assert_eq!(names, format!("{name}\n").repeat(3));
    home.rigctl(&format!("fork {name} --name a-fork")).ok();
    assert_eq!(home.rigctl("open terminal --conversation pr-17").ok().trim(), name);
    let refusal = home.rigctl("open terminal --conversation pr-17 --memory 1Gi").fails_with(1);
    assert_mentions(&refusal, &[name, "other flags"]);

    home.rigctl("wait conversation/pr-17").ok();
    home.rigctl("delete conversation pr-17").ok();
    for rig in [name, "a-fork"] {
        assert_eq!(
            (&home.status(rig)["phase"], &home.status(rig)["closeReason"]),
            (&json!("closed"), &json!("conversationEnded"))
        );
    }
    assert_eq!(home.status("dev")["phase"], "ready");
    home.sh(home.rigctl("open terminal --conversation pr-17").ok().trim(), "true").ok();
}

#[test]
fn deleting_a_workspace_closes_its_rigs() {
    let home = Home::with_guests();
    home.rigctl("workspace create team").ok();
    home.open("dev", "-n team");
    let rig = home.get("rig dev -n team");
    let version = rigs_e2e::api::version_of(&rig);
    let mut changes =
        home.api().watch(&rigs_e2e::api::collection("team", "rigs"), &format!("resourceVersion={version}"));
    home.rigctl("workspace delete team").ok();
    assert!(!is_alive(rig["status"]["pid"].as_u64().unwrap() as u32));
    assert_eq!(
        changes.find(|change| change["type"] == "DELETED").unwrap()["object"]["status"]["closeReason"],
        "workspaceGone"
    );
}

#[test]
fn stopping_the_daemon_closes_every_rig() {
    for by_signal in [false, true] {
        let home = with_dev();
        home.open("asleep", "");
        home.rigctl("hibernate asleep").ok();
        if by_signal {
            let daemon = home.daemon_pid();
            kill(daemon, Signal::TERM);
            eventually("the daemon is gone", || (!is_alive(daemon)).then_some(()));
        }
        stop_and_assert_nothing_is_left(&home);
        assert_closed(&home, "dev", "serverShutdown");
        assert_closed(&home, "asleep", "serverShutdown");
    }
}

#[test]
fn a_closed_record_goes_after_its_retention_and_its_log_stays() {
    let home = Home::with_guests();
    home.apply(&manifest("dev", "setup: [echo remember me]")).ok();
    home.rigctl("wait dev").ok();
    let id = home.status("dev")["id"].take();
    home.rigctl("close dev").ok();
    home.configure_host(json!({"closedRetention": "1s"}));
    eventually("the record is gone", || (home.rigctl("get rig dev").code == Some(1)).then_some(()));
    for name in ["dev", id.as_str().unwrap()] {
        assert_mentions(&home.rigctl(&format!("logs {name}")).ok(), &["setup | remember me"]);
        home.rigctl(&format!("logs {name} -n other")).fails_with(1);
    }
    home.configure_host(json!({"logRetention": "1s"}));
    eventually("the log is gone", || (home.rigctl("logs dev").code == Some(1)).then_some(()));
}

#[test]
fn metrics_count_phases_memory_and_times() {
    let home = with_dev();
    let text = home.api().send("GET", "/metrics", "*/*", &[]).unwrap().into_body().read_to_string().unwrap();
    assert_mentions(
        &text,
        &["rigs_rigs{phase=\"ready\"} 1\n", "rigs_open_seconds_count 1\n", "rigs_reconcile_seconds_sum"],
    );
    let resident = text.lines().find_map(|line| line.strip_prefix("rigs_resident_bytes{holder=\"rigs\"} ")).unwrap();
    assert!(resident.parse::<u64>().unwrap() > 1 << 20);
}
