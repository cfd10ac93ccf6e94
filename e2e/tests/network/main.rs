//! The gate, port forwards and dev domains, on real guests. But for the one test that installs real packages, each runs
//! in a network namespace of its own, where the only servers and the only resolver are those that it starts.

mod company;
mod domains;
mod egress;
mod forwards;
mod packages;
mod servers;
mod survival;

use rigs_e2e::{Home, Outcome, Run, eventually};

/// A home with one rig, named `dev`.
fn with_dev() -> Home {
    let home = Home::with_guests();
    home.open("dev", "");
    home
}

fn record(kind: &str, name: &str, spec: &str) -> String {
    format!("---\napiVersion: rigs.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n")
}

fn as_root(home: &Home, script: &str) -> Outcome {
    home.command(&["exec", "dev", "--user", "root", "--", "sh", "-c", script]).run()
}

fn in_background(home: &Home, rig: &str, script: &str) {
    home.command(&["exec", rig, "-d", "--", "sh", "-c", script]).run().ok();
}

#[track_caller]
fn await_success(home: &Home, rig: &str, script: &str) -> String {
    eventually(&format!("`{script}` works"), || Some(home.sh(rig, script)).filter(|it| it.code == Some(0))).stdout
}
