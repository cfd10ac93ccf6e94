//! Every role against every kind, verb and route that the daemon publishes. One with no decision here fails the test.

use rigs_e2e::api::{JSON, MERGE_PATCH, collection, record};

use crate::*;

const ALL: &str = "get list watch create update patch delete deletecollection";
const READ: &str = "get list watch";

/// What an agent, a member and an admin may do in their own workspace. Status is for the daemon's owner alone.
const KINDS: &[(&str, [&str; 3])] = &[
    ("namespaces", [READ, READ, READ]),
    ("righosts", [READ, READ, READ]),
    ("events", ["", READ, READ]),
    ("rigs", ["get list watch create update patch delete", ALL, ALL]),
    ("rigsnapshots", ["get list watch create delete", ALL, ALL]),
    ("portforwards", ["get list watch create delete", ALL, ALL]),
    ("conversations", ["get list watch delete", ALL, ALL]),
    ("egressallowlists", ["", ALL, ALL]),
    ("devdomains", ["", ALL, ALL]),
    ("rigimages", ["", ALL, ALL]),
    ("rigpolicies", ["", READ, ALL]),
    ("rigtokens", ["", "", ALL]),
    (
        "rigapprovals",
        [
            READ,
            "get list watch update patch delete deletecollection",
            "get list watch update patch delete deletecollection",
        ],
    ),
];

/// The least role, from 0 for an agent to 3 for the daemon's owner.
const ROUTES: &[(&str, usize)] = &[
    ("/v1/openapi.json", 0),
    ("/v1/whoami", 0),
    ("/v1/workspaces/{workspace}/rigs", 0),
    ("/v1/workspaces/{workspace}/rigs/{rig}/actions", 0),
    ("/v1/workspaces/{workspace}/rigs/{rig}/exec", 0),
    ("/v1/workspaces/{workspace}/rigs/{rig}/touch", 0),
    ("/v1/workspaces/{workspace}/rigs/{rig}/log", 0),
    ("/v1/workspaces/{workspace}/rigs/{rig}/take", 1),
    ("/v1/workspaces/{workspace}/rigs/{rig}/release", 1),
    ("/v1/workspaces/{workspace}/rigs/{rig}/audit", 1),
    ("/v1/workspaces/{workspace}/rigs/{rig}/frames", 1),
    ("/v1/workspaces/{workspace}/conversations/{conversation}/terminal/actions", 0),
    ("/v1/workspaces/{workspace}/conversations/{conversation}/browser/actions", 0),
    ("/v1/workspaces/{workspace}/conversations/{conversation}/computer/actions", 0),
    ("/v1/workspaces/{workspace}/conversations/{conversation}/android/actions", 0),
    ("/v1/workspaces/{workspace}/conversations/{conversation}/ios/actions", 0),
    ("/v1/workspaces/{workspace}/conversations/{conversation}/requests", 0),
    ("/v1/workspaces/{workspace}/rigs/{rig}/view", 1),
    ("/v1/workspaces/{workspace}/rigs/{rig}/shell", 1),
    ("/v1/workspaces/{workspace}/rigs/{rig}/grants", 1),
    ("/rig/clipboard/{id}", 1),
    ("/rig/files/{id}", 1),
    ("/v1/workspaces/{workspace}/manifests/plan", 1),
    ("/v1/workspaces/{workspace}/manifests/yaml", 1),
    ("/v1/host/images", 1),
    ("/v1/host/images/{name}", 3),
    ("/v1/workspaces/{workspace}/images", 3),
    ("/daemon/logins", 1),
    ("/mcp", 0),
    ("/daemon/tethers/{token}", 0),
    ("/daemon/info", 0),
    ("/daemon/kubeconfig", 1),
    ("/daemon/stop", 3),
    ("/metrics", 3),
];

fn callers(home: &Home) -> [Api; 3] {
    home.rigctl("workspace create other").ok();
    ["agent", "member", "admin"].map(|role| Caller::new(home, &format!("the-{role} --role {role}")).api())
}

/// The requests name nothing that exists, so one that gets past the guard is answered with some other status than 403.
fn is_forbidden(api: &Api, method: &str, path: &str) -> bool {
    let media_type = if method == "PATCH" { MERGE_PATCH } else { JSON };
    let status = api.send(method, path, media_type, b"[").unwrap().status();
    assert!(status != 401 && status != 500, "{method} {path}: {status}");
    status == 403
}

#[test]
fn each_role_has_exactly_its_verbs_on_each_kind_and_none_in_another_workspace() {
    let home = Home::new();
    let callers = callers(&home);
    for group in ["/api/v1", "/apis/events.k8s.io/v1", "/apis/rigs.dev/v1alpha1"] {
        for resource in home.api().get(group).expect(200)["resources"].as_array().unwrap() {
            let name = resource["name"].as_str().unwrap();
            let (plural, status) = name.strip_suffix("/status").map_or((name, ""), |plural| (plural, "/status"));
            let (_, allowed) =
                KINDS.iter().find(|(kind, _)| *kind == plural).unwrap_or_else(|| panic!("decide on {plural}"));
            for verb in resource["verbs"].as_array().unwrap().iter().map(|verb| verb.as_str().unwrap()) {
                let one = format!("/nothing{status}");
                let (method, end) = match verb {
                    "get" => ("GET", &*one),
                    "list" => ("GET", ""),
                    "watch" => ("GET", "?watch=true&timeoutSeconds=1"),
                    "create" => ("POST", ""),
                    "update" => ("PUT", &*one),
                    "patch" => ("PATCH", &*one),
                    "delete" => ("DELETE", &*one),
                    "deletecollection" => ("DELETE", "?dryRun=All"),
                    _ => panic!("decide on {verb}"),
                };
                let within = |scope: &str| {
                    format!("{group}{}/{plural}{end}", if resource["namespaced"] == true { scope } else { "" })
                };
                for (api, allowed) in callers.iter().zip(allowed) {
                    let may = allowed.split(' ').any(|it| it == verb) && (status.is_empty() || verb == "get");
                    assert_eq!(
                        is_forbidden(api, method, &within("/namespaces/default")),
                        !may,
                        "{verb} {name} as {}",
                        &api.token[..22]
                    );
                    assert!(
                        resource["namespaced"] != true || is_forbidden(api, method, &within("/namespaces/other")),
                        "{verb} {name}"
                    );
                    assert!(
                        resource["namespaced"] != true || end == one || is_forbidden(api, method, &within("")),
                        "{verb} {name}"
                    );
                }
            }
        }
    }
    for api in callers {
        assert_eq!(api.get("/api/v1/namespaces").expect(200)["items"].as_array().unwrap().len(), 1);
        api.get("/api/v1/namespaces/other").expect(403);
    }
}

#[test]
fn each_route_needs_its_role_its_workspace_and_a_token() {
    let home = Home::new();
    let (callers, mut stranger) = (callers(&home), home.api());
    stranger.token = format!("{}0", callers[2].token);
    let description = home.api().get("/v1/openapi.json").expect(200);
    assert_eq!(description["paths"].as_object().unwrap().len(), ROUTES.len());
    for (pattern, methods) in description["paths"].as_object().unwrap() {
        let (_, least) =
            ROUTES.iter().find(|(known, _)| known == pattern).unwrap_or_else(|| panic!("decide on {pattern}"));
        let path = |workspace| {
            pattern.replace("{workspace}", workspace).replace("{conversation}", "the-agent").replace(['{', '}'], "")
        };
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            assert_eq!(stranger.send(&method, &path("default"), JSON, b"").unwrap().status(), 401);
            for (rank, api) in callers.iter().enumerate() {
                assert_eq!(is_forbidden(api, &method, &path("default")), rank < *least, "{pattern} as role {rank}");
                assert!(!pattern.contains("{workspace}") || is_forbidden(api, &method, &path("other")), "{pattern}");
            }
        }
    }
}

#[test]
fn a_token_is_stored_hashed_and_works_in_its_own_workspace_by_default() {
    let home = Home::new();
    home.rigctl("workspace create team").ok();
    let ann = Caller::new(&home, "ann --role admin -n team");
    assert_mentions(&ann.rigctl("token ls").ok(), &["ann", "admin"]);
    ann.rigctl("token create bot --role agent").ok();
    assert_mentions(&ann.rigctl("get rigs -n default").fails_with(1), &["only in the workspace team"]);
    assert_mentions(&home.rigctl("token create admin --role member").fails_with(1), &["owner"]);
    assert_eq!(home.program("grep").args(["-rl", &ann.token]).arg(&home.data).run().stdout, "");
}

#[test]
fn revoking_a_member_ends_their_streams_and_closes_their_rigs_and_their_agents() {
    let home = Home::with_guests();
    home.open("owners", "");
    let ann = Caller::new(&home, "ann --role member");
    ann.rigctl("open terminal --name anns").ok();
    let mut agent = rigs_e2e::mcp::Mcp::start(&mut ann.command(&["mcp", "--conversation", "talk"]));
    agent.exec("echo hello").unwrap();
    let streams: [&[&str]; 3] = [
        &["exec", "owners", "--", "sh", "-c", "echo echo; sleep 600"],
        &["get", "rigs", "-w"],
        &["audit", "talk-terminal", "-f"],
    ];
    let mut streams = streams.map(|arguments| ann.command(arguments).start());
    streams.iter().zip(["echo", "anns", "echo"]).for_each(|(stream, text)| stream.wait_for_output(text));

    home.rigctl("token revoke ann").ok();
    assert_mentions(&ann.rigctl("get rigs").fails_with(1), &["not valid"]);
    assert_mentions(&agent.exec("true").unwrap_err(), &["denied"]);
    streams.iter_mut().for_each(|stream| _ = stream.wait_for_exit());
    for rig in ["anns", "talk-terminal"] {
        assert_eq!(home.await_phase(rig, "closed")["closeReason"], "workspaceGone");
    }
    eventually("her command has ended", || (home.sh("owners", "pgrep sleep").code == Some(1)).then_some(()));
}

#[test]
fn nobody_can_forge_or_change_who_opened_a_rig() {
    let (home, rigs) = (Home::new(), collection("default", "rigs"));
    let ann = Caller::new(&home, "ann --role member").api();
    let mut rig = record("Rig", "dev", json!({"surface": "ios"}));
    rig["metadata"]["annotations"] = json!({"rigs.dev/opener": "admin:admin", "rigs.dev/token": "other/1"});
    let marks = ann.post(&rigs, &rig).expect(201)["metadata"]["annotations"].take();
    assert!(marks["rigs.dev/opener"] == "member:ann" && marks["rigs.dev/token"].as_str().unwrap().starts_with("ann/"));

    let dev = format!("{rigs}/dev");
    for api in [&ann, &home.api()] {
        api.merge(&dev, &json!({"metadata": {"annotations": {"rigs.dev/opener": "admin:admin"}}})).expect(403);
        assert_eq!(
            api.merge(&dev, &json!({"metadata": {"annotations": null}})).expect(200)["metadata"]["annotations"],
            marks
        );
    }
}

#[test]
fn a_workspaces_limits_hold_for_people_too() {
    let home = Home::with_guests();
    set_policy(&home, json!({"limits": {"rigs": 2, "ttl": "1h", "memory": "512Mi"}, "worktreeRoots": ["/srv/code"]}));
    let ann = Caller::new(&home, "ann --role member");
    for (flags, mention) in [
        ("--ttl 2h", "limit is 1h"),
        ("--memory 1Gi", "limit is 512Mi"),
        ("--worktree /srv/code/../../etc", "worktreeRoots"),
    ] {
        assert_mentions(&ann.rigctl(&format!("open terminal {flags}")).fails_with(1), &[mention]);
    }
    ann.rigctl("open terminal --name brief --ttl 30m").ok();
    ann.rigctl("extend brief 30m").ok();
    assert_mentions(&ann.rigctl("extend brief 1m").fails_with(1), &["limit is 1h"]);

    let opened =
        home.program("sh").args(["-c", "for n in 1 2 3 4; do $RIGCTL open terminal & done; wait"]).run().stdout;
    assert_eq!(opened.lines().count(), 1);
    assert_eq!(home.get(&format!("rig {opened}"))["spec"]["ttl"], "1h");
}
