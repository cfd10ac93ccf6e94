//! Roles, through a daemon and through the cluster's own API.

use std::process::Command;

use rigs_e2e::api::{collection, record};
use rigs_e2e::mcp::Mcp;
use rigs_e2e::{Run, assert_mentions, eventually};
use serde_json::{Value, json};

use crate::fleet::{Fleet, Host, rig_on};

pub fn an_agent_is_held_to_its_role_by_the_owning_host_at_no_cost_to_the_cluster(fleet: &mut Fleet) {
    let token = fleet.hosts[0].rigctl("token create bot --role agent").ok();
    let bot = |host: &Host, arguments: &str| -> Command {
        let mut command = host.command(&[]);
        command.env("RIG_TOKEN", token.trim()).args(arguments.split_whitespace());
        command
    };
    let mut sessions = fleet.hosts.each_ref().map(|host| Mcp::start(&mut bot(host, "mcp --conversation bot")));
    let mut on_each = |command: &str| sessions.each_mut().map(|session| session.exec(command).unwrap());
    assert_mentions(&on_each("echo -n x >>count; cat count")[2], &["xxx"]);
    let owner = fleet.host(&fleet.rig("bot-terminal")["status"]["host"]);
    let other = fleet.other_than(owner);

    // Something else may be written just then, such as how much memory a rig has come to take.
    eventually("twelve actions cost the cluster no request", || {
        let before = fleet.cluster.requests();
        (0..3).for_each(|_| drop((on_each("true"), bot(other, "exec bot-terminal -- true").run().ok())));
        (fleet.cluster.requests() == before).then_some(())
    });

    assert_mentions(&bot(other, "exec on-a -- true").run().fails_with(125), &["another conversation"]);
    assert!(!bot(other, "get rigs").run().ok().contains("on-a"));
    assert_mentions(&bot(other, "allow bot-terminal example.org").run().fails_with(1), &["rigctl approve"]);
    let approval = other.rigctl("approvals -o json").json()[0]["id"].take();
    other.rigctl(&format!("approve {}", approval.as_str().unwrap())).ok();
    fleet.await_rig("bot-terminal", "has the rule", |status| {
        status["egress"]["rules"].to_string().contains("example.org")
    });

    other.rigctl("take bot-terminal").ok();
    assert_mentions(&bot(other, "close bot-terminal").run().fails_with(1), &["admin holds control"]);
    assert_mentions(&owner.rigctl("audit bot-terminal").ok(), &["request_access", "controlHeld"]);
    other.rigctl("extend bot-terminal 1m").ok();
    assert_mentions(&owner.rigctl("audit bot-terminal").ok(), &["change"]);
    other.rigctl("release bot-terminal").ok();
    owner.apply(&record("RigPolicy", "frozen", json!({"readOnly": true})).to_string()).ok();
    assert_mentions(&bot(other, "exec bot-terminal -- true").run().fails_with(125), &["readOnly"]);
    owner.rigctl("delete policy frozen").ok();

    let mut long = bot(other, "exec bot-terminal -- sh -c").arg("echo started; sleep 600").start();
    long.wait_for_output("started");
    other.rigctl("token revoke bot").ok();
    assert_mentions(&bot(other, "get rigs").run().fails_with(1), &["not valid"]);
    assert_ne!(long.wait_for_exit(), Some(0));
    fleet.await_rig("bot-terminal", "is closed", |status| status["closeReason"] == "workspaceGone");
}

pub fn a_daemon_passes_on_only_our_kinds_and_hears_only_hosts(fleet: &mut Fleet) {
    let [a, b, _] = &fleet.hosts;
    a.api().get("/apis/coordination.k8s.io/v1/namespaces/rigs-system/leases").expect(404);
    assert_mentions(&a.kubectl("get rigs").run().ok(), &["on-b"]);
    assert_mentions(&a.rigctl("delete workspace rigs-system --dry-run").fails_with(1), &["Rigs did not make this"]);
    a.rigctl("delete workspace review --dry-run").ok();
    let as_a_host = "auth can-i --as system:serviceaccount:rigs-system:rigs-host";
    for wish in ["get secrets -n rigs-system", "create pods", "get leases -n kube-system"] {
        assert_eq!(fleet.cluster.kubectl(&format!("{as_a_host} {wish}")).run().stdout, "no\n");
    }

    let address = b.get("host b")["status"]["peer"]["address"].take();
    let call = |credential: &str| a.curl(&format!("-k {credential} https://{}/v1/whoami", address.as_str().unwrap()));
    assert_mentions(&call("--cert home/peer.crt --key home/peer.key").ok(), &["Forbidden"]);
    for stranger in ["", "--cert home/tls.crt --key home/tls.key"] {
        let outcome = call(stranger);
        assert!(outcome.code != Some(0) && outcome.stdout.is_empty(), "{outcome:?}");
    }

    let (twin, kubeconfig) = (rigs_e2e::Home::new(), fleet.cluster.kubeconfig());
    let refusal = twin.command(&["serve", "--host-name", "a", "--kubeconfig"]).arg(kubeconfig).run().fails_with(1);
    assert_mentions(&refusal, &["the host name a belongs to another data directory"]);
}

pub fn kubectl_cannot_forge_an_opener(fleet: &mut Fleet) {
    let cluster = &fleet.cluster;
    cluster.kubectl("create rolebinding ann --clusterrole rigs-member --user ann").run().ok();
    let ann = |arguments: &str| cluster.kubectl(&format!("--as ann {arguments}"));
    eventually("ann has her role", || (ann("auth can-i create rigs").run().code == Some(0)).then_some(()));
    let create = |annotations: Value, worktree: Value| {
        let mut rig = rig_on("mars", "anns");
        (rig["metadata"]["annotations"], rig["spec"]["worktree"]) = (annotations, worktree);
        ann("create -f -").run_with_input(rig.to_string())
    };
    for forged in [
        json!({"rigs.dev/opener": "admin:admin"}),
        json!({"rigs.dev/opener": "member:bob"}),
        json!({"rigs.dev/opener": "member:ann", "rigs.dev/token": "bob/1"}),
    ] {
        assert_mentions(&create(forged, Value::Null).fails_with(1), &["can only be member:ann"]);
    }
    assert_mentions(&create(json!({}), json!({"path": "/etc"})).fails_with(1), &["a worktree is a folder of a host"]);
    create(json!({"rigs.dev/opener": "member:ann"}), Value::Null).ok();

    for change in ["anns --overwrite rigs.dev/opener=admin:admin", "on-a rigs.dev/opener-", "on-a rigs.dev/token="] {
        assert_mentions(&ann(&format!("annotate rig {change}")).run().fails_with(1), &["cannot be changed"]);
    }
    let mut image = record("RigImage", "anns", json!({"from": "127.0.0.1:1/private:1"}));
    let try_to_create = |image: &Value| ann("create --dry-run=server -f -").run_with_input(image.to_string());
    assert_mentions(&try_to_create(&image).fails_with(1), &["add the annotation rigs.dev/anonymous-pull"]);
    image["metadata"]["annotations"] = json!({"rigs.dev/anonymous-pull": "true"});
    try_to_create(&image).ok();

    let set_env =
        |rig: &str| ann(&format!(r#"patch rig {rig} --type merge -p {{"spec":{{"env":{{"A":"b"}}}}}}"#)).run();
    set_env("anns").ok();
    assert_mentions(&set_env("on-a").fails_with(1), &["so that its host knows"]);
    ann("label rig on-a seen=yes").run().ok();
    for wish in ["patch rigs --subresource status", "create rigtokens", "patch rigapprovals", "get rigs -n review"] {
        assert_eq!(ann(&format!("auth can-i {wish}")).run().stdout, "no\n", "{wish}");
    }
    cluster.api.delete(&format!("{}/anns", collection("default", "rigs"))).expect(200);
}
