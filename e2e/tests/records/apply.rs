//! `rigctl apply` and `rigctl diff`.

use rigs_e2e::{Home, Run, api::collection, assert_mentions};
use serde_json::json;

use crate::{document, forward, forwards};

#[test]
fn apply_creates_then_leaves_alone_then_configures() {
    let home = Home::new();
    assert_eq!(home.apply(&forward("web", 80)).ok(), "portforward/web created\n");
    let created = home.get("portforward web");
    assert_eq!(home.apply(&forward("web", 80)).ok(), "portforward/web unchanged\n");
    assert_eq!(home.get("portforward web"), created);
    assert_eq!(home.apply(&forward("web", 81)).ok(), "portforward/web configured\n");
    assert_eq!(home.get("portforward web")["spec"]["port"], 81);
}

#[test]
fn a_field_removed_from_the_file_goes_and_one_set_by_others_stays() {
    let home = Home::new();
    home.apply(&document("PortForward", "web", "rig: dev, port: 80, share: lan")).ok();
    home.rigctl(r#"patch portforward web -p {"spec":{"hostPort":8080},"metadata":{"labels":{"a":"b"}}}"#).ok();

    home.apply(&forward("web", 80)).ok();

    let record = home.get("portforward web");
    assert_eq!(record["spec"], json!({"rig": "dev", "port": 80, "hostPort": 8080}));
    assert_eq!(record["metadata"]["labels"], json!({"a": "b"}));
}

#[test]
fn the_output_of_get_applied_again_changes_nothing() {
    let home = Home::new();
    home.apply(&forward("web", 80)).ok();
    home.rigctl(r#"patch portforward web -p {"metadata":{"labels":{"on":"yes"},"finalizers":["a.example/b"]}}"#).ok();
    let before = home.get("portforwards");
    for what in ["portforward web -o yaml", "portforwards -o yaml", "portforwards -o json", "workspace default -o yaml"]
    {
        let output = home.apply(&home.rigctl(&format!("get {what}")).ok()).ok();
        assert!(output.ends_with(" unchanged\n"), "{what}: {output}");
    }
    assert_eq!(home.get("portforwards"), before);
}

#[test]
fn every_fault_is_named_at_once_and_nothing_is_written() {
    let home = Home::new();
    home.write("app/a.yaml", forward("web", 80));
    let rig = "apiVersion: rigs.dev/v1alpha1\nkind: Rig\nmetadata: {name: dev}\nspec:\n";
    home.write("app/b.yaml", format!("{rig}  surfce: terminal\n  ttl: 5\n  engine: safari\n"));

    let expected = "\
error: 3 faults in the manifests; nothing was changed
app/b.yaml:5: spec.surfce: unknown field; did you mean `surface`?
app/b.yaml:6: spec.ttl: \"5\" is not a duration such as 90s, 45m or 1h30m
app/b.yaml:7: spec.engine: \"safari\" is not supported; use one of chromium, firefox, webkit
";
    assert_eq!(home.rigctl("apply -f app").fails_with(1), expected);
    assert_eq!(forwards(&home), "");
}

#[test]
fn a_missing_or_contradicted_workspace_writes_nothing() {
    let home = Home::new();
    home.write("a.yaml", forward("first", 80) + &forward("second, namespace: team", 80));
    assert_mentions(&home.rigctl("apply -f a.yaml").fails_with(1), &["a.yaml:9", "rigctl workspace create team"]);
    assert_mentions(&home.rigctl("apply -f a.yaml -n default").fails_with(1), &["a.yaml:9", "-n says"]);
    assert_eq!(forwards(&home), "");

    home.write("z.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: team}}");
    assert_mentions(&home.rigctl("apply -f . --dry-run").ok(), &["portforward/second created (dry run)"]);
    assert!(home.rigctl("apply -f .").ok().starts_with("workspace/team created\n"));
}

#[test]
fn a_field_that_cannot_change_is_refused_with_the_way_to_replace_the_rig() {
    let home = Home::new();
    // Closed on both sides, so that apply takes it for the same rig whatever its controller has made of it.
    home.apply(&document("Rig", "dev", "surface: ios, state: closed")).ok();
    let changed = document("Rig", "dev", "surface: browser, engine: firefox, image: other, state: closed");

    let refusal = home.apply(&(forward("web", 80) + &changed)).fails_with(1);

    let fields = ["<stdin>:10: spec.surface: cannot change", "spec.engine: cannot", "spec.image: cannot"];
    assert_mentions(&refusal, &[&fields[..], &["rigctl delete rig dev"]].concat());
    assert_eq!(forwards(&home), "");
    let patched = home.rigctl(r#"patch rig dev -p {"spec":{"surface":"android"}}"#);
    assert_mentions(&patched.fails_with(1), &["rigctl delete rig dev"]);
}

#[test]
fn a_running_rig_applied_over_a_closed_one_replaces_it() {
    let home = Home::new();
    home.apply(&document("Rig", "dev", "surface: ios, state: closed")).ok();
    let closed = home.get("rig dev");

    let output = home.apply(&document("Rig", "dev", "surface: ios, device: iPhone 16")).ok();

    assert!(output.starts_with("rig/dev replaced, since it "), "{output}");
    assert_ne!(home.get("rig dev")["metadata"]["uid"], closed["metadata"]["uid"]);
}

#[test]
fn wait_does_not_hang_on_kinds_that_have_no_controller() {
    let home = Home::new();
    home.write("a.yaml", document("RigPolicy", "careful", ""));
    assert_eq!(home.rigctl("apply -f a.yaml --wait --timeout 30s").ok(), "rigpolicy/careful created\n");
}

#[test]
fn wait_follows_the_controllers_and_ends_with_a_failure() {
    let home = Home::new();
    home.write("a.yaml", document("Conversation", "pr-17", "") + &document("Rig", "dev", "surface: ios"));
    let outcome = home.rigctl("apply -f a.yaml --wait --timeout 60s");
    assert!(outcome.stdout.ends_with("conversation/pr-17 ready\n"), "{outcome:?}");
    assert_mentions(&outcome.fails_with(1), &["rig/dev failed: "]);
    assert_eq!(
        home.rigctl("apply -f a.yaml").ok(),
        "conversation/pr-17 unchanged\nrig/dev replaced, since it had failed\n"
    );
}

#[test]
fn a_dry_run_and_a_diff_show_the_change_and_make_none() {
    let home = Home::new();
    home.write("a.yaml", forward("web", 80) + &forward("old", 1));
    home.rigctl("apply -f a.yaml").ok();
    assert_eq!(home.rigctl("diff -f a.yaml").ok(), "");
    let before = home.get("portforwards");
    home.write("a.yaml", forward("web", 81) + &forward("new", 2));

    let expected =
        "portforward/web configured (dry run)\nportforward/new created (dry run)\nportforward/old pruned (dry run)\n";
    assert_eq!(home.rigctl("apply -f a.yaml --dry-run --prune").ok(), expected);
    let diff = home.rigctl("diff -f a.yaml --prune");
    assert_eq!(diff.code, Some(1));
    assert_mentions(&diff.stdout, &["-  port: 80\n+  port: 81\n", "+  name: new\n", "portforward/old (to be pruned)"]);
    assert_eq!(home.get("portforwards"), before);
}

#[test]
fn prune_deletes_only_what_the_same_source_applied() {
    let home = Home::new();
    let dropped = home.write("app/dropped.yaml", forward("dropped", 1));
    home.write("app/kept.yaml", forward("kept", 1) + &forward("moved", 1));
    home.write("app/below/nested.yaml", forward("nested", 1));
    home.write("app2/sibling.yaml", forward("sibling", 1));
    home.rigctl("apply -R -f app -f app2").ok();
    home.apply(&forward("piped", 1)).ok();
    home.rigctl("workspace create team").ok();
    home.rigctl("apply -f app -n team").ok();

    std::fs::remove_file(dropped).unwrap();
    home.write("app/kept.yaml", forward("kept", 1));
    home.write("app/other.yml", forward("moved", 1));
    assert_mentions(&home.rigctl("apply -f app2/../app/ --prune").ok(), &["portforward/dropped pruned"]);

    assert_eq!(forwards(&home), "kept moved nested piped sibling");
    home.rigctl("get portforward dropped -n team").ok();
    assert_mentions(&home.rigctl("apply -f - --prune").fails_with(2), &["not standard input"]);
}

#[test]
fn a_worktree_is_relative_to_the_file_or_for_a_stream_to_the_current_folder() {
    let home = Home::new();
    home.write("app/rig.yaml", document("Rig", "dev", "surface: terminal, worktree: {path: src}"));
    let here = home.folder().canonicalize().unwrap();
    for (source, expected) in [("app", "app/src"), ("- < app/rig.yaml", "src"), ("<(cat app/rig.yaml)", "src")] {
        let diff = home.program("bash").args(["-c", &format!(r#""$RIGCTL" diff -f {source}"#)]).run();
        assert_mentions(&diff.stdout, &[&format!("path: {}\n", here.join(expected).display())]);
    }
}

#[test]
fn an_empty_or_missing_file_prunes_nothing() {
    let home = Home::new();
    home.write("a.yaml", forward("web", 80));
    home.rigctl("apply -f a.yaml").ok();
    let file = home.write("a.yaml", "");
    assert_mentions(&home.rigctl("apply -f a.yaml --prune").fails_with(1), &["a.yaml: holds no record"]);
    std::fs::remove_file(file).unwrap();
    assert_mentions(&home.rigctl("apply -f a.yaml --prune").fails_with(1), &["a.yaml: cannot be read"]);
    assert_eq!(forwards(&home), "web");
}

#[test]
fn applies_that_race_all_succeed() {
    let home = Home::new();
    home.write("a.yaml", (0..20).map(|index| forward(&format!("web-{index}"), 80)).collect::<String>());
    let mut racers: Vec<_> = (0..6).map(|_| home.command(&["apply", "-f", "a.yaml"]).start()).collect();
    assert!(racers.iter_mut().all(|racer| racer.wait_for_exit() == Some(0)));
    assert_eq!(racers.iter().map(|racer| racer.output().matches("created").count()).sum::<usize>(), 20);
    assert!(racers.iter().all(|racer| racer.output().lines().count() == 20));
}

#[test]
fn a_record_that_is_being_deleted_is_created_anew_once_it_is_gone() {
    let home = Home::new();
    home.apply(&forward("web, finalizers: [a.example/hold]", 80)).ok();
    home.rigctl("delete portforward web --no-wait").ok();
    home.write("a.yaml", forward("web", 81));

    let mut apply = home.command(&["apply", "-f", "a.yaml"]).start();
    apply.wait_for_output("held by the finalizer a.example/hold");
    let path = collection("default", "portforwards/web");
    home.api().merge(&path, &json!({"metadata": {"finalizers": null}})).expect(200);

    assert_eq!(apply.wait_for_exit(), Some(0));
    assert_eq!(home.get("portforward web")["spec"]["port"], 81);
}
