//! Images that a rig does not name itself: its workspace's, and its conversation's.

use rigs_e2e::mcp::Mcp;
use rigs_e2e::{Home, Run, assert_mentions, eventually};
use serde_json::json;

use crate::registry;

fn policy(field: &str, image: &str) -> String {
    let spec = json!({"images": {field: image}});
    json!({"apiVersion": "rigs.dev/v1alpha1", "kind": "RigPolicy", "metadata": {"name": "own"}, "spec": spec})
        .to_string()
}

#[test]
fn a_person_chooses_an_agents_image_for_a_conversation_or_for_the_workspace() {
    let (home, registry) = (Home::with_own_cache(), registry());
    let from = registry.name("app:1");
    assert_mentions(&Mcp::start(&mut home.command(&["mcp", "--image", &from])).exec("cat /version").unwrap(), &["one"]);

    let (token, name) = (home.rigctl("token create bot --role agent").ok(), home.get("images")["items"][0].take());
    let as_agent = |arguments: &[&str]| home.command(arguments).env("RIG_TOKEN", token.trim()).run();
    for image in [&from, name["metadata"]["name"].as_str().unwrap()] {
        assert_mentions(&as_agent(&["mcp", "--image", image]).fails_with(1), &["needs a person"]);
        assert_mentions(&as_agent(&["open", "terminal", "--image", image]).fails_with(1), &["needs a person"]);
    }

    home.rigctl("workspace create team").ok();
    home.command(&["apply", "-n", "team", "-f", "-"]).run_with_input(policy("terminal", &from)).ok();
    assert_mentions(&Mcp::start(&mut home.command(&["mcp", "-n", "team"])).exec("cat /version").unwrap(), &["one"]);
    assert_eq!(home.rigctl("run -n team -- cat /version").ok(), "one");
    assert_eq!(home.get("images -n team")["items"][0]["spec"], json!({"from": from}));
}

#[test]
fn a_chromium_default_with_no_browser_and_no_apt_says_what_it_lacks() {
    let (home, registry) = (Home::with_own_cache(), registry());
    home.apply(&policy("chromium", &registry.name("app:1"))).ok();
    assert_mentions(&home.rigctl("open browser").fails_with(1), &["needs chromium, certutil and pulseaudio"]);
    assert_eq!(home.get("images")["items"][0]["spec"]["browser"], true);
}

#[test]
fn a_default_that_is_not_in_a_registry_is_refused_when_it_is_written() {
    let home = Home::new();
    for field in ["terminal", "chromium"] {
        for image in ["/srv/image", "./image", "image.tar", "build/image.tar.gz", "oci:folder", "--privileged", "a b"] {
            let refusal = home.apply(&policy(field, image)).fails_with(1);
            assert_mentions(&refusal, &[&format!("spec.images.{field}"), "in a registry"]);
        }
        home.apply(&policy(field, "registry.test/team/tar:1.gz")).ok();
    }
}

#[test]
fn a_stored_default_that_is_not_valid_is_ignored_loudly() {
    let home = Home::with_guests();
    home.apply(&policy("terminal", "127.0.0.1:1/placeholder")).ok();
    home.rigctl("stop").ok();
    let tamper = "import sqlite3, sys\nwith sqlite3.connect(sys.argv[1]) as store: store.execute(sys.argv[2])";
    let change = "UPDATE changes SET json = CAST(replace(json, '127.0.0.1:1/placeholder', '/srv/image') AS BLOB)";
    home.program("python3").args(["-c", tamper]).arg(home.data.join("store.db")).arg(change).run().ok();

    let complaint = "spec.images.terminal (\"/srv/image\") is not an image in a registry";
    assert_mentions(&home.rigctl("open terminal --name dev").stderr, &["the policy own", complaint]);
    assert_eq!(home.sh("dev", "id -un").ok(), "rig\n");
    assert_mentions(&home.rigctl("events dev").ok(), &["Warning", "DefaultImageIgnored"]);
    let condition = eventually("the policy says so", || {
        let conditions = home.get("policy own")["status"]["conditions"].take();
        conditions.as_array()?.iter().find(|it| it["type"] == "DefaultImage" && it["status"] == "False").cloned()
    });
    assert_mentions(condition["message"].as_str().unwrap(), &[complaint]);
    assert_eq!(home.get("images")["items"], json!([]));
}
