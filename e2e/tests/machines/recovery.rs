use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rigs_e2e::{Run, Signal, assert_mentions, is_alive, kill};
use serde_json::json;

use crate::*;

const PANIC: &str = "echo c | sudo tee /proc/sysrq-trigger";

fn kill_daemon(home: &Home) {
    let daemon = home.daemon_pid();
    kill(daemon, Signal::KILL);
    eventually("the daemon is gone", || (!is_alive(daemon)).then_some(()));
}

#[test]
fn a_crashed_rig_restarts_on_its_disk_and_the_next_action_hears_of_it_once() {
    let home = with_dev();
    home.sh("dev", "echo kept > file; sync; sleep 600 &").ok();
    let (before, pid) = (identity(&home, "dev"), home.hypervisor("dev"));
    kill(pid, Signal::KILL);
    eventually("it is gone", || (!is_alive(pid)).then_some(()));

    let outcome = home.sh("dev", "cat file");
    assert_mentions(&outcome.stderr, &["killed by signal 9", "processes were lost"]);
    assert_eq!((outcome.ok(), home.sh("dev", "true").stderr), ("kept\n".into(), String::new()));
    assert!(!is_running(&home, "dev", "sleep 600"));
    assert_eq!(identity(&home, "dev")[1..], before[1..]);
    assert_eq!(home.await_phase("dev", "ready")["restarts"], 1);

    assert_mentions(&home.sh("dev", PANIC).fails_with(125), &["panicked"]);
    assert_eq!(home.sh("dev", "cat file; sleep 601 &").ok(), "kept\n");
    assert_eq!(home.await_phase("dev", "ready")["restarts"], 2);

    // A machine that was booted cold has no template behind it, and hibernates all the same.
    home.rigctl("hibernate dev").ok();
    home.rigctl("wake dev").ok();
    assert!(is_running(&home, "dev", "sleep 601"));
}

#[test]
fn a_restart_that_outlives_its_daemon_ends_with_the_rigs_own_identity() {
    let home = with_dev();
    home.configure_host(json!({"spares": 0}));
    eventually("no spare runs", || (home.machine_processes().len() == 2).then_some(()));
    let (before, processes) = (identity(&home, "dev"), home.machine_processes());
    kill(home.hypervisor("dev"), Signal::KILL);
    eventually("it boots", || {
        (home.machine_processes().iter().filter(|pid| !processes.contains(pid)).count() == 2).then_some(())
    });
    kill_daemon(&home);
    assert_eq!(identity(&home, "dev")[1..], before[1..]);
}

#[test]
fn a_crash_loop_or_never_ends_in_failed_with_the_consoles_last_lines() {
    let home = Home::with_guests();
    home.apply(&manifest("looping", &format!("services: [{{name: bomb, command: '{PANIC}'}}]"))).ok();
    home.apply(&manifest("once", "restartPolicy: never")).ok();
    home.sh("once", PANIC).fails_with(125);
    for (rig, restarts) in [("once", 0), ("looping", 4)] {
        let status = home.await_phase(rig, "failed");
        assert_eq!((&status["closeReason"], &status["restarts"]), (&json!("backendFailure"), &json!(restarts)));
        assert_mentions(status["message"].as_str().unwrap(), &["Kernel panic"]);
    }
}

#[test]
fn a_guest_that_does_not_answer_is_not_thereby_dead() {
    let home = with_dev();
    let pid = home.hypervisor("dev");
    kill(pid, Signal::STOP);
    home.rigctl("exec dev --timeout 1s -- true").fails_with(124);
    kill(pid, Signal::CONT);
    home.sh("dev", "true").ok();
    assert_eq!(home.hypervisor("dev"), pid);
}

#[test]
fn a_new_daemon_adopts_running_parked_and_hibernated_rigs_with_their_processes() {
    let home = Home::with_guests();
    for rig in ["running", "parked", "hibernated"] {
        home.open(rig, "");
        home.sh(rig, "sleep 600 &").ok();
    }
    home.rigctl("park parked").ok();
    home.rigctl("hibernate hibernated").ok();
    let pid = home.hypervisor("running");
    home.rigctl("stop --keep").ok();
    assert_eq!(home.machine_processes().len(), 4, "two rigs and their keepers, and no spare");
    kill_daemon(&home);

    for rig in ["running", "parked", "hibernated"] {
        home.rigctl(&format!("wake {rig}")).ok();
        assert!(is_running(&home, rig, "sleep 600"));
        assert_clock_is_right(&home, rig);
    }
    assert_eq!((home.hypervisor("running"), &home.status("running")["restarts"]), (pid, &json!(0)));
}

#[test]
fn after_a_daemon_dies_in_the_middle_of_large_transfers_the_first_exec_works() {
    let home = with_dev();
    for _ in 0..3 {
        let mut both_ways = home.command(&["exec", "-i", "dev", "--", "sh", "-c", "cat /dev/urandom & exec cat"]);
        both_ways.stdin(fs::File::open("/dev/urandom").unwrap()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut transfer = both_ways.spawn().unwrap();
        await_running(&home, "dev", "cat /dev/urandom", true);
        kill_daemon(&home);
        assert_eq!(transfer.wait().unwrap().code(), Some(125));
        assert_eq!(home.sh("dev", "echo first").ok(), "first\n");
        await_running(&home, "dev", "cat /dev/urandom", false);
    }
}

#[test]
fn the_sweep_takes_machines_without_a_record_and_nothing_else() {
    let home = with_dev();
    home.open("torn", "");
    let torn = home.hypervisor("torn");
    home.command(&["patch", "rig", "torn", "-p", r#"{"metadata": {"finalizers": null}}"#]).run().ok();
    home.rigctl("delete rig torn").ok();
    eventually("its machine is gone", || (!is_alive(torn)).then_some(()));

    home.await_spare();
    let processes = home.machine_processes();
    let unmarked = home.data.join("machines/0123456789ab/notes");
    fs::create_dir_all(&unmarked).unwrap();
    kill_daemon(&home);
    for file in ["store.db", "store.db-wal", "store.db-shm"] {
        let _ = fs::remove_file(home.data.join(file));
    }
    home.rigctl("status").ok();
    eventually("only the unmarked folder is left", || (home.machine_folders() == ["0123456789ab"]).then_some(()));
    assert!(!processes.into_iter().any(is_alive) && unmarked.exists());
}

/// A copy of the shared cache that a test may delete.
fn private_cache(home: Home) -> Home {
    home.rigctl("run -- true").ok();
    home.rigctl("stop").ok();
    let (cache, copy) = (rigs_e2e::cache().join("v1"), home.folder().join("cache/v1"));
    fs::create_dir_all(&copy).unwrap();
    let wanted = |name: &String| name.starts_with("kernel-") || name.starts_with("image-");
    let entries: Vec<_> =
        rigs_e2e::machines::names_in(&cache).into_iter().filter(wanted).map(|name| cache.join(name)).collect();
    if home.program("cp").arg("-al").args(&entries).arg(&copy).run().code != Some(0) {
        home.program("cp").arg("-af").args(&entries).arg(&copy).run().ok();
    }
    let root = home.folder().join("cache").display().to_string();
    home.with_env("RIG_CACHE", root)
}

#[test]
fn a_hibernated_rig_wakes_whole_after_the_cache_is_deleted() {
    let home = private_cache(Home::with_guests());
    home.open("dev", "");
    home.sh("dev", "echo kept > file; sleep 600 &").ok();
    home.rigctl("hibernate dev").ok();
    home.rigctl("stop --keep").ok();
    fs::remove_dir_all(home.folder().join("cache")).unwrap();
    home.rigctl("wake dev").ok();
    assert!(is_running(&home, "dev", "sleep 600"));
    assert_eq!(home.sh("dev", "cat file; git --version > /dev/null").ok(), "kept\n");
}

#[test]
fn the_cache_budget_takes_what_is_unused_and_nothing_else() {
    let home = private_cache(Home::with_guests());
    let kinds = || {
        let names = rigs_e2e::machines::names_in(&home.folder().join("cache/v1"));
        names.iter().filter(|name| name.starts_with("template-")).count()
    };
    home.rigctl("run --memory 200Mi -- true").ok();
    home.rigctl("stop").ok();
    home.open("dev", "");
    assert_eq!(kinds(), 2);
    home.configure_host(json!({"cacheBudget": "1Mi"}));
    eventually("the unused template is gone", || (kinds() == 1).then_some(()));
    let digest = home.rigctl("image build terminal");
    assert_eq!((digest.code, &*digest.stderr, kinds()), (Some(0), "", 1));
}

/// Saved state that no longer loads is what an upgrade of QEMU can leave.
#[test]
fn memory_that_no_longer_loads_means_a_cold_boot_with_the_files() {
    let home = with_dev();
    home.sh("dev", "echo never synced > file").ok();
    home.rigctl("hibernate dev").ok();
    let state = home.machine_folder("dev").join("state");
    let mut bytes = fs::read(&state).unwrap();
    bytes[7] = 99;
    fs::set_permissions(&state, fs::Permissions::from_mode(0o600)).unwrap();
    fs::write(state, bytes).unwrap();

    home.rigctl("wake dev").ok();
    let outcome = home.sh("dev", "cat file");
    assert_mentions(&outcome.stderr, &["no longer loads", "processes were lost"]);
    assert_eq!(outcome.ok(), "never synced\n");
}
