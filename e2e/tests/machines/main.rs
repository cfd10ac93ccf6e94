//! Real guests under QEMU, driven through the built `rigctl`.

mod budget;
mod chaos;
mod confinement;
mod copy;
mod exec;
mod failures;
mod floods;
mod fork;
mod lifecycle;
mod opening;
mod recovery;
mod terminal;
mod workload;

use std::time::{SystemTime, UNIX_EPOCH};

use rigs_e2e::{Home, eventually};

/// A home with one rig, named `dev`.
fn with_dev() -> Home {
    let home = Home::with_guests();
    home.open("dev", "");
    home
}

fn manifest(name: &str, spec: &str) -> String {
    format!(
        "apiVersion: rigs.dev/v1alpha1\nkind: Rig\nmetadata: {{name: {name}}}\nspec: {{surface: terminal, {spec}}}\n"
    )
}

fn is_running(home: &Home, rig: &str, command: &str) -> bool {
    home.sh(rig, "ps -eo args").ok().lines().any(|line| line == command)
}

#[track_caller]
fn await_running(home: &Home, rig: &str, command: &str, wanted: bool) {
    eventually(&format!("`{command}` runs: {wanted}"), || (is_running(home, rig, command) == wanted).then_some(()));
}

/// The guest's time must lie between two readings of the host's, give or take half a second.
#[track_caller]
fn assert_clock_is_right(home: &Home, rig: &str) {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    let (before, guest, after) = (now(), home.sh(rig, "date +%s.%N").ok().trim().parse::<f64>().unwrap(), now());
    assert!((before - 0.5..after + 0.5).contains(&guest), "{guest} is not between {before} and {after}");
}

/// Random bytes, the machine id, the host name and the secret.
fn identity(home: &Home, rig: &str) -> Vec<String> {
    let script = "head -c 16 /dev/urandom | base64; cat /etc/machine-id; hostname; cat /run/rigs/secret";
    home.sh(rig, script).ok().lines().map(String::from).collect()
}

#[track_caller]
fn assert_nothing_in_common(one: &[String], other: &[String]) {
    assert!(one.len() == 4 && one.iter().zip(other).all(|(a, b)| a != b), "{one:?} and {other:?}");
}

/// Stops the daemon, and asserts that no process, disk or socket of a machine is left.
#[track_caller]
fn stop_and_assert_nothing_is_left(home: &Home) {
    home.rigctl("stop").ok();
    assert_eq!((home.machine_processes(), home.machine_folders()), (vec![], vec![]));
}
