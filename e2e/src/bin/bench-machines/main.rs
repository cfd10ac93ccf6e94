//! Measures terminals beside Quicksand and beside bare QEMU, in one run. Pass `terminal`, `lifecycle` or `worktree` for one part.

mod lifecycle;
mod quicksand;
mod terminal;
mod worktree;

use std::process::Stdio;

use rigs_e2e::Home;
use rigs_e2e::bench::{Figure, sync_time};

fn main() {
    let wanted = |part: &str| std::env::args().nth(1).is_none_or(|only| only == part);
    println!("Syncing a file takes {} here.\n", Figure::from(&sync_time()).shown);
    if wanted("terminal") {
        terminal::run();
    }
    if wanted("lifecycle") {
        lifecycle::run();
    }
    if wanted("worktree") {
        worktree::run();
    }
}

/// As a user's would be: every controller runs, the template exists, and consent was given once.
fn warm_home() -> Home {
    let home = Home::new().with_env("RIG_CONTROLLERS", "");
    home.rigctl("run --allow-emulation -- true").ok();
    home
}

/// Runs `rigctl` with as little around it as a shell has, and returns how many bytes it printed.
#[track_caller]
fn rigctl(home: &Home, arguments: &str) -> u64 {
    let mut command = home.command(&arguments.split(' ').collect::<Vec<_>>());
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut output = std::io::BufReader::with_capacity(1 << 16, child.stdout.take().unwrap());
    let printed = std::io::copy(&mut output, &mut std::io::sink()).unwrap();
    assert!(child.wait().unwrap().success(), "rigctl {arguments} failed");
    printed
}

fn open_and_exec(home: &Home, name: &str) {
    rigctl(home, &format!("open terminal --name {name}"));
    rigctl(home, &format!("exec {name} -- true"));
}

/// Every commit raises the store's version by at least one, and takes one sync.
fn store_version(home: &Home) -> u64 {
    rigs_e2e::api::version_of(&home.api().get(&rigs_e2e::api::collection("default", "rigsnapshots")).expect(200))
}
