use std::sync::atomic::{AtomicBool, Ordering};

use rigs_e2e::mcp::Mcp;

use crate::*;

#[test]
fn while_a_person_holds_control_others_can_only_observe() {
    let home = Home::with_guests();
    let (bot, ann, bob) =
        (Caller::bot(&home), Caller::new(&home, "ann --role member"), Caller::new(&home, "bob --role member"));
    ann.rigctl("take dev").ok();
    home.rigctl("stop --keep").ok();
    assert_eq!(home.status("dev")["controlledBy"], "ann");
    for (action, observes) in verbs(&home) {
        for other in [&bot, &bob, &Caller::owner(&home)] {
            let answer = other.act("dev", action.clone());
            assert_eq!(answer["error"]["code"] != "controlHeld", observes, "{action}: {answer}");
        }
        assert_ne!(ann.act("dev", action)["error"]["code"], "controlHeld");
    }
    for command in ["exec dev -- true", "close dev", "delete rig dev", "park dev", "delete conversation bot"] {
        for other in [&bot, &bob] {
            assert_mentions(&other.rigctl(command).stderr, &["ann holds control"]);
        }
    }
    bob.api().delete(&rigs_e2e::api::collection("default", "rigs")).expect(423);
    let service = r#"patch rig dev -p {"spec":{"services":[{"name":"x","command":"true"}]}}"#;
    assert_mentions(&bob.rigctl(service).fails_with(1), &["ann holds control"]);
    ann.rigctl("extend dev 1m").ok();
    let rows = audit_rows(&home, "dev");
    let last = rows[rows.len() - 2..].iter().map(|row| json!([row["principal"], row["action"], row["outcome"]]));
    assert!(last.eq([json!(["bob", "change", "controlHeld"]), json!(["ann", "change", "ok"])]), "{rows:?}");
    let mut namesake = Mcp::start(&mut home.command(&["mcp", "--agent", "ann", "--conversation", "bot"]));
    namesake.call("terminal_use", json!({"action": "exec", "command": "true", "rig": "dev"})).unwrap_err();
    for command in ["take dev", "release dev"] {
        assert_mentions(&bob.rigctl(command).fails_with(1), &["ann holds control"]);
    }

    home.rigctl("release dev").ok();
    assert_eq!(
        (home.status("dev")["controlledBy"].take(), &bot.exec("dev", "true")["ok"]),
        (Value::Null, &json!(true))
    );
    assert_mentions(&home.rigctl("events dev").ok(), &["RigControlChanged", "taken by ann", "released"]);
}

#[test]
fn an_agent_hears_of_a_takeover_and_of_its_end_without_failing_first() {
    let home = Home::with_guests();
    let mut agent = Mcp::start(&mut home.command(&["mcp", "--conversation", "talk"]));
    agent.exec("true").unwrap();
    for (verb, news) in [("take", "admin has taken control"), ("release", "has released it")] {
        home.rigctl(&format!("{verb} talk-terminal")).ok();
        assert_mentions(&agent.receive()["params"].to_string(), &[news]);
        let mut look = || agent.call("terminal_use", json!({"action": "list_ports"})).unwrap();
        assert!(look().contains(news) && !look().contains(news));
    }
}

/// Process ids only rise, so they tell the order in which the guest started things.
#[test]
fn no_mutation_of_an_agents_starts_after_take_has_returned() {
    let home = Home::with_guests();
    let (bot, owner, done) = (Caller::bot(&home).api(), home.api(), AtomicBool::new(false));
    let route = |name: &str| format!("/v1/workspaces/default/rigs/dev/{name}");
    let start = |api: &Api| {
        api.post(&route("actions"), &json!({"action": "exec", "command": "echo $$"})).body["stdout"]
            .as_str()?
            .trim()
            .parse::<u32>()
            .ok()
    };
    let (mut held, mut agents) = (Vec::new(), Vec::new());
    std::thread::scope(|scope| {
        let hammer = || {
            std::iter::from_fn(|| (!done.load(Ordering::Relaxed)).then(|| start(&bot))).flatten().collect::<Vec<_>>()
        };
        let threads = [(); 4].map(|()| scope.spawn(hammer));
        for _ in 0..25 {
            let free = [start(&owner), start(&owner)];
            let taken = owner.post(&route("take"), &Value::Null).code;
            held.push((free, taken, start(&owner), start(&owner), start(&owner)));
            owner.post(&route("release"), &Value::Null);
        }
        done.store(true, Ordering::Relaxed);
        agents = threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect();
    });
    assert!(agents.len() > 25);
    for (_, taken, first, _, last) in held {
        assert!(taken == 200 && !agents.iter().any(|pid| (first.unwrap()..last.unwrap()).contains(pid)));
    }
    let mut is_held = false;
    for row in audit_rows(&home, "dev") {
        is_held = row["action"] == "take" || is_held && row["action"] != "release";
        assert!(!(is_held && row["principal"] == "bot" && row["outcome"] == "ok"), "{row}");
    }
}
