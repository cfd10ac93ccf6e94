use rigs_e2e::mcp::Mcp;
use rigs_e2e::repository;

use crate::*;

fn sdk_task(home: &Home) -> Command {
    let mut python = home.program(repository().join("target/tools/python/bin/python"));
    python.arg(repository().join("e2e/tests/agents/sdk_task.py"));
    python
}

#[test]
fn the_official_sdk_does_a_real_task_over_stdio() {
    let home = Home::with_guests();
    assert_eq!(sdk_task(&home).arg(rigs_e2e::rigctl()).run().ok(), "done\n");
}

#[test]
fn the_official_sdk_does_it_over_http_where_no_web_page_may() {
    let home = Home::with_guests();
    let bot = Caller::new(&home, "bot --role agent");
    let (url, certificate) = (format!("{}/mcp", home.api().url), home.data.join("tls.crt"));
    assert_eq!(sdk_task(&home).arg(&url).arg(&certificate).arg(&bot.token).run().ok(), "done\n");
    assert_eq!(audit_rows(&home, "bot-terminal")[0]["principal"], "bot");

    let mut curl = home.program("curl");
    curl.args(["-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", "-d", "{}", "--cacert"])
        .arg(&certificate)
        .arg(&url);
    assert_eq!(
        curl.args(["-H", &format!("Authorization: Bearer {}", bot.token), "-H", "Origin: https://evil.example"])
            .run()
            .ok(),
        "403"
    );
}

#[test]
fn calls_at_once_share_one_rig_and_its_own_conversation_ends_on_exit() {
    let home = Home::with_guests();
    let mut agent = Mcp::start(&mut home.command(&["mcp"]));
    for _ in 0..4 {
        agent.send("tools/call", json!({"name": "terminal_use", "arguments": {"action": "exec", "command": "true"}}));
    }
    (0..4).for_each(|_| assert_eq!(agent.next_answer()["result"]["isError"], false));
    let rigs = home.rigctl("get rigs -o json").json()["items"].take();
    let [rig] = &rigs.as_array().unwrap()[..] else { panic!("{rigs}") };
    assert_eq!(rig["metadata"]["annotations"]["rigs.dev/opener"], "agent:mcp");

    drop(agent);
    assert_eq!(home.status(rigs_e2e::api::name_of(rig))["closeReason"], "conversationEnded");
}

#[test]
fn a_named_conversation_outlives_its_server_and_a_server_outlives_the_daemon() {
    let home = Home::with_guests();
    let start = || Mcp::start(&mut home.command(&["mcp", "--conversation", "talk"]));
    start().exec("echo kept > file").unwrap();
    let mut agent = start();
    home.rigctl("stop --keep").ok();
    assert_mentions(&agent.exec("cat file").unwrap(), &["kept"]);
    agent.call("rig_close", json!({"name": "talk-terminal"})).unwrap_err();
    agent.call("rig_close", json!({"rig": "talk-terminal"})).unwrap();
    assert_mentions(&agent.exec("cat file").unwrap(), &["Exit code 1"]);
}

#[test]
fn cancelling_a_call_ends_its_command() {
    let home = Home::with_guests();
    let mut agent = Mcp::start(&mut home.command(&["mcp", "--conversation", "talk"]));
    agent.exec("true").unwrap();
    let id = agent
        .send("tools/call", json!({"name": "terminal_use", "arguments": {"action": "exec", "command": "sleep 600"}}));
    eventually("it runs", || (home.sh("talk-terminal", "pgrep sleep").code == Some(0)).then_some(()));
    agent.notify("notifications/cancelled", json!({"requestId": id}));
    eventually("it has ended", || (home.sh("talk-terminal", "pgrep sleep").code == Some(1)).then_some(()));
}

#[test]
fn a_call_that_waits_for_its_rig_reports_progress() {
    let home = Home::with_guests();
    home.configure_host(json!({"memoryBudget": "1Mi"}));
    let mut agent = Mcp::start(&mut home.command(&["mcp"]));
    let arguments = json!({"action": "exec", "command": "true"});
    agent.send("tools/call", json!({"name": "terminal_use", "arguments": arguments, "_meta": {"progressToken": "p"}}));
    assert_mentions(&agent.receive().to_string(), &["notifications/progress", "waiting for memory"]);
    home.configure_host(json!({"memoryBudget": null}));
    assert_eq!(agent.next_answer()["result"]["isError"], false);
}
