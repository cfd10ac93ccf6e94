//! Starting, stopping and reaching the daemon.

use std::{
    fs,
    io::{Read, Write},
    os::unix::{fs::PermissionsExt, net::UnixStream},
};

use rigs_e2e::{Home, Run, Signal, api::version_of, assert_mentions, eventually, kill};

use crate::{forward, forwards};

#[test]
fn ten_commands_that_race_start_one_daemon() {
    let home = Home::new();
    let pids: Vec<_> = std::thread::scope(|scope| {
        let racers: Vec<_> = (0..10).map(|_| scope.spawn(|| home.daemon_pid())).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    assert_eq!(pids, [pids[0]; 10]);
    let log = fs::read_to_string(home.data.join("daemon.log")).unwrap();
    assert!(log.matches("listening").count() == 1 && !log.contains("already runs"), "{log}");
    assert_mentions(&home.rigctl("serve").fails_with(1), &["already runs", "rigctl stop"]);
}

#[test]
fn the_daemon_holds_nothing_of_the_command_that_started_it() {
    let home = Home::new();
    home.program("sh").args(["-c", r#""$RIGCTL" status 7>inherited"#]).run().ok();
    let process = format!("/proc/{}", home.daemon_pid());
    let open =
        fs::read_dir(format!("{process}/fd")).unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    assert_eq!(open.filter(|file| file.ends_with("inherited")).count(), 0);
    assert_eq!(fs::read_link(format!("{process}/cwd")).unwrap().as_os_str(), "/");
}

#[test]
fn its_files_are_private_whatever_the_umask() {
    let home = Home::new();
    fs::create_dir(&home.data).unwrap();
    home.program("sh").args(["-c", r#"umask 0; chmod 777 "$RIG_HOME"; "$RIGCTL" status"#]).run().ok();
    for path in fs::read_dir(&home.data).unwrap().map(|entry| entry.unwrap().path()).chain([home.data.clone()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn the_socket_demands_the_token_too() {
    let home = Home::new();
    home.rigctl("status").ok();
    for token in ["wrong", ""] {
        for command in ["status", "stop", "kubeconfig"] {
            assert_mentions(&home.command(&[command]).env("RIG_TOKEN", token).run().fails_with(1), &["RIG_TOKEN"]);
        }
    }
    let (mut socket, mut answer) = (UnixStream::connect(home.data.join("daemon.sock")).unwrap(), String::new());
    socket.write_all(b"GET /api/v1/namespaces HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    socket.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 401"), "{answer}");
}

#[test]
fn stop_returns_when_the_daemon_is_gone_and_the_next_keeps_its_records_and_address() {
    let home = Home::new();
    home.apply(&forward("web", 80)).ok();
    let api = home.api();
    for stop in ["stop", "stop --keep"] {
        let pid = home.daemon_pid();
        home.rigctl(stop).ok();
        // A process has no command line once it has let go of its memory, even if it is not yet reaped.
        assert_eq!(fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default(), b"");
        assert!(!home.data.join("daemon.sock").exists());
    }
    assert_eq!(home.rigctl("stop").stderr, "No daemon is running.\n");
    assert_eq!(forwards(&home), "web");
    api.get("/api").expect(200);
}

#[test]
fn sigterm_stops_it_cleanly() {
    let home = Home::new();
    let mut daemon = home.command(&["serve", "--listen", "127.0.0.1:0"]).start();
    daemon.wait_for_output("listening");
    assert_eq!(home.daemon_pid(), daemon.pid());
    kill(daemon.pid(), Signal::TERM);
    assert_eq!(daemon.wait_for_exit(), Some(0));
}

#[test]
fn a_home_can_be_longer_than_a_socket_path() {
    let mut home = Home::new();
    home.data = home.folder().join("a long name ".repeat(15));
    home.apply(&forward("web", 80)).ok();
    assert_eq!(forwards(&home), "web");
}

#[test]
fn a_failed_start_shows_its_cause_and_keeps_the_store() {
    let home = Home::new();
    let damaged = "these are not the bytes of a database".repeat(100);
    let store = home.write("home/store.db", &damaged);
    assert_mentions(
        &home.rigctl("get rigs").fails_with(1),
        &["the daemon did not start", "store.db", "not a database"],
    );
    assert_eq!(fs::read_to_string(store).unwrap(), damaged);
}

#[test]
fn consent_to_emulation_is_recorded_once() {
    let home = Home::new();
    let run = |consent: &str| home.command(&["get", "rigs"]).env("RIG_ALLOW_EMULATION", consent).run();
    run("0").ok();
    run("perhaps").fails_with(2);
    assert_eq!(home.get("righost local")["spec"].get("allowEmulation"), None);

    run("1").ok();
    home.rigctl("get rigs --allow-emulation").ok();
    let host = home.get("righost local");
    assert!(host["spec"]["allowEmulation"] == true && host["metadata"]["generation"] == 2);
}

#[test]
fn reading_writes_nothing() {
    let home = Home::new();
    let api = home.api();
    let revision = || version_of(&api.get("/api/v1/namespaces").expect(200));
    // The controllers may report once after the start.
    eventually("reads left the store alone", || {
        let before = revision();
        ["status", "get rigs", "events", "describe righost local"]
            .into_iter()
            .for_each(|command| drop(home.rigctl(command).ok()));
        (revision() == before).then_some(())
    });
}
