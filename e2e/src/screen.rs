//! The harness's part for rigs that have a screen.

use serde_json::{Value, json};

use crate::Home;
use crate::api::Api;

/// A browser or a desktop, driven over HTTP.
#[derive(Clone)]
pub struct Screen<'a> {
    pub home: &'a Home,
    pub api: Api,
    pub rig: String,
    is_browser: bool,
}

impl<'a> Screen<'a> {
    pub fn new(home: &'a Home, rig: &str) -> Self {
        Self {
            home,
            api: home.api(),
            rig: rig.to_owned(),
            is_browser: home.get(&format!("rig {rig}"))["spec"]["surface"] == "browser",
        }
    }

    pub fn route(&self, last: &str) -> String {
        format!("/v1/workspaces/default/rigs/{}/{last}", self.rig)
    }

    /// Unless the action says otherwise, a browser waits as long as it may.
    pub fn try_act(&self, verb: &str, mut fields: Value) -> Value {
        let waits = "navigate reload history click fill type key scroll mouse_move drag select check upload evaluate";
        if self.is_browser && waits.split(' ').any(|it| it == verb) && fields["timeout"].is_null() {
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
}
