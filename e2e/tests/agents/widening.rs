//! An agent that writes records directly gets no further than one that calls tools.

use rigs_e2e::api::{JSON_PATCH, collection, name_of, record};

use crate::*;

#[test]
fn no_field_of_a_rig_widens_an_agents_box() {
    let home = Home::with_guests();
    let (bot, rigs) = (Caller::bot(&home).api(), collection("default", "rigs"));
    // `None` for a field that has no value that widens. A new field needs a line here.
    let widenings = [
        ("conversation", Some(json!("other"))),
        ("device", Some(json!("R58M123"))),
        ("display", None),
        ("egressBaseline", None),
        ("engine", None),
        ("env", None),
        ("fromSnapshot", Some(json!("owners"))),
        ("hostSelector", Some(json!({"gpu": "yes"}))),
        ("idleTimeout", Some(json!("never"))),
        ("image", Some(json!("custom"))),
        ("resources", Some(json!({"memory": "8Gi"}))),
        ("restartPolicy", None),
        ("services", None),
        ("setup", None),
        ("state", None),
        ("surface", None),
        ("ttl", Some(json!("9h"))),
        ("worktree", Some(json!({"path": "/etc"}))),
    ];
    let schemas = home.api().get("/openapi/v3/apis/rigs.dev/v1alpha1").expect(200)["components"]["schemas"].take();
    let (_, schema) = schemas.as_object().unwrap().iter().find(|(name, _)| name.ends_with(".Rig")).unwrap();
    let mut fields: Vec<_> = schema["properties"]["spec"]["properties"].as_object().unwrap().keys().collect();
    fields.sort();
    assert!(fields.into_iter().eq(widenings.iter().map(|(field, _)| field)));

    home.open("owners", "--conversation private");
    home.rigctl("snapshot owners --name owners").ok();
    for (field, value) in widenings.into_iter().filter_map(|(field, value)| Some((field, value?))) {
        let surface = if field == "device" { "android" } else { "terminal" };
        bot.post(&rigs, &record("Rig", "wide", json!({"surface": surface, field: value}))).expect(403);
    }
    let owner = json!([{"apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": "1"}]);
    let dev = format!("{rigs}/dev");
    for metadata in [
        json!({"labels": {"app": "shop"}}),
        json!({"annotations": {"rigs.dev/opener": "admin:admin"}}),
        json!({"finalizers": ["example.org/for-ever"]}),
        json!({"ownerReferences": owner}),
    ] {
        bot.merge(&dev, &json!({"metadata": metadata})).expect(403);
        let mut rig = json!({"metadata": metadata, "spec": {"surface": "terminal"}});
        rig["metadata"]["name"] = json!("wide");
        bot.post(&rigs, &rig).expect(403);
    }
    home.api().merge(&dev, &json!({"spec": {"egressBaseline": false, "ttl": "1h"}})).expect(200);
    for spec in
        [json!({"ttl": "2h"}), json!({"ttl": null}), json!({"idleTimeout": "1h"}), json!({"egressBaseline": null})]
    {
        bot.merge(&dev, &json!({"spec": spec})).expect(403);
    }
    bot.call("PATCH", &dev, JSON_PATCH, &json!([{"op": "remove", "path": "/metadata/finalizers"}])).expect(403);
    bot.merge(&format!("{dev}/status"), &json!({"status": {"controlledBy": "bot"}})).expect(403);
    let narrowed = bot.merge(&dev, &json!({"spec": {"ttl": "30m", "env": {"A": "b"}}})).expect(200);
    assert_eq!(
        (&narrowed["metadata"]["annotations"]["rigs.dev/opener"], &narrowed["spec"]["conversation"]),
        (&json!("agent:bot"), &json!("bot"))
    );
}

#[test]
fn no_name_earns_an_agent_a_rule_and_its_forward_never_poses_as_the_hosts() {
    let home = Home::with_guests();
    let bot = Caller::bot(&home);
    for name in ["prod", "bot-terminal"] {
        home.apply(
            &record("EgressAllowlist", name, json!({"rig": name, "allow": [{"host": "db.example"}]})).to_string(),
        )
        .ok();
    }
    assert_mentions(&bot.rigctl("open terminal --name prod").fails_with(1), &["spoken for"]);

    let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let forwards = collection("default", "portforwards");
    for wish in [json!({"share": "lan"}), json!({"hostPort": free})] {
        let mut spec = wish;
        (spec["rig"], spec["port"]) = (json!("dev"), json!(free));
        bot.api().post(&forwards, &record("PortForward", "web", spec)).expect(403);
    }
    bot.rigctl(&format!("forward dev {free}")).ok();
    assert_ne!(home.get(&format!("portforward dev-{free}"))["status"]["hostPort"].as_u64().unwrap(), u64::from(free));

    bot.rigctl("close dev").ok();
    let answer =
        bot.api().post("/v1/workspaces/default/conversations/bot/terminal/actions", &json!({"action": "list_ports"}));
    assert_eq!(answer.expect(200)["rig"], "bot-terminal-2");
}

#[test]
fn an_agent_neither_reads_nor_touches_another_conversation() {
    let home = Home::with_guests();
    let (bot, rigs) = (Caller::bot(&home), collection("default", "rigs"));
    home.open("theirs", "--conversation private --env PASSWORD=hunter2");
    assert_refused(&bot.exec("theirs", "true"), "denied", &["another conversation"]);
    assert_refused(&bot.act("dev", json!({"action": "copy_to_rig", "path": ".", "to": "theirs"})), "denied", &[]);
    for command in [
        "exec theirs -- true",
        "logs theirs",
        "get rig theirs",
        "close theirs",
        "delete rig theirs",
        "snapshot theirs",
        "fork theirs",
        "forward theirs 80",
        "delete conversation private",
        "take dev",
        "release dev",
        "audit dev",
        "mcp --conversation private",
    ] {
        let outcome = bot.rigctl(command);
        assert!(outcome.code != Some(0) && outcome.stdout.is_empty(), "{outcome:?}");
    }
    let api = bot.api();
    api.post(&collection("default", "rigsnapshots"), &record("RigSnapshot", "loot", json!({"rig": "theirs"})))
        .expect(403);
    api.post("/v1/workspaces/default/conversations/private/terminal/actions", &json!({"action": "list_ports"}))
        .expect(403);
    for query in [
        "",
        "?fieldSelector=",
        "?fieldSelector=metadata.name!%3Dx&fieldSelector=",
        "?fieldSelector=spec.conversation%3Dprivate",
    ] {
        assert!(
            api.get(&format!("{rigs}{query}")).expect(200)["items"]
                .as_array()
                .unwrap()
                .iter()
                .all(|rig| name_of(rig) == "dev")
        );
    }
    assert_eq!(api.try_watch(&format!("{rigs}/theirs"), "timeoutSeconds=1").unwrap().count(), 0);

    let overview = api.get("/v1/workspaces/default/rigs").expect(200);
    let expected = json!({"name": "theirs", "surface": "terminal", "phase": "ready", "display": null, "controller": null, "yours": false});
    assert_eq!(overview["rigs"][1], expected);
    assert_eq!(audit_rows(&home, "theirs")[0]["outcome"], "denied");
}

#[test]
fn a_snapshot_that_comes_later_is_not_the_agents_either_but_its_own_fork_is() {
    let home = Home::with_guests();
    let bot = Caller::bot(&home);
    bot.api()
        .post(
            &collection("default", "rigs"),
            &record("Rig", "lurker", json!({"surface": "terminal", "fromSnapshot": "later"})),
        )
        .expect(201);
    home.open("theirs", "");
    home.rigctl("snapshot theirs --name later").ok();
    assert_mentions(home.await_phase("lurker", "failed")["message"].as_str().unwrap(), &["needs a person"]);

    bot.exec("dev", "echo mine > file");
    bot.rigctl("fork dev --name copy").ok();
    assert_eq!(bot.exec("copy", "cat file")["stdout"], "mine\n");
}

#[test]
fn picking_a_conversations_name_first_gives_no_hold_on_a_persons_rig_in_it() {
    let home = Home::with_guests();
    let bot = Caller::new(&home, "bot --role agent");
    let mut agent = rigs_e2e::mcp::Mcp::start(&mut bot.command(&["mcp", "--conversation", "pr-17"]));
    home.open("persons", "--conversation pr-17");
    let on_persons = json!({"action": "exec", "command": "true", "rig": "persons"});
    assert_mentions(&agent.call("terminal_use", on_persons.clone()).unwrap_err(), &["denied"]);
    assert_mentions(&agent.exec("hostname").unwrap(), &["pr-17-terminal"]);

    let admitted = Caller::new(&home, "admitted --role agent --conversation pr-17");
    rigs_e2e::mcp::Mcp::start(&mut admitted.command(&["mcp"])).call("terminal_use", on_persons).unwrap();
    assert_eq!(home.status("persons")["phase"], "ready");
}
