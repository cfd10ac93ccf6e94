use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rigs_e2e::machines::names_in;
use rigs_e2e::{Run, assert_mentions};
use serde_json::json;

use crate::*;

/// Opens a rig that must fail, and leave nothing.
#[track_caller]
fn assert_open_fails(home: &Home, flags: &str, mentions: &[&str]) {
    assert_mentions(&home.rigctl(&format!("open terminal --name doomed {flags}")).fails_with(1), mentions);
    let status = home.status("doomed");
    assert_eq!((&status["phase"], &status["closeReason"]), (&json!("failed"), &json!("backendFailure")));
    assert_mentions(status["message"].as_str().unwrap(), mentions);
    eventually("nothing is left", || {
        (home.machine_folders().is_empty() && home.machine_processes().is_empty()).then_some(())
    });
}

#[test]
fn emulation_is_never_chosen_silently() {
    let home = Home::new();
    if home.rigctl("doctor -o json").json()["accelerated"] == true {
        home.open("dev", "--allow-emulation");
        assert_eq!(home.status("dev")["emulated"], false);
    } else {
        assert_open_fails(&home, "", &["--allow-emulation"]);
        assert_mentions(&home.rigctl("open terminal --allow-emulation").stderr, &["not a security boundary"]);
        home.open("said-once", "");
        assert_eq!(home.status("said-once")["emulated"], true);
    }
}

#[test]
fn a_missing_qemu_fails_the_rig_with_the_command_that_installs_it() {
    let home = Home::with_guests().with_env("PATH", "/nowhere");
    assert_open_fails(&home, "", &["qemu-system-x86_64 is not installed", "apt-get install qemu-system-x86"]);
    let doctor = home.rigctl("doctor");
    assert_eq!(doctor.code, Some(1));
    assert_mentions(
        &doctor.stdout,
        &["apt-get install qemu-system-x86", "apt-get install mmdebstrap", "apt-get install squashfs-tools"],
    );
}

#[test]
fn a_failed_image_build_fails_the_rig_and_leaves_no_half_made_file() {
    let nobody_listens = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut home = Home::with_guests().with_env("RIG_DEBIAN_MIRROR", format!("http://{nobody_listens}/debian"));
    let cache = home.folder().join("cache");
    home.env.push(("RIG_CACHE", cache.display().to_string()));
    assert_open_fails(&home, "", &["mmdebstrap failed", &nobody_listens.to_string()]);
    let left = names_in(&cache.join("v1"));
    assert!(left.iter().all(|name| name.ends_with(".lock")), "{left:?}");
}

#[test]
fn what_this_host_cannot_run_fails_at_once() {
    let home = Home::with_guests();
    assert_mentions(&home.rigctl("open terminal --image node22").fails_with(1), &["node22", "not found"]);
    let too_many = std::thread::available_parallelism().unwrap().get() + 1;
    assert_open_fails(&home, &format!("--cpus {too_many}"), &["the host has only", "CPUs; ask for fewer"]);
    assert_mentions(&home.rigctl("open ios").fails_with(1), &["need a Mac with Xcode"]);
    assert_mentions(&home.rigctl("open terminal --from-snapshot ghost").fails_with(1), &["ghost", "not found"]);
}

fn allocate(file: &File, length: u64) {
    rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, length).unwrap();
}

/// The data directory is a small tmpfs in the daemon's own mount namespace, reached from here through /proc.
#[test]
fn a_full_host_disk_gives_clear_errors_and_harms_no_rig_and_no_record() {
    let mut home = Home::with_guests();
    home.rigctl("run -- true").ok();
    home.rigctl("stop").ok();
    let daemon = home.serve_in_namespace("mount -t tmpfs -o size=1600m,mode=700 tmpfs \"$RIG_HOME\"");
    home.data = PathBuf::from(format!("/proc/{}/root{}", daemon.pid(), home.data.display()));
    home.open("writer", "");
    home.open("bystander", "");
    home.sh("bystander", "echo kept > file; sync").ok();

    // On tmpfs, unlike a real disk, reading a hole of the template would take space too.
    let template = home.machine_folder("writer").join("memory");
    fs::set_permissions(&template, fs::Permissions::from_mode(0o600)).unwrap();
    allocate(&File::options().write(true).open(template).unwrap(), 512 << 20);
    let (filler, space) = (home.data.join("filler"), rustix::fs::statvfs(&home.data).unwrap());
    let length = space.f_bavail * space.f_frsize - (40 << 20);
    allocate(&File::create(&filler).unwrap(), length);
    assert_mentions(&home.rigctl("open terminal --name late").fails_with(1), &["disk is full"]);
    assert_eq!(home.status("late")["phase"], "failed");

    let write = "setsid sh -c 'yes | head -c 80M > big; sync; touch written' & sleep 600";
    home.command(&["exec", "-d", "writer", "--", "sh", "-c", write]).run().ok();
    assert_mentions(&home.sh("writer", "sleep 600").fails_with(125), &["disk is full"]);
    assert_mentions(&home.sh("writer", "true").fails_with(125), &["disk is full"]);
    assert_eq!(home.sh("bystander", "cat file").ok(), "kept\n");
    home.rigctl("close bystander").ok();

    fs::remove_file(filler).unwrap();
    eventually("the write went on", || (home.sh("writer", "test -e written").code == Some(0)).then_some(()));
    let reread = "echo 3 | sudo tee /proc/sys/vm/drop_caches; yes | head -c 80M | cmp - big";
    home.sh("writer", reread).ok();
    assert_eq!(home.await_phase("writer", "ready")["restarts"], 0);
    home.rigctl("stop").ok();
}
