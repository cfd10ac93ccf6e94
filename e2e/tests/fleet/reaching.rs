//! Using a rig through a host that does not have it.

use std::fs;

use rigs_e2e::{Run, Signal, assert_mentions, kill};
use serde_json::json;

use crate::fleet::Fleet;

pub fn commands_work_through_a_host_that_does_not_own_the_rig(fleet: &mut Fleet) {
    let [a, b, c] = &fleet.hosts;
    let text = "many bytes\n".repeat(100_000);
    assert!(a.command(&["exec", "-i", "on-b", "--", "tee", "file"]).run_with_input(&text).ok() == text);
    // A reader that starts late leaves every buffer on the way full when the command ends.
    let late = r#""$RIGCTL" exec on-b -- head -c 8000000 /dev/zero | (sleep 1; wc -c)"#;
    assert_eq!(a.program("sh").args(["-c", late]).run().ok(), "8000000\n");
    a.sh("on-b", "exit 7").fails_with(7);
    a.rigctl("cp on-b:file on-c:copy").ok();
    a.rigctl("cp on-c:copy back").ok();
    assert!(fs::read_to_string(a.folder().join("back")).unwrap() == text);

    c.rigctl("fork on-b --name twin").ok();
    assert_eq!(fleet.rig("twin")["status"]["host"], "b");
    a.rigctl("park twin").ok();
    assert_mentions(&a.sh("twin", "true").fails_with(125), &["rigctl wake twin"]);
    a.rigctl("wake twin").ok();
    let answer =
        c.command(&["act", "twin", &json!({"action": "exec", "command": "wc -c <file"}).to_string()]).run().json();
    assert_mentions(answer["text"].as_str().unwrap(), &["1100000"]);

    a.rigctl("delete rig twin").ok();
    let rows = b.rigctl("audit twin -o json").ok();
    assert_mentions(&rows, &["wc -c"]);
    assert_eq!(a.rigctl("audit twin -o json").ok(), rows);
}

pub fn the_pages_shell_and_drops_work_through_it_too(fleet: &mut Fleet) {
    let (a, rig) = (&fleet.hosts[0], "/v1/workspaces/default/rigs/on-b");
    let (api, mut curl) = (a.api(), a.program("curl"));
    let upgrade = [
        "Connection: upgrade",
        "Upgrade: websocket",
        "Sec-WebSocket-Version: 13",
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
    ];
    curl.args(["-sSN", "--http1.1", "--noproxy", "*", "--cacert", "home/tls.crt", "--oauth2-bearer", &api.token]);
    let shell = curl
        .args(upgrade.map(|header| format!("-H{header}")))
        .arg(format!("{}{rig}/shell?columns=80&rows=24", api.url))
        .start();
    shell.wait_for_output("@on-b");

    let grant = api.post(&format!("{rig}/grants?scope=write"), &json!(null)).expect(200);
    let (path, bytes) = (format!("{}&file=5000000:big", grant["files"].as_str().unwrap()), vec![7; 5_000_000]);
    api.try_call("POST", &path, "application/octet-stream", &bytes).unwrap().expect(200);
    assert_eq!(a.sh("on-b", "wc -c <~/drops/big").ok(), "5000000\n");
}

pub fn a_run_on_another_host_closes_when_its_command_is_killed(fleet: &mut Fleet) {
    let a = &fleet.hosts[0];
    let schedule = |is_off: bool| {
        a.command(&["patch", "host", "a", "-p", &json!({"spec": {"unschedulable": is_off}}).to_string()]).run().ok();
        let generation = a.get("host a")["metadata"]["generation"].take();
        fleet
            .cluster
            .kubectl(&format!("wait righost/a --for=jsonpath={{.status.observedGeneration}}={generation}"))
            .run()
            .ok();
    };
    schedule(true);
    let run = a.command(&["run", "--name", "brief", "--", "sh", "-c", "echo started; sleep 600"]).start();
    run.wait_for_output("started");
    assert_ne!(fleet.rig("brief")["status"]["host"], "a");
    kill(run.pid(), Signal::KILL);
    fleet.await_rig("brief", "is closed", |status| status["phase"] == "closed");
    schedule(false);
}
