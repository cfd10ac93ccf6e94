//! Stock kubectl, with the output of `rigctl kubeconfig`.

use rigs_e2e::{Home, Run, api::collection, assert_mentions, repository};
use serde_json::json;

use crate::{document, forward, forwards};

#[track_caller]
fn kubectl(home: &Home, arguments: &str) -> String {
    let outcome = home.kubectl(arguments).run();
    assert_eq!(outcome.stderr, "", "kubectl {arguments}");
    outcome.ok()
}

#[test]
fn kubectl_applies_gets_labels_patches_describes_and_deletes() {
    let home = Home::new();
    home.write("a.yaml", forward("web", 80) + &document("Rig", "dev", "surface: ios"));
    assert_eq!(kubectl(&home, "apply -f a.yaml"), "portforward.rigs.dev/web created\nrig.rigs.dev/dev created\n");
    assert_eq!(kubectl(&home, "apply -f a.yaml").matches("unchanged").count(), 2);
    assert_mentions(&kubectl(&home, "get rigs"), &["SURFACE", "PHASE", "dev", "ios"]);

    kubectl(&home, "label portforward web app=shop");
    kubectl(&home, r#"patch portforward web --type merge -p {"spec":{"hostPort":8080}}"#);
    kubectl(&home, r#"patch portforward web --type json -p [{"op":"replace","path":"/spec/port","value":81}]"#);
    let selected = kubectl(&home, "get portforwards -l app=shop --chunk-size 1 -o jsonpath={.items[*].spec}");
    assert_eq!(selected, r#"{"hostPort":8080,"port":81,"rig":"dev"}"#);
    assert_mentions(&kubectl(&home, "describe portforward web"), &["app=shop", "Host Port:", "Events:"]);

    assert_eq!(kubectl(&home, "delete -f a.yaml").matches("deleted").count(), 2);
    assert_eq!(forwards(&home), "");
}

#[test]
fn kubectl_watches_and_waits() {
    let home = Home::new();
    home.apply(&forward("web", 1111)).ok();
    let watch = home.kubectl("get portforwards --watch").start();
    let mut wait = home.kubectl("wait portforward/web --for=condition=Ready --timeout=60s").start();
    watch.wait_for_output("1111");

    let ready = json!({"type": "Ready", "status": "True", "reason": "Up", "message": "", "lastTransitionTime": "2027-01-02T20:00:00Z"});
    let status = json!({"status": {"hostPort": 2222, "conditions": [ready]}});
    home.api().merge(&collection("default", "portforwards/web/status"), &status).expect(200);

    watch.wait_for_output("2222");
    assert_eq!((wait.wait_for_exit(), &*wait.output()), (Some(0), "portforward.rigs.dev/web condition met\n"));
}

#[test]
fn kubectl_explains_and_refuses_a_wrong_field() {
    let home = Home::new();
    assert_mentions(&kubectl(&home, "explain rig.spec.resources"), &["memory", "512Mi for a terminal"]);
    assert_mentions(&kubectl(&home, "api-resources"), &["egressallowlists", "righosts", "events.k8s.io/v1"]);
    home.write("a.yaml", document("Rig", "dev", "surfce: ios"));
    assert_mentions(&home.kubectl("apply -f a.yaml").run().fails_with(1), &["did you mean `surface`?"]);
}

#[test]
fn kubectl_manages_workspaces() {
    let home = Home::new();
    assert_eq!(kubectl(&home, "create namespace team"), "namespace/team created\n");
    kubectl(&home, r#"patch namespace team -p {"metadata":{"labels":{"a":"b"}}}"#);
    assert_mentions(&kubectl(&home, "describe namespace team"), &["a=b", "Active"]);
    kubectl(&home, "delete namespace team");

    std::fs::copy(repository().join("manifests/workspace.yaml"), home.folder().join("a.yaml")).unwrap();
    kubectl(&home, "apply -f a.yaml");
    assert_eq!(kubectl(&home, "delete -f a.yaml").matches("deleted").count(), 2);
    assert_eq!(kubectl(&home, "get namespaces -o name"), "namespace/default\n");
}

#[test]
fn kubectl_and_rigctl_can_take_turns_on_one_manifest() {
    let home = Home::new();
    let with_share = document("PortForward", "web", "rig: dev, port: 80, share: lan");
    home.write("shared.yaml", with_share);
    home.write("plain.yaml", forward("web", 80));

    home.rigctl("apply -f shared.yaml").ok();
    assert_mentions(&kubectl(&home, "apply -f shared.yaml"), &["unchanged"]);
    kubectl(&home, "apply -f plain.yaml");
    assert_eq!(home.get("portforward web")["spec"].get("share"), None);

    kubectl(&home, "apply -f shared.yaml");
    assert_mentions(&home.rigctl("apply -f shared.yaml").ok(), &["unchanged"]);
    home.rigctl("apply -f plain.yaml").ok();
    assert_eq!(home.get("portforward web")["spec"].get("share"), None);
}
