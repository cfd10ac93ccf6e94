//! Losing the leader, a host, a host's line and the API server.

use rigs_e2e::api::collection;
use rigs_e2e::network::{listen, serve_http};
use rigs_e2e::{Run, Signal, assert_mentions, eventually, is_alive, kill};
use serde_json::{Value, json};

use crate::fleet::{Fleet, Host, apply_and_wait, rig_on};

fn leader(fleet: &Fleet) -> &Host {
    let lease = fleet.cluster.api.get("/apis/coordination.k8s.io/v1/namespaces/rigs-system/leases/leader").expect(200);
    fleet.host(&lease["spec"]["holderIdentity"])
}

fn pid_in(status: &Value) -> u32 {
    status["pid"].as_u64().unwrap() as u32
}

pub fn a_killed_leader_is_replaced_and_takes_up_its_rigs_again(fleet: &mut Fleet) {
    let (dead, alive) = (leader(fleet), fleet.other_than(leader(fleet)));
    let rig = &format!("on-{}", dead.name);
    let before = fleet.await_ready(rig, "True");
    kill(dead.daemon_pid(), Signal::KILL);

    alive.open("after", "");
    assert_ne!(fleet.rig("after")["status"]["host"], dead.name);
    assert_eq!(fleet.await_ready(rig, "Unknown")["phase"], "ready");
    assert_mentions(&alive.sh(rig, "true").fails_with(125), &[&format!("cannot reach the host {}", dead.name)]);

    // Any command starts the daemon, which remembers its fleet.
    assert_eq!(dead.rigctl("status -o json").json()["host"], dead.name);
    assert!(!dead.data.join("store.db").exists());
    assert_eq!(fleet.await_ready(rig, "True")["pid"], before["pid"]);
    assert_eq!(alive.sh(rig, "hostname").ok().trim(), rig);
    alive.rigctl("delete rig after").ok();
}

pub fn a_host_that_is_cut_off_keeps_its_rigs_and_their_rules(fleet: &mut Fleet) {
    let (other, cut) = (leader(fleet), fleet.other_than(leader(fleet)));
    let (rig, port) = (
        &format!("on-{}", cut.name),
        listen("127.0.0.1:0", |client| serve_http(client, |_, _| Some(b"served"[..].into()))),
    );
    let allow = json!({"rig": rig, "allow": [{"host": "web.example", "ports": [port], "address": "127.0.0.1"}]});
    let list = rigs_e2e::api::record("EgressAllowlist", "web", allow);
    apply_and_wait(other, &[rig_on(cut.name, "short"), rig_on(cut.name, "deleted"), list]);
    let [kept, short, deleted] = [rig, "short", "deleted"].map(|name| pid_in(&fleet.rig(name)["status"]));
    let fetch = |name: &str| cut.sh(rig, &format!("curl -sS --max-time 30 http://{name}:{port}/"));

    let opened = eventually("its age is known", || {
        let row = fleet.cluster.kubectl("get rig short --no-headers").run().ok();
        row.split_whitespace().last()?.strip_suffix('s')?.parse::<u64>().ok()
    });
    let ttl = json!({"spec": {"ttl": format!("{}s", opened + 7)}});
    let path = format!("{}/short", collection("default", "rigs"));
    let generation = fleet.cluster.api.merge(&path, &ttl).expect(200)["metadata"]["generation"].take();
    fleet.await_rig("short", "has its TTL", |status| status["observedGeneration"] == generation);
    cut.line.set_cut(true);

    other.rigctl("delete allowlist web").ok();
    fleet.cluster.api.delete(&format!("{}/deleted", collection("default", "rigs"))).expect(200);
    assert_mentions(fleet.await_ready(rig, "Unknown")["message"].as_str().unwrap(), &["is not heard from"]);
    assert_mentions(&fetch("web.example").ok(), &["served"]);
    assert_mentions(&fetch("other.example").stderr, &["rigctl allow"]);
    eventually("the TTL has stopped the machine", || (!is_alive(short)).then_some(()));
    assert!(is_alive(kept) && is_alive(deleted) && !fleet.rig("deleted").is_null());

    cut.line.set_cut(false);
    assert_eq!(pid_in(&fleet.await_ready(rig, "True")), kept);
    fleet
        .await_rig("short", "is closed", |status| status["phase"] == "closed" && status["closeReason"] == "ttlExpired");
    eventually("the deleted rig is gone", || (fleet.rig("deleted").is_null() && !is_alive(deleted)).then_some(()));
    eventually("the rule is gone", || (!fetch("web.example").stdout.contains("served")).then_some(()));
}

pub fn a_deleted_host_fails_its_rigs_and_rescues_their_work_when_it_returns(fleet: &mut Fleet) {
    let (other, gone) = (leader(fleet), fleet.other_than(leader(fleet)));
    let git = "git init -qb main app && cd app && echo one >file && git add . && \
               git -c user.name=a -c user.email=a@b commit -qm 1";
    gone.program("sh").args(["-c", git]).run().ok();
    gone.open("work", "--worktree app");
    other.sh("work", "echo two >file").ok();
    let (work, rig) = (fleet.rig("work")["status"].take(), format!("on-{}", gone.name));
    assert_eq!(work["host"], gone.name);
    let forgotten = pid_in(&fleet.rig(&rig)["status"]);
    kill(gone.daemon_pid(), Signal::KILL);

    other.rigctl(&format!("delete host {}", gone.name)).ok();
    let failed = fleet.await_rig("work", "has failed", |status| status["phase"] == "failed");
    assert_mentions(failed["message"].as_str().unwrap(), &["was deleted"]);
    other.rigctl(&format!("delete rig {rig}")).ok();
    assert!(is_alive(pid_in(&work)) && is_alive(forgotten));

    gone.rigctl("status").ok();
    eventually("both machines have stopped", || (!is_alive(pid_in(&work)) && !is_alive(forgotten)).then_some(()));
    fleet.await_all_ready();
    other.rigctl("fetch work").ok();
    let rescued = format!("refs/rigs/{}/uncommitted:file", work["id"].as_str().unwrap());
    assert_eq!(gone.program("git").args(["-C", "app", "show", &rescued]).run().ok(), "two\n");
    assert_eq!(fleet.rig("work")["status"]["phase"], "failed");
    apply_and_wait(other, &[rig_on(gone.name, &rig)]);
}

pub fn rigs_outlast_a_restart_of_the_api_server(fleet: &mut Fleet) {
    let pids = |fleet: &Fleet| ["on-a", "on-b", "on-c"].map(|rig| pid_in(&fleet.await_ready(rig, "True")));
    let (before, [a, b, _]) = (pids(fleet), &fleet.hosts);
    a.sh("on-b", "true").ok();
    fleet.cluster.restart_after(|| {
        assert_eq!(a.sh("on-b", "hostname").ok(), "on-b\n");
        assert_mentions(&b.rigctl("get rigs").fails_with(1), &["cannot reach the cluster"]);
    });
    b.open("later", "");
    assert_eq!(pids(fleet), before);
}

pub fn nothing_is_left_once_the_rigs_are_deleted(fleet: &mut Fleet) {
    fleet.cluster.kubectl("delete rigs --all --timeout 60s").run().ok();
    for host in &fleet.hosts {
        host.command(&["patch", "host", host.name, "-p", r#"{"spec": {"spares": 0}}"#]).run().ok();
        // What is left holds the templates that spares would start from.
        let is_clean = || {
            host.machine_folders().iter().all(|name| name.starts_with("scratch-"))
                && host.machine_processes().is_empty()
        };
        eventually(&format!("{} has no machine", host.name), || is_clean().then_some(()));
    }
}
