//! `terminal_use`. Each variant's comment is what a model reads about it.

use std::sync::LazyLock;
use std::time::Duration;

use rigs_crds::{ActionClass, Surface};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Content, Effect, Variables, Verbs};

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Terminal {
    /// Run a command in sh, not bash. timeout is in seconds (default 600; none in the background). background returns an id at once.
    Exec {
        command: Command,
        cwd: Option<String>,
        env: Option<Variables>,
        user: Option<String>,
        stdin: Option<Content>,
        timeout: Option<Seconds>,
        background: Option<bool>,
    },
    /// A background command's status, and its output from a byte offset.
    ProcessOutput { id: u32, offset: Option<u64> },
    /// End a background command and its children.
    ProcessKill { id: u32 },
    /// Read a text file, from line offset (first is 1), at most limit lines.
    ReadFile { path: String, offset: Option<u64>, limit: Option<u64> },
    /// Create or replace a file, and its folders.
    WriteFile { path: String, content: Content },
    /// Replace the text old, which must occur once unless all is true.
    EditFile { path: String, old: Content, new: Content, all: Option<bool> },
    /// Listening TCP ports, and where each is forwarded.
    ListPorts {},
    /// Copy a file or folder to another rig of this conversation.
    CopyToRig { path: String, to: String, destination: Option<String> },
    /// Bring in the host worktree's changes.
    Sync {},
    /// Send this rig's commits to the host, for a person to merge.
    Fetch {},
}

impl Terminal {
    pub fn has_verb(verb: &serde_json::Value) -> bool {
        static VERBS: LazyLock<Vec<String>> =
            LazyLock::new(|| crate::verb_schemas::<Terminal>().into_iter().map(|(verb, ..)| verb).collect());
        VERBS.iter().any(|it| verb == it)
    }
}

impl Verbs for Terminal {
    const TOOL: &str = "terminal_use";
    const SURFACE: Surface = Surface::Terminal;
    const CLASSES: &[ActionClass] =
        &[ActionClass::EnclosureControl, ActionClass::NetworkEgress, ActionClass::ProcessSpawn];

    fn effect(&self) -> Effect {
        match self {
            Self::ProcessOutput { .. } | Self::ReadFile { .. } | Self::ListPorts {} => Effect::Observes,
            Self::Exec { .. }
            | Self::ProcessKill { .. }
            | Self::WriteFile { .. }
            | Self::EditFile { .. }
            | Self::CopyToRig { .. }
            | Self::Sync {}
            | Self::Fetch {} => Effect::Mutates,
        }
    }
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Command(pub String);

impl TryFrom<String> for Command {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // Linux's limit for one argument.
        if text.len() < 128 << 10 { Ok(Self(text)) } else { Err("it is over 128 KiB; write it to a file and run that") }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema, Serialize)]
#[schemars(with = "f64")]
#[serde(try_from = "f64")]
pub struct Seconds(f64);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        if seconds > 0.0 && seconds <= 1e7 {
            Ok(Self(seconds))
        } else {
            Err("it must be a number of seconds, above 0 and at most 10000000")
        }
    }
}

impl From<Seconds> for Duration {
    fn from(Seconds(seconds): Seconds) -> Self {
        Self::from_secs_f64(seconds)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_malformed_action_names_its_field() {
        for (action, mention) in [
            (json!({"action": "exec"}), "missing field `command`"),
            (json!({"action": "exec", "command": 5}), "`command`: invalid type"),
            (json!({"action": "exec", "command": "true", "timeout": -1}), "`timeout`: it must be"),
            (json!({"action": "exec", "command": "true", "env": {"PORT": 80}}), "`env.PORT`"),
            (json!({"action": "list_ports", "pth": "."}), "unknown field `pth`"),
            (json!({"action": "run"}), "`action`: unknown variant `run`, expected one of `exec`"),
            (json!({"command": "true"}), "`action` must be one of exec, process_output"),
            (json!("exec"), "JSON object"),
        ] {
            let complaint = Terminal::parse(&action).err().unwrap();
            assert!(complaint.contains(mention), "{complaint}");
        }
    }

    #[test]
    fn the_audit_log_gets_names_and_sizes_and_no_content() {
        let exec =
            json!({"action": "exec", "command": "deploy", "env": {"KEY": "secret"}, "stdin": "secret", "cwd": null});
        let redacted = json!({"command": "deploy", "env": ["KEY"], "stdin": {"bytes": 6}});
        assert_eq!(Terminal::parse(&exec).unwrap().redacted(), ("exec".to_owned(), redacted));
        let edit = json!({"action": "edit_file", "path": "a", "old": "secret", "new": "other secret"});
        assert_eq!(
            Terminal::parse(&edit).unwrap().redacted().1,
            json!({"path": "a", "old": {"bytes": 6}, "new": {"bytes": 12}})
        );
    }

    #[test]
    fn a_field_has_one_type_in_all_verbs() {
        let (_, flat) = crate::flat_schema::<Terminal>();
        for (verb, _, schema) in crate::verb_schemas::<Terminal>() {
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                assert!(field["type"].to_string().contains(flat[name]["type"].as_str().unwrap()), "{verb}.{name}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn parsing_is_total_and_what_parses_keeps_its_verb(
            verb in prop::sample::select(vec!["exec", "read_file", "process_kill", "list_ports", "nothing"]),
            fields in prop::collection::btree_map(
                prop::sample::select(vec!["command", "path", "id", "timeout", "offset", "env"]),
                prop_oneof![Just(Value::Null), any::<f64>().prop_map(Value::from), any::<i64>().prop_map(Value::from), ".*".prop_map(Value::from)],
                0..3,
            ),
        ) {
            let mut action = json!(fields);
            action["action"] = verb.into();
            match Terminal::parse(&action) {
                Ok(parsed) => prop_assert_eq!(parsed.redacted().0, verb),
                Err(complaint) => prop_assert!(complaint.contains('`'), "{}", complaint),
            }
        }
    }
}
