use std::{assert_matches, fs};

use rigs_e2e::{Home, Run, Signal, assert_mentions, eventually, is_alive, kill, repository};
use serde_json::json;

use crate::*;

#[test]
fn a_manifest_gets_a_machine_that_compiles_and_runs_c() {
    let home = Home::with_guests();
    home.command(&["apply", "--wait", "-f"]).arg(repository().join("manifests/terminal.yaml")).run().ok();
    home.command(&["cp"]).arg(repository().join("manifests/hello.c")).arg("terminal:").run().ok();
    assert_mentions(&home.sh("terminal", "cc hello.c -o hello && ./hello").ok(), &["Hello from a microVM", "terminal"]);

    let (status, host) = (home.status("terminal"), home.rigctl("status -o json").json());
    assert_eq!((&status["backend"], &status["emulated"]), (&host["backend"], &host["emulated"]));
    assert_eq!(status["emulated"], status["backend"] == "qemu-tcg");
    let command_line = fs::read_to_string(format!("/proc/{}/cmdline", status["pid"])).unwrap();
    assert!(command_line.contains("-incoming") && !command_line.contains("-kernel"), "it was not restored");
}

#[test]
fn the_image_has_the_baseline_and_an_ordinary_user_with_sudo() {
    let home = with_dev();
    let tools = "git curl cc make python3 pip jq rsync socat tar gzip bzip2 xz zstd zip unzip";
    home.sh("dev", &format!("for tool in {tools}; do command -v $tool || exit 1; done; python3 -c 'import ensurepip'"))
        .ok();
    let outcome = home.sh("dev", "id -un; sudo id -un; pwd");
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("rig\nroot\n/home/rig\n", ""));
}

#[test]
fn clones_of_one_template_share_no_identity_and_no_files() {
    let home = with_dev();
    home.sh("dev", "sudo sh -c 'echo changed > /etc/issue; sync'").ok();
    home.await_spare();
    home.open("from-spare", "");
    home.configure_host(json!({"spares": 0}));
    home.open("restored", "");

    let names = ["dev", "from-spare", "restored"];
    let identities = names.map(|rig| identity(&home, rig));
    for (index, rig) in names.into_iter().enumerate() {
        assert_nothing_in_common(&identities[index], &identities[(index + 1) % 3]);
        assert_eq!(identities[index][2], rig);
        assert_clock_is_right(&home, rig);
        assert_eq!(home.sh(rig, "cat /etc/issue").ok() == "changed\n", rig == "dev");
    }
}

#[test]
fn an_open_takes_the_warm_spare_and_another_takes_its_place() {
    let home = with_dev();
    home.await_spare();
    let before = home.machine_processes();
    home.open("second", "");
    assert!(before.contains(&home.hypervisor("second")));
    eventually("there is a new spare", || (home.machine_processes().len() == before.len() + 2).then_some(()));
}

#[test]
fn resources_apply() {
    let home = Home::with_guests();
    home.open("small", "--memory 256Mi --cpus 1 --disk 100Mi");
    home.open("roomy", "--disk 64Gi");
    let measure = |rig| -> Vec<u64> {
        let script = "nproc; free -m | awk '/Mem/ {print $2}'; df -m --output=size / | tail -1";
        home.sh(rig, script).ok().split_whitespace().map(|number| number.parse().unwrap()).collect()
    };
    assert_matches!(measure("small")[..], [1, 190..=256, 80..=100]);
    assert_matches!(measure("roomy")[..], [_, 440..=512, 62_000..=65_536]);

    // A guest that fills its own disk harms nobody else.
    assert_mentions(&home.sh("small", "head -c 200M /dev/zero > big").fails_with(1), &["No space left on device"]);
    home.sh("small", "rm big && echo fine > file").ok();
    home.sh("roomy", "true").ok();
}

#[test]
fn after_close_no_process_disk_or_socket_is_left() {
    let home = Home::with_guests();
    home.configure_host(json!({"spares": 0}));
    home.open("dev", "");
    let (processes, folder) = (home.machine_processes(), home.machine_folder("dev"));
    assert!(processes.len() == 2 && folder.exists());

    assert_eq!(home.rigctl("close dev").ok(), "rig/dev closed\n");
    assert!(!processes.into_iter().any(is_alive) && !folder.exists());
    let status = home.status("dev");
    assert_eq!(
        (&status["phase"], &status["closeReason"], &status["pid"]),
        (&json!("closed"), &json!("requested"), &json!(null))
    );
    assert_mentions(&home.sh("dev", "true").fails_with(125), &["is closed"]);
    assert_mentions(&home.rigctl("events dev").ok(), &["RigClosed", "requested"]);
    home.rigctl("close dev").ok();
    stop_and_assert_nothing_is_left(&home);
}

#[test]
fn a_new_rig_of_an_old_name_gets_nothing_of_the_old_one() {
    let home = with_dev();
    assert_mentions(&home.rigctl("open terminal --name dev").fails_with(1), &["already open"]);
    for end in ["delete rig dev", "close dev"] {
        home.sh("dev", "touch old").ok();
        let (id, pid) = (home.status("dev")["id"].take(), home.hypervisor("dev"));
        home.rigctl(end).ok();
        assert!(!is_alive(pid));
        home.open("dev", "");
        assert_ne!(home.status("dev")["id"], id);
        assert_eq!(home.sh("dev", "ls").ok(), "");
    }
}

#[test]
fn run_closes_its_rig_even_if_it_is_killed() {
    let home = Home::with_guests();
    let outcome = home.command(&["run", "--name", "once", "--env", "A=b", "--", "sh", "-c", "echo $A; exit 3"]).run();
    assert_eq!((outcome.code, &*outcome.stdout), (Some(3), "b\n"));
    assert_eq!(home.status("once")["phase"], "closed");
    assert_eq!(home.get("rig once")["spec"]["env"], json!(null));

    let doomed = home.command(&["run", "--name", "killed", "--", "sh", "-c", "echo started; sleep 600"]).start();
    doomed.wait_for_output("started");
    kill(doomed.pid(), Signal::KILL);
    home.await_phase("killed", "closed");

    home.rigctl("run --name kept --keep -- touch file").ok();
    home.sh("kept", "test -e file").ok();
}

#[test]
fn a_data_directory_too_long_for_a_socket_path_works() {
    let mut home = Home::with_guests();
    home.data = home.data.join("a folder, with spaces and commas ".repeat(5).trim());
    assert_eq!(home.rigctl("run -- echo fine").ok(), "fine\n");
}

#[test]
fn doctor_and_image_build_agree_with_what_runs() {
    let home = with_dev();
    assert_mentions(&home.rigctl("image build terminal").ok(), &["terminal sha256:"]);
    let confinement = home.status("dev")["confinement"].take();
    assert_mentions(
        &home.rigctl("doctor").ok(),
        &["QEMU", "terminal is built", confinement.as_str().unwrap(), "can run rigs"],
    );
}
