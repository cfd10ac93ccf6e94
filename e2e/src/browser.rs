//! The harness's part for browser rigs.

use std::time::Duration;

use serde_json::{Value, json};

use crate::api::Api;
use crate::{Home, eventually_within};

pub const ENGINES: [&str; 3] = ["chromium", "firefox", "webkit"];
/// An emulated browser on a busy machine needs more than [`crate::PATIENCE`].
pub const PATIENCE: Duration = Duration::from_secs(300);

/// Those of `$RIG_ENGINES`, or else all.
pub fn engines() -> Vec<&'static str> {
    ENGINES.into_iter().filter(|it| std::env::var("RIG_ENGINES").map_or(true, |some| some.contains(it))).collect()
}

/// A browser rig, driven over HTTP.
#[derive(Clone)]
pub struct Browser<'a> {
    pub home: &'a Home,
    pub api: Api,
    pub rig: String,
}

impl<'a> Browser<'a> {
    pub fn new(home: &'a Home, rig: &str) -> Self {
        Self { home, api: home.api(), rig: rig.to_owned() }
    }

    pub fn route(&self, last: &str) -> String {
        format!("/v1/workspaces/default/rigs/{}/{last}", self.rig)
    }

    /// Unless the action says otherwise, it waits as long as it may.
    pub fn try_act(&self, verb: &str, mut fields: Value) -> Value {
        let waits = "navigate reload history click fill type key scroll mouse_move drag select check upload evaluate";
        if waits.split(' ').any(|it| it == verb) && fields["timeout"].is_null() {
            fields["timeout"] = json!(120);
        }
        fields["action"] = verb.into();
        self.api.post(&self.route("actions"), &fields).body
    }

    #[track_caller]
    pub fn act(&self, verb: &str, fields: Value) -> Value {
        let answer = self.try_act(verb, fields.clone());
        assert_eq!(answer["ok"], true, "{verb} {fields}: {answer}");
        answer
    }

    /// The result as a model reads it.
    #[track_caller]
    pub fn text(&self, verb: &str, fields: Value) -> String {
        self.act(verb, fields)["text"].as_str().unwrap().to_owned()
    }

    /// The message, with which the action must fail.
    #[track_caller]
    pub fn refusal(&self, verb: &str, fields: Value, code: &str) -> String {
        let answer = self.try_act(verb, fields.clone());
        assert_eq!(answer["error"]["code"], code, "{verb} {fields}: {answer}");
        answer["error"]["message"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn go(&self, url: &str) -> Value {
        self.act("navigate", json!({"url": url}))
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.act("evaluate", json!({"expression": expression}))["value"].take()
    }

    /// All parts of it.
    #[track_caller]
    pub fn extract(&self, format: &str) -> String {
        let first = self.act("extract", json!({"format": format}));
        let rest = (2..=first["parts"].as_u64().unwrap())
            .map(|it| self.text("extract", json!({"format": format, "part": it})));
        [first["text"].as_str().unwrap().to_owned()].into_iter().chain(rest).collect::<Vec<_>>().join("\n")
    }

    /// `wait_for`, for longer than one of them waits.
    #[track_caller]
    pub fn wait_for(&self, fields: Value) {
        eventually_within(PATIENCE, &format!("the page has {fields}"), || {
            let answer = self.try_act("wait_for", fields.clone());
            assert!(answer["ok"] == true || answer["error"]["code"] == "timeout", "{answer}");
            (answer["ok"] == true).then_some(())
        });
    }
}

/// The ref of the control with this name.
#[track_caller]
pub fn ref_of(snapshot: &str, name: &str) -> String {
    let (_, after) = snapshot.split_once(&format!("[{name}](")).unwrap_or_else(|| panic!("no {name} in:\n{snapshot}"));
    after.split([' ', ')']).next().unwrap().to_owned()
}
