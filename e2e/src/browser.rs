//! The harness's part for browser rigs.

use std::time::Duration;

use serde_json::{Value, json};

use crate::eventually_within;

pub const ENGINES: [&str; 3] = ["chromium", "firefox", "webkit"];
/// An emulated browser on a busy machine needs more than [`crate::PATIENCE`].
pub const PATIENCE: Duration = Duration::from_secs(300);

/// Those of `$RIG_ENGINES`, or else all.
pub fn engines() -> Vec<&'static str> {
    ENGINES.into_iter().filter(|it| std::env::var("RIG_ENGINES").map_or(true, |some| some.contains(it))).collect()
}

pub use crate::screen::Screen as Browser;

impl Browser<'_> {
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
