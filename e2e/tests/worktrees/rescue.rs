//! However a rig ends, its work can be fetched afterwards.

use std::time::{Duration, SystemTime};

use rigs_e2e::registry::{Image, Layer, Registry};
use rigs_e2e::{Signal, assert_mentions, eventually, is_alive, kill};
use serde_json::json;

use crate::Desk;

const WORK: &str = "echo two >file; git commit -qam work; echo three >file";

#[track_caller]
fn assert_comes_home(desk: &Desk, asked_for: &str, id: &str) {
    assert_eq!(desk.host(&format!("git for-each-ref refs/rigs/{id}")), "", "nothing comes unasked");
    desk.rigctl(&format!("fetch {asked_for}")).ok();
    assert_eq!(
        desk.host(&format!("git show refs/rigs/{id}/main:file refs/rigs/{id}/uncommitted:file; cat file")),
        "two\nthree\none"
    );
}

#[test]
fn after_a_close_a_deletion_and_a_shutdown() {
    let desk = Desk::new();
    let ids = ["closed", "deleted", "asleep", "stopped"].map(|name| (desk.open_app(name, ""), desk.rig(name, WORK)).0);
    desk.rigctl("hibernate asleep").ok();
    desk.rigctl("close closed").ok();
    desk.rigctl("delete rig deleted").ok();
    // A rescue needs nothing of the host's repository.
    desk.host("mv ../app ../away");
    desk.rigctl("stop").ok();
    assert!(desk.machine_processes().is_empty());
    std::fs::rename(desk.folder().join("away"), desk.folder().join("app")).unwrap();
    for (asked_for, id) in ["closed", "deleted", "asleep", &ids[3]].into_iter().zip(&ids) {
        assert_comes_home(&desk, asked_for, id);
    }
    assert!(!desk.machine_folders().iter().any(|folder| ids.contains(folder)));

    let kept = desk.data.join("work").join(&ids[0]);
    std::fs::File::open(&kept).unwrap().set_modified(SystemTime::now() - Duration::from_hours(7 * 24 + 1)).unwrap();
    desk.configure_host(json!({"spares": 0}));
    eventually("old work is forgotten", || (!kept.exists()).then_some(()));
    assert_mentions(&desk.rigctl("fetch closed").fails_with(1), &["7 days"]);
}

#[test]
fn after_a_crash() {
    let desk = Desk::new();
    let id = desk.open_app("dev", "");
    desk.rigctl(r#"patch rig dev -p {"spec":{"restartPolicy":"never"}}"#).ok();
    desk.rig("dev", "echo 0 | sudo tee /proc/sys/vm/dirty_writeback_centisecs");
    desk.rig("dev", &format!("{WORK}; touch .git/index.lock; sudo chown root file; sudo chmod 600 file"));
    // With the kernel's own writing off, only the agent can have begun this.
    desk.rig("dev", "timeout 60 sh -c \"until grep -q '^Dirty: *0 ' /proc/meminfo; do :; done\"; sync");
    kill(desk.hypervisor("dev"), Signal::KILL);
    desk.await_phase("dev", "failed");
    assert_comes_home(&desk, "dev", &id);
}

#[test]
fn after_a_ttl_that_ran_out_while_no_daemon_ran() {
    let desk = Desk::new();
    let id = desk.open_app("dev", "");
    desk.rig("dev", WORK);
    let (hypervisor, deadline) = (desk.hypervisor("dev"), desk.machine_folder("dev").join("deadline"));
    let created: u64 =
        desk.host(&format!("date +%s -d {}", desk.get("rig dev")["metadata"]["creationTimestamp"])).parse().unwrap();
    let ttl = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - created + 8;
    desk.rigctl(&format!(r#"patch rig dev -p {{"spec":{{"ttl":"{ttl}s"}}}}"#)).ok();
    let is_near = || {
        deadline
            .metadata()
            .and_then(|it| it.modified())
            .ok()
            .is_none_or(|it| it < SystemTime::now() + Duration::from_secs(60))
    };
    eventually("the keeper has the deadline", || is_near().then_some(()));
    desk.rigctl("stop --keep").ok();
    eventually("the keeper has stopped it", || (!is_alive(hypervisor)).then_some(()));
    assert_eq!(desk.await_phase("dev", "closed")["closeReason"], "ttlExpired");
    assert_comes_home(&desk, "dev", &id);
}

#[test]
fn from_an_image_that_has_no_git() {
    let (desk, registry) = (Desk::new(), Registry::start());
    registry.push(&Image::of([Layer::busybox()]).with("--config.user 1234 --config.workingdir /srv"), "bare:1");
    let id = desk.open_app("dev", &format!("--image {}", registry.name("bare:1")));
    desk.host("echo new >new; git add new; git commit -qm new");
    assert_mentions(&desk.rigctl("sync dev").ok(), &["sent 1 file;", "git does not work"]);
    assert_eq!(desk.rig("dev", "pwd; cat file new; echo three >file"), "/home/app/app\none\nnew");
    assert_mentions(&desk.rigctl("fetch dev").fails_with(1), &["cannot run git"]);
    desk.rigctl("close dev").ok();
    desk.rigctl("fetch dev").ok();
    assert_eq!(desk.host(&format!("git show refs/rigs/{id}/uncommitted:file")), "three");
}

#[test]
fn a_rescue_that_fails_keeps_the_disk_and_says_so() {
    let desk = Desk::new();
    let id = desk.open_app("dev", "");
    desk.rig("dev", &format!("{WORK}; mv ../app ../elsewhere"));
    assert_mentions(
        &desk.rigctl("close dev").stderr,
        &["its disk is kept", &format!("rigctl fetch {id}"), "moved or deleted"],
    );
    assert_mentions(desk.status("dev")["message"].as_str().unwrap(), &["its disk is kept"]);
    let disk = desk.data.join("work").join(&id).join("disk");
    assert_mentions(&desk.rigctl("fetch dev").fails_with(1), &[disk.to_str().unwrap()]);
    assert!(disk.join("disk.1").exists());
}
