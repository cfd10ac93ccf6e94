//! SIGKILL to the daemon and to hypervisors, at random moments of opening, writing, sleeping, forking and closing.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rigs_e2e::{Run, Signal, is_alive};
use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};

use crate::*;

const KILLS: usize = 50;
/// On a slow host the kills come faster than a guest boots. After this many they wait until there is more to lose.
const KILLS_IN_A_ROW: usize = 17;
const WRITERS: [&str; 2] = ["writer-0", "writer-1"];

/// Appends numbers until told to stop, and keeps those that were acknowledged as synced.
fn write(home: &Home, rig: &str, synced: &Mutex<Vec<String>>, done: &AtomicBool) {
    for number in (0..).take_while(|_| !done.load(Ordering::Relaxed)) {
        if home.sh(rig, &format!("echo {number} >> log && sync && sleep 0.1")).code == Some(0) {
            synced.lock().unwrap().push(number.to_string());
        }
    }
}

fn await_more_writes(synced: &[Mutex<Vec<String>>]) {
    for synced in synced {
        let before = synced.lock().unwrap().len();
        eventually("one more write is synced", || (synced.lock().unwrap().len() > before).then_some(()));
    }
}

/// Stops the threads even if the test panics, which would otherwise wait for them for ever.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Any of these may be cut short.
fn churn(home: &Home, done: &AtomicBool) {
    let commands = [
        "open terminal --name churn",
        "hibernate churn",
        "wake churn",
        "close churn",
        "fork writer-0 --name churn",
        "delete rig churn",
        "hibernate writer-1",
        "wake writer-1",
    ];
    for command in commands.iter().cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
        // A fork that was cut off before it asked for its snapshot waits for ever, and so would whoever waits for it.
        home.program("timeout").arg("10").arg(rigs_e2e::rigctl()).args(command.split(' ')).run();
    }
}

fn json_of(home: &Home, command: &str) -> Option<Value> {
    serde_json::from_str(&home.rigctl(command).stdout).ok()
}

#[test]
fn fifty_kills_leak_nothing_lose_no_synced_file_and_touch_no_stranger() {
    let (home, neighbour, done) = (Home::with_guests(), with_dev(), AtomicBool::new(false));
    let mut stranger = home.program("qemu-system-x86_64").args(["-M", "none", "-display", "none", "-S"]).start();
    let neighbours_machine = neighbour.hypervisor("dev");
    WRITERS.iter().for_each(|rig| home.open(rig, ""));

    let synced = WRITERS.map(|_| Mutex::default());
    std::thread::scope(|scope| {
        let _finish = Finish(&done);
        for (rig, synced) in WRITERS.iter().zip(&synced) {
            scope.spawn(|| write(&home, rig, synced, &done));
        }
        scope.spawn(|| churn(&home, &done));
        let mut dice = fastrand::Rng::with_seed(4);
        for round in 0..KILLS {
            if round % KILLS_IN_A_ROW == 0 {
                await_more_writes(&synced);
            }
            // Not a wait for anything: it only makes the moment random.
            std::thread::sleep(Duration::from_millis(dice.u64(..1200)));
            eventually("something was killed", || {
                // Every third is the daemon at least, so that no rig dies often enough in a row to be a crash loop.
                let pid = match round % 3 == 0 || dice.u8(..4) == 0 {
                    true => json_of(&home, "status -o json")?["pid"].as_i64()?,
                    false => {
                        json_of(&home, &format!("get rig {} -o json", dice.choice(["writer-0", "writer-1", "churn"])?))?
                            ["status"]["pid"]
                            .as_i64()?
                    }
                };
                // A status can be out of date, and then its pid may be anybody's.
                let ours =
                    home.machine_processes().contains(&(pid as u32)) || json_of(&home, "status -o json")?["pid"] == pid;
                ours.then(|| kill_process(Pid::from_raw(pid as i32)?, Signal::KILL).ok())?
            });
        }
    });

    home.rigctl("delete rig churn");
    home.configure_host(json!({"spares": 0}));
    for (rig, synced) in WRITERS.iter().zip(synced) {
        let synced = synced.into_inner().unwrap();
        home.rigctl(&format!("wake {rig}")).ok();
        let log = home.sh(rig, "cat log").ok();
        let lost: Vec<_> = synced.iter().filter(|number| !log.lines().any(|line| line == *number)).collect();
        assert!(lost.is_empty(), "{rig} lost {lost:?} of {}", synced.len());
    }
    eventually("each live record has one machine, and there is no other", || {
        let running =
            WRITERS.iter().all(|rig| home.status(rig)["pid"].as_u64().is_some_and(|pid| is_alive(pid as u32)));
        let folders = home.machine_folders().into_iter().filter(|name| !name.starts_with("scratch-")).count();
        (running && folders == 2 && home.machine_processes().len() == 4).then_some(())
    });
    eventually("no snapshot is left", || {
        rigs_e2e::machines::names_in(&home.data.join("snapshots")).is_empty().then_some(())
    });
    stop_and_assert_nothing_is_left(&home);

    assert!(!stranger.has_ended());
    neighbour.sh("dev", "true").ok();
    assert_eq!(neighbour.hypervisor("dev"), neighbours_machine);
}
