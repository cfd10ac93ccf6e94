use std::io::{Read, Write};
use std::net::TcpListener;

use rigs_e2e::api::{collection, record};
use rigs_e2e::mcp::Mcp;

use crate::*;

fn guardrail(class: &str, decision: &str) -> Value {
    json!({"guardrails": [{"class": class, "decision": decision}]})
}

#[test]
fn a_denied_class_stops_every_verb_on_every_interface_and_no_person() {
    let home = Home::with_guests();
    let (bot, rigs) = (Caller::bot(&home), collection("default", "rigs"));
    for policy in [json!({"readOnly": true}), guardrail("processSpawn", "deny")] {
        set_policy(&home, policy);
        for (action, _) in verbs(&home) {
            assert_refused(&bot.act("dev", action), "denied", &["the policy rules"]);
        }
        bot.rigctl("exec dev -- true").fails_with(125);
        bot.rigctl("cp dev:/etc/hostname .").fails_with(1);
        let mut agent = Mcp::start(&mut home.command(&["mcp"]));
        assert_mentions(&agent.exec("true").unwrap_err(), &["denied"]);
        assert_eq!(agent.call("rig_list", json!({})).unwrap().lines().count(), 1, "nothing was opened for it");

        bot.api().post(&rigs, &record("Rig", "sly", json!({"surface": "terminal", "setup": ["true"]}))).expect(403);
        bot.api()
            .merge(&format!("{rigs}/dev"), &json!({"spec": {"services": [{"name": "sly", "command": "true"}]}}))
            .expect(403);
        home.sh("dev", "true").ok();
    }
    set_policy(&home, json!({"readOnly": true}));
    for command in [
        "open terminal",
        "close dev",
        "delete rig dev",
        "delete conversation bot",
        "snapshot dev",
        "allow dev a.example",
    ] {
        assert_mentions(&bot.rigctl(command).fails_with(1), &["readOnly"]);
    }
    set_policy(&home, json!({"guardrails": [{"class": "processSpawn", "decision": "deny", "agent": "another"}]}));
    assert_eq!(bot.exec("dev", "true")["ok"], true);
}

#[test]
fn ask_holds_an_action_until_a_person_answers_and_a_yes_is_good_once() {
    let home = Home::with_guests();
    let (bot, ann) = (Caller::bot(&home), Caller::new(&home, "ann --role member"));
    set_policy(&home, guardrail("processSpawn", "ask"));
    for (verb, outcome) in [("approve", "ok"), ("deny", "denied")] {
        std::thread::scope(|scope| {
            let asking = scope.spawn(|| bot.exec("dev", "echo ran >> log"));
            let approval = pending_approval(&home);
            let id = approval["id"].as_str().unwrap();
            assert_mentions(&home.rigctl("approvals").ok(), &[id, "bot on dev", "echo ran >> log"]);
            assert_mentions(&bot.rigctl(&format!("approve {id}")).fails_with(1), &["needs a person"]);
            ann.rigctl(&format!("{verb} {id}")).ok();
            let answer = asking.join().unwrap();
            assert_eq!(answer["error"]["code"].as_str().unwrap_or("ok"), outcome);
            assert_eq!(ann.rigctl(&format!("approve {id}")).code, Some(1), "it is used up, or answered for good");
        });
    }
    assert_refused(&bot.exec("dev", "echo ran >> log"), "denied", &["ann said no"]);
    assert_eq!(audit_rows(&home, "dev")[0]["detail"]["approvedBy"], "ann");
    assert_eq!(home.sh("dev", "cat log").ok(), "ran\n");
}

#[test]
fn an_approval_survives_a_restart_covers_only_its_own_action_and_expires() {
    let home = Home::with_guests();
    let bot = Caller::bot(&home);
    set_policy(&home, guardrail("processSpawn", "ask"));
    let action = |secret: &str| json!({"action": "exec", "command": "cat", "stdin": secret});
    let asking = bot.command(&["act", "dev", &action("one").to_string()]).start();
    let id = pending_approval(&home)["id"].take();
    drop(asking);
    home.rigctl("stop --keep").ok();
    home.rigctl(&format!("approve {}", id.as_str().unwrap())).ok();

    let mut brief = guardrail("processSpawn", "ask");
    brief["approvalTimeout"] = json!("1s");
    set_policy(&home, brief);
    let unanswered = bot.act("dev", action("two"));
    assert_refused(&unanswered, "approvalPending", &["rigctl approve"]);
    assert_eq!(bot.act("dev", action("one"))["stdout"], "one");

    let late = unanswered["error"]["message"].as_str().unwrap().split("approve ").nth(1).unwrap()[..12].to_owned();
    eventually("it has expired", || {
        (home.get(&format!("approval {late}"))["status"]["phase"] == "expired").then_some(())
    });
    assert_mentions(&home.rigctl(&format!("approve {late}")).fails_with(1), &["expired"]);
}

#[test]
fn a_refused_host_is_named_can_be_asked_for_and_is_granted_to_that_rig_alone() {
    let home = Home::with_guests();
    let mut agent = Mcp::start(&mut home.command(&["mcp", "--conversation", "talk"]));
    let refused = agent.exec("curl -sS http://api.example:8080").unwrap();
    assert_mentions(&refused, &["rig_request_access", "rigctl allow talk-terminal api.example:8080"]);
    assert_mentions(
        &agent.call("rig_request_access", json!({"host": "http://api.example/"})).unwrap_err(),
        &["invalidAction"],
    );

    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    for request in [
        json!({"host": "localhost.example", "port": port, "reason": "the tests need it"}),
        json!({"domain": "shop.localhost", "port": 3000}),
    ] {
        agent.send("tools/call", json!({"name": "rig_request_access", "arguments": request}));
        home.rigctl(&format!("approve {}", pending_approval(&home)["id"].as_str().unwrap())).ok();
        assert_mentions(&agent.next_answer().to_string(), &["Approved"]);
    }
    assert_mentions(&home.status("talk-terminal")["egress"]["rules"].to_string(), &["localhost.example"]);
    assert_mentions(&home.rigctl("get devdomains").ok(), &["shop.localhost"]);

    // The name resolves nowhere, so a person pins it, as no agent can.
    let list = home.rigctl("get egressallowlists -o json").json()["items"][0].take();
    assert_eq!(list["metadata"]["ownerReferences"][0]["name"], "talk-terminal");
    let path = format!("{}/{}", collection("default", "egressallowlists"), rigs_e2e::api::name_of(&list));
    home.api()
        .merge(
            &path,
            &json!({"spec": {"allow": [{"host": "localhost.example", "ports": [port], "address": "127.0.0.1"}]}}),
        )
        .expect(200);
    eventually("the pin is in force", || {
        home.status("talk-terminal")["egress"]["rules"].to_string().contains("127.0.0.1").then_some(())
    });
    std::thread::spawn(move || {
        let (mut client, _) = server.accept().unwrap();
        assert!(client.read(&mut [0; 1024]).unwrap() > 0);
        client.write_all(b"HTTP/1.0 200 OK\r\n\r\nreached").unwrap();
    });
    assert_mentions(&agent.exec(&format!("curl -sS http://localhost.example:{port}")).unwrap(), &["reached"]);
}

#[test]
fn an_agents_own_allow_becomes_a_question_that_ends_with_its_rig() {
    let home = Home::with_guests();
    let refusal = Caller::new(&home, "bot --role agent").rigctl("open terminal --name dev --allow api.example:443");
    assert_mentions(&refusal.fails_with(1), &["rig/dev is open", "rigctl approve"]);
    assert_eq!(pending_approval(&home)["request"], "reach api.example:443");
    assert_eq!(home.rigctl("get egressallowlists -o json").json()["items"], json!([]));
    home.rigctl("close dev").ok();
    eventually("it is withdrawn", || (home.rigctl("approvals -o json").json() == json!([])).then_some(()));
}
