use rigs_e2e::machines::names_in;
use rigs_e2e::{Run, Signal, assert_mentions, kill, repository};

use crate::*;

#[test]
fn a_fork_has_the_files_and_processes_a_new_identity_and_a_life_of_its_own() {
    let home = with_dev();
    home.sh("dev", "echo disk > file; echo memory > /dev/shm/file; sleep 600 &").ok();
    assert_eq!(home.rigctl("fork dev --name copy").ok(), "copy\n");
    assert_eq!(home.sh("copy", "cat file /dev/shm/file").ok(), "disk\nmemory\n");
    assert_nothing_in_common(&identity(&home, "dev"), &identity(&home, "copy"));
    for rig in ["dev", "copy"] {
        assert!(is_running(&home, rig, "sleep 600"));
        assert_clock_is_right(&home, rig);
        home.sh(rig, "hostname >> file; sync").ok();
    }
    assert!(names_in(&home.data.join("snapshots")).is_empty());

    // Each chain of layers must be whole on its own, on a cold boot too.
    home.rigctl("fork copy --name grandchild").ok();
    kill(home.hypervisor("dev"), Signal::KILL);
    eventually("it has restarted", || (home.status("dev")["restarts"] == 1).then_some(()));
    assert_eq!(home.sh("dev", "cat file").ok(), "disk\ndev\n");
    home.rigctl("close dev copy").ok();
    assert_eq!(home.sh("grandchild", "echo 3 | sudo tee /proc/sys/vm/drop_caches >&2; cat file").ok(), "disk\ncopy\n");
}

#[test]
fn any_number_of_rigs_open_from_a_snapshot_of_a_running_parked_or_hibernated_one() {
    let home = with_dev();
    home.sh("dev", "sleep 600 &").ok();
    let verbs = ["wake", "park", "hibernate"];
    for verb in verbs {
        home.sh("dev", &format!("echo {verb} > file")).ok();
        home.rigctl(&format!("{verb} dev")).ok();
        let phase = home.status("dev")["phase"].take();
        home.rigctl(&format!("snapshot dev --name {verb}")).ok();
        assert_eq!(home.status("dev")["phase"], phase);
        home.rigctl("wake dev").ok();
    }
    home.rigctl("close dev").ok();
    home.rigctl("stop").ok();

    let mut last = None;
    for (number, verb) in verbs.into_iter().chain(["wake", "wake"]).enumerate() {
        let rig = format!("copy-{number}");
        home.open(&rig, &format!("--from-snapshot {verb}"));
        assert_eq!(home.sh(&rig, "cat file; echo spoilt > file").ok().trim(), verb);
        assert!(is_running(&home, &rig, "sleep 600"));
        let now = identity(&home, &rig);
        last.replace(now.clone()).inspect(|last| assert_nothing_in_common(last, &now));
    }
    assert_mentions(&home.rigctl("open terminal --from-snapshot park --memory 1Gi").fails_with(1), &["512Mi"]);

    for verb in verbs {
        home.rigctl(&format!("delete rigsnapshot {verb}")).ok();
    }
    assert!(names_in(&home.data.join("snapshots")).is_empty());
    home.rigctl("hibernate copy-4").ok();
    home.rigctl("wake copy-4").ok();
    assert!(is_running(&home, "copy-4", "sleep 600"));
}

#[test]
fn records_wait_for_what_they_name_and_say_so() {
    let home = Home::with_guests();
    let snapshot = "apiVersion: rigs.dev/v1alpha1\nkind: RigSnapshot\nmetadata: {name: base}\nspec: {rig: dev}\n";
    home.apply(&format!("{snapshot}---\n{}", manifest("copy", "fromSnapshot: base"))).ok();
    assert_mentions(&home.rigctl("wait copy --timeout 1s").fails_with(1), &["waiting for the snapshot base"]);
    assert_mentions(&home.rigctl("wait rigsnapshot/base --timeout 1s").fails_with(1), &["waiting for a rig named dev"]);
    home.apply(&manifest("dev", "setup: [touch prepared]")).ok();
    home.sh("copy", "test -e prepared").ok();
}

#[test]
fn the_shipped_manifests_open_a_copy_that_is_still_serving() {
    let home = Home::with_guests();
    let apply =
        |name: &str| home.command(&["apply", "--wait", "-f"]).arg(repository().join("manifests").join(name)).run().ok();
    let fetch = |rig| home.sh(rig, "curl -s localhost:3000").stdout;
    apply("shop.yaml");
    eventually("it serves", || (fetch("shop") == "Hello from a rig\n").then_some(()));
    apply("snapshot.yaml");
    assert_eq!(fetch("shop-pr-17"), "Hello from a rig\n");
}
