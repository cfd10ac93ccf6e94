//! Agents and the people who watch over them, on real guests.

mod actions;
mod audit;
mod guardrails;
mod mcp;
mod roles;
mod takeover;
mod widening;

use std::process::Command;

use rigs_e2e::api::Api;
use rigs_e2e::{Home, Outcome, Run, assert_mentions, eventually};
use serde_json::{Value, json};

/// Somebody with a token.
struct Caller<'a> {
    home: &'a Home,
    token: String,
}

impl<'a> Caller<'a> {
    /// `arguments` are those of `rigctl token create`.
    fn new(home: &'a Home, arguments: &str) -> Self {
        Self { home, token: home.rigctl(&format!("token create {arguments}")).ok().trim().to_owned() }
    }

    fn owner(home: &'a Home) -> Self {
        Self { home, token: home.api().token }
    }

    /// The agent `bot`, with its rig `dev` open.
    fn bot(home: &'a Home) -> Self {
        let bot = Self::new(home, "bot --role agent");
        bot.rigctl("open terminal --name dev").ok();
        bot
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.home.command(arguments);
        command.env("RIG_TOKEN", &self.token);
        command
    }

    fn rigctl(&self, arguments: &str) -> Outcome {
        self.command(&[]).args(arguments.split_whitespace()).run()
    }

    fn api(&self) -> Api {
        let mut api = self.home.api();
        api.token.clone_from(&self.token);
        api
    }

    /// The exit status must agree with the answer.
    #[track_caller]
    fn act(&self, rig: &str, action: Value) -> Value {
        let outcome = self.command(&["act", rig, "-"]).run_with_input(action.to_string());
        let answer: Value = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
        assert!(answer.is_array() || outcome.code == Some(i32::from(answer["ok"] != true)), "{outcome:?}");
        answer
    }

    #[track_caller]
    fn exec(&self, rig: &str, command: &str) -> Value {
        self.act(rig, json!({"action": "exec", "command": command}))
    }
}

#[track_caller]
fn text(answer: &Value) -> &str {
    answer["text"].as_str().unwrap_or_else(|| panic!("{answer}"))
}

#[track_caller]
fn assert_refused(answer: &Value, code: &str, mentions: &[&str]) {
    assert_eq!(answer["error"]["code"], code, "{answer}");
    assert_mentions(answer["error"]["message"].as_str().unwrap(), mentions);
}

fn set_policy(home: &Home, spec: Value) {
    home.apply(&rigs_e2e::api::record("RigPolicy", "rules", spec).to_string()).ok();
}

fn audit_rows(home: &Home, rig: &str) -> Vec<Value> {
    home.rigctl(&format!("audit {rig} -o json")).ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn pending_approval(home: &Home) -> Value {
    eventually("an approval is pending", || home.rigctl("approvals -o json").json().get(0).cloned())
}

/// Every verb of the published description, with a sample and whether it only observes. A new verb needs a line here.
fn verbs(home: &Home) -> Vec<(Value, bool)> {
    let known = [
        (json!({"action": "exec", "command": "true"}), false),
        (json!({"action": "process_output", "id": 1}), true),
        (json!({"action": "process_kill", "id": 1}), false),
        (json!({"action": "read_file", "path": "/etc/hostname"}), true),
        (json!({"action": "write_file", "path": "a", "content": "a"}), false),
        (json!({"action": "edit_file", "path": "a", "old": "a", "new": "b"}), false),
        (json!({"action": "list_ports"}), true),
        (json!({"action": "copy_to_rig", "path": "a", "to": "dev", "destination": "b"}), false),
        (json!({"action": "sync"}), false),
        (json!({"action": "fetch"}), false),
    ];
    let description = home.api().get("/v1/openapi.json").expect(200);
    let published = description["components"]["schemas"]["TerminalAction"]["oneOf"].as_array().unwrap();
    assert!(
        published.iter().map(|verb| &verb["title"]).eq(known.iter().map(|(sample, _)| &sample["action"])),
        "decide on each verb"
    );
    known.into()
}
