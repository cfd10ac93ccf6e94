//! The record commands other than apply.

use std::process::Stdio;

use rigs_e2e::{Home, Run, api::collection, assert_mentions, repository};
use serde_json::{Value, json};

use crate::{document, forward, forwards};

fn ready(generation: u32, status: &str, message: &str) -> Value {
    let time = "2027-01-02T20:00:00Z";
    let condition =
        json!({"type": "Ready", "status": status, "reason": "Test", "message": message, "lastTransitionTime": time});
    json!({"status": {"observedGeneration": generation, "conditions": [condition]}})
}

fn record_event(home: &Home, name: &str, subject: Value, message: &str) {
    let event = json!({"metadata": {"name": name}, "involvedObject": subject, "type": "Normal", "reason": "Seen", "message": message});
    home.api().post("/api/v1/namespaces/default/events", &event).expect(201);
}

#[test]
fn get_prints_tables_and_selects() {
    let home = Home::new();
    assert_eq!(home.rigctl("get forwards").stderr, "No portforwards found in the workspace default.\n");
    home.apply(&(forward("web, labels: {app: shop}", 3000) + &forward("db", 5432))).ok();

    let table = home.rigctl("get portforwards").ok();
    assert!(
        table.starts_with("NAME   RIG   PORT   HOST-PORT   READY   AGE\ndb     dev   5432   -           -       "),
        "{table}"
    );
    assert!(
        home.rigctl("get portforwards -A -o wide")
            .ok()
            .starts_with("WORKSPACE   NAME   RIG   PORT   HOST-PORT   LAN-PORT")
    );
    assert_eq!(home.rigctl("get PortForward -l app=shop -o name").ok(), "portforward/web\n");
    assert_eq!(home.rigctl("get portforward/db --no-headers").ok().lines().count(), 1);
}

#[test]
fn only_a_terminal_gets_colour_and_a_table_cut_to_its_width() {
    let home = Home::new().with_env("TERM", "xterm");
    home.apply(&document("PortForward", "web", &format!("rig: {}, port: 80", "long".repeat(20)))).ok();
    let in_terminal =
        ["--quiet", "--return", "--command", r#"stty cols 60 rows 20; "$RIGCTL" get forwards"#, "/dev/null"];

    let shown = home.program("script").args(in_terminal).env_remove("NO_COLOR").env_remove("CLICOLOR").run().ok();
    let piped = home.rigctl("get forwards").ok();

    assert_mentions(&shown, &["\x1b[1mNAME", "…"]);
    assert!(piped.contains(&"long".repeat(20)) && !piped.contains('\x1b'), "{piped}");
}

#[test]
fn a_slip_gets_a_suggestion_and_the_right_exit_status() {
    let home = Home::new();
    home.apply(&forward("website", 80)).ok();
    assert_mentions(&home.rigctl("get portforward websiet").fails_with(1), &["not found", "did you mean `website`?"]);
    assert_mentions(&home.rigctl("get rgis").fails_with(2), &["did you mean `rigs`?"]);
    assert_mentions(&home.rigctl("get rigs -l a=b=c").fails_with(1), &["not a label selector"]);
    assert_mentions(&home.rigctl("patch portforward website -p {spec").fails_with(2), &["not JSON"]);
    assert_mentions(
        &home.rigctl(r#"patch portforward website -p {"spec":{"prot":1}}"#).fails_with(1),
        &["did you mean `port`?"],
    );
}

#[test]
fn an_odd_or_empty_name_never_stands_for_more_than_itself() {
    let home = Home::new();
    home.apply(&forward("web", 80)).ok();
    for name in ["", "/", "..", "?labelSelector=", "web/status", "web#"] {
        assert_mentions(&home.command(&["delete", "portforward", name]).run().fails_with(1), &["not found"]);
    }
    home.command(&["delete", "portforward", "web", "-n", ""]).run().fails_with(1);
    home.command(&["delete", "portforwards", "-l", ""]).run().fails_with(2);
    home.rigctl("delete portforwards").fails_with(2);
    assert_eq!(forwards(&home), "web");
}

#[test]
fn get_watch_prints_each_change() {
    let home = Home::new();
    home.apply(&forward("web", 1111)).ok();
    let watch = home.command(&["get", "portforwards", "-w"]).start();
    watch.wait_for_output("1111");
    home.apply(&forward("web", 2222)).ok();
    home.rigctl("delete portforward web").ok();
    watch.wait_for_output("(deleted)\n");
    let ports: Vec<_> = watch.output().lines().map(|line| line.split_whitespace().nth(2).unwrap().to_owned()).collect();
    assert_eq!(ports, ["PORT", "1111", "2222", "2222"]);
}

#[test]
fn delete_returns_only_when_the_record_is_gone() {
    let home = Home::new();
    home.apply(&forward("web, finalizers: [a.example/hold]", 80)).ok();
    let timed_out = home.rigctl("delete portforward web --timeout 10ms").fails_with(1);
    assert_mentions(&timed_out, &["timed out", "a.example/hold"]);

    let mut delete = home.command(&["delete", "portforward", "web"]).start();
    delete.wait_for_output("held by the finalizer");
    home.rigctl(r#"patch portforward web -p {"metadata":{"finalizers":null}}"#).ok();
    assert_eq!(delete.wait_for_exit(), Some(0));
    home.rigctl("delete portforward web").fails_with(1);
    home.rigctl("delete portforward web --ignore-not-found").ok();
}

#[test]
fn wait_shows_progress_and_is_not_fooled_by_a_stale_status() {
    let home = Home::new();
    let (api, status) = (home.api(), collection("default", "portforwards/web/status"));
    home.apply(&forward("web", 80)).ok();
    home.apply(&forward("web", 81)).ok();
    api.merge(&status, &ready(1, "True", "still on the old port")).expect(200);

    let mut wait = home.command(&["wait", "portforward/web", "--for", "ready"]).start();
    wait.wait_for_output("portforward/web: still on the old port");
    api.merge(&status, &ready(2, "True", "")).expect(200);
    assert_eq!(wait.wait_for_exit(), Some(0));
}

#[test]
fn waiting_for_a_rig_that_fails_ends_with_its_message() {
    let home = Home::new();
    home.apply(&document("Rig", "dev", "surface: ios")).ok();
    let failure = home.rigctl("wait dev --for ready").fails_with(1);
    assert_mentions(&failure, &["rig/dev failed: ", home.get("rig dev")["status"]["message"].as_str().unwrap()]);
    home.rigctl("wait dev --for failed").ok();
}

#[test]
fn describe_and_events_show_text_from_records_as_text() {
    let home = Home::new();
    home.apply(&forward("web", 80)).ok();
    let hostile = "\x1b]0;title\x07two\nlines";
    home.api().merge(&collection("default", "portforwards/web/status"), &ready(1, "False", hostile)).expect(200);
    let uid = home.get("portforward web")["metadata"]["uid"].take();
    record_event(&home, "a", json!({"kind": "PortForward", "name": "web", "uid": uid}), hostile);
    record_event(&home, "b", json!({"kind": "Rig", "name": "dev"}), "about the rig");

    let (described, events) = (home.rigctl("describe portforward web").ok(), home.rigctl("events").ok());

    let escaped = r"\u{1b}]0;title\u{7}two\nlines";
    assert_mentions(&described, &["Name:", "  port: 80\n", "Conditions:", "Events:", escaped]);
    assert_mentions(&events, &["portforward/web", escaped, "rig/dev"]);
    assert!(!described.contains("about the rig") && !(described + &events).contains('\x1b'));
    assert_eq!(home.rigctl("events dev").ok().lines().count(), 2);
}

#[test]
fn describe_shows_the_defaults_of_a_rig() {
    let home = Home::new();
    home.apply(&document("Rig", "dev", "surface: ios, ttl: 1h")).ok();
    assert_mentions(
        &home.rigctl("describe rig/dev").ok(),
        &["ttl: 1h", "Defaults:\n  idleTimeout: 15m", "memory: 4Gi"],
    );
}

#[test]
fn workspaces_keep_records_apart_and_take_them_along() {
    let home = Home::new();
    assert_eq!(home.rigctl("workspace create team").ok(), "workspace/team created\n");
    home.write("a.yaml", forward("web", 80));
    home.rigctl("-n team apply -f a.yaml").ok();
    assert_eq!(forwards(&home), "");
    assert_mentions(&home.rigctl("workspace ls").ok(), &["default   Active", "team      Active"]);

    assert_eq!(home.rigctl("workspace delete team").ok(), "workspace/team deleted\n");
    assert_eq!(home.get("portforwards -A")["items"], json!([]));
    assert_mentions(&home.rigctl("workspace delete default").fails_with(1), &["cannot be deleted"]);
    assert_mentions(&home.rigctl("workspace create Team").fails_with(1), &["lower-case"]);
}

#[test]
fn explain_schema_and_completion_need_no_daemon() {
    let home = Home::new();
    assert_mentions(&home.rigctl("explain rig.spec.surface").ok(), &["one of terminal, browser", "Cannot"]);
    assert_mentions(&home.rigctl("explain allowlist.spec.allow").ok(), &["cidr <string>", "ports <[]integer>"]);
    assert_mentions(&home.rigctl("explain rig.ttl").fails_with(1), &["did you mean `spec.ttl`?"]);
    let shipped = std::fs::read_to_string(repository().join("crds/manifest.schema.json")).unwrap();
    assert_eq!(home.rigctl("schema").ok(), shipped);

    home.write("completion.bash", home.rigctl("completion bash").ok());
    let complete = "source completion.bash; COMP_WORDS=(rigctl get portf); COMP_CWORD=2; _rigctl rigctl portf get; echo $COMPREPLY";
    assert_eq!(home.program("bash").args(["-c", complete]).run().ok(), "portforwards\n");
    assert!(!home.data.exists());
}

#[test]
fn a_closed_pipe_is_no_error_and_does_not_cut_an_apply_short() {
    let home = Home::new();
    home.write("a.yaml", forward("a", 1) + &forward("b", 1));
    for arguments in
        ["apply -f a.yaml", "get portforwards", "get portforwards -w", "explain rig", "completion zsh", "status"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output =
            home.command(&[]).args(arguments.split(' ')).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments}: {output:?}");
    }
    assert_eq!(forwards(&home), "a b");
}
