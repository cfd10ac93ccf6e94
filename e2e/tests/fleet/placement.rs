//! Where rigs go. From the first scenario on, `on-a`, `on-b` and `on-c` run on the hosts of those names.

use std::collections::BTreeSet;

use rigs_e2e::api::record;
use rigs_e2e::machines::names_in;
use rigs_e2e::registry::{Image, Layer, Registry};
use rigs_e2e::{Run, assert_mentions, repository};
use serde_json::json;

use crate::fleet::{Fleet, apply_and_wait, rig_on};

pub fn rigs_spread_and_one_that_fits_nowhere_says_why(fleet: &mut Fleet) {
    let [a, b, c] = &fleet.hosts;
    // Once each host has run a rig, each knows what it runs them with.
    apply_and_wait(a, &[rig_on("a", "on-a"), rig_on("b", "on-b"), rig_on("c", "on-c")]);
    let free = ["one", "two", "three"].map(|name| record("Rig", name, json!({"surface": "terminal"})));
    let talk =
        ["first", "second"].map(|name| record("Rig", name, json!({"surface": "terminal", "conversation": "talk"})));
    apply_and_wait(b, &free);
    apply_and_wait(c, &talk);
    let hosts_of =
        |names: &[&str]| BTreeSet::from_iter(names.iter().map(|it| fleet.rig(it)["status"]["host"].to_string()));
    assert!(hosts_of(&["one", "two", "three"]).len() > 1);
    assert_eq!(hosts_of(&["first", "second"]).len(), 1);
    a.rigctl("delete conversation talk").ok();
    assert_eq!(fleet.rig("second")["status"]["closeReason"], "conversationEnded");
    a.rigctl("delete rig one two three").ok();

    a.command(&["patch", "host", "c", "-p", r#"{"spec": {"unschedulable": true}}"#]).run().ok();
    fleet.cluster.kubectl("wait righost/c --for=jsonpath={.status.observedGeneration}=3").run().ok();
    a.apply(&json!([rig_on("c", "waits"), rig_on("mars", "never")]).to_string()).ok();
    let why = "a, b: lacks the label rigs.dev/host=c of spec.hostSelector; c: unschedulable";
    fleet.await_rig("waits", "says why", |status| status["message"] == format!("no host can take it; {why}"));
    assert_mentions(&b.rigctl("wait waits --timeout 1s").fails_with(1), &["unschedulable"]);
    assert_eq!(b.sh("on-c", "hostname").ok(), "on-c\n");
    b.rigctl("close never").ok();
    a.command(&["patch", "host", "c", "-p", r#"{"spec": {"unschedulable": false}}"#]).run().ok();
    assert_eq!(fleet.await_ready("waits", "True")["host"], "c");
    a.rigctl("delete rig waits").ok();
}

pub fn shipped_manifests_apply_unchanged(fleet: &mut Fleet) {
    let [a, b, _] = &fleet.hosts;
    let file = |name: &str| format!("-f{}/manifests/{name}.yaml", repository().display());
    // These would pull from public registries, or boot for minutes.
    let heavy = ["ubuntu", "node", "python", "desktop", "three-browsers"].map(file);
    a.command(&["apply", "--dry-run"]).args(heavy).run().ok();

    let light = ["workspace", "shop", "snapshot"].map(file);
    fleet.cluster.kubectl("apply").arg(file("terminal")).run().ok();
    a.command(&["apply", "--wait"]).args(&light).run().ok();
    assert!(!b.command(&["apply"]).args(&light).run().ok().contains("configured"));
    assert_eq!(b.sh("terminal", "echo $GREETING").ok(), "Hello from a microVM\n");
    assert_eq!(fleet.rig("shop-pr-17")["status"]["host"], fleet.rig("shop")["status"]["host"]);
    let saved = b.rigctl("get rig shop -o yaml").ok();
    assert_eq!((saved.contains("managedFields"), &*b.apply(&saved).ok()), (false, "rig/shop unchanged\n"));
    assert_mentions(&b.rigctl("events second").ok(), &["RigClosed"]);
    assert_mentions(&b.rigctl("get rigs -o wide").ok(), &["HOST", "shop-pr-17", "ready"]);

    let elsewhere = fleet.other_than(fleet.host(&fleet.rig("shop")["status"]["host"]));
    let addresses = elsewhere.rigctl("forward shop 3000 --domain far.localhost").ok();
    assert_eq!(addresses.lines().count(), 3, "{addresses}");
    elsewhere.await_reason("domain far.localhost", "Serving");
    for address in addresses.lines() {
        // Only the authority of the host that was asked is trusted.
        assert_eq!(elsewhere.curl(address).ok(), "Hello from a rig\n", "{address}");
    }
    a.command(&["delete"]).args(["terminal", "shop", "snapshot"].map(file)).run().ok();
}

pub fn each_host_builds_its_own_copy_of_an_image(fleet: &mut Fleet) {
    let (a, registry) = (&fleet.hosts[0], Registry::start());
    registry.push(&Image::of([Layer::busybox(), Layer::default().file("version", 0o644, "one")]), "app:1");
    a.build_image("app", json!({"from": registry.name("app:1"), "baseline": false})).ok();
    let built = a.get("image app")["status"].take();
    registry.push(&Image::of([Layer::busybox()]), "app:1");

    let other = fleet.other_than(fleet.host(&built["host"]));
    let has_it = || names_in(&other.data.join("images/v1")).iter().any(|id| built["id"] == **id);
    assert!(!has_it());
    let mut rig = rig_on(other.name, "custom");
    rig["spec"]["image"] = json!("app");
    apply_and_wait(a, &[rig]);
    assert!(has_it());
    assert_eq!(a.sh("custom", "cat /version").ok(), "one");
    a.rigctl("delete rig custom").ok();
}
