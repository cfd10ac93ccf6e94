//! The actions that rigs take, as types.
//!
//! A surface's verbs are one enum that implements [`Verbs`]. From that type alone come their parsing, their schema,
//! their classes, whether each observes or mutates, and what the audit log may hold of them.

pub mod browser;
pub mod computer;
pub mod error;
pub mod fence;
pub mod gesture;
pub mod outcome;
pub mod phone;
mod redacted;
mod schema;
pub mod screen;
pub mod terminal;

pub use outcome::{Outcome, Picture};
pub use redacted::{Content, Typed, Variables};
use rigs_crds::{ActionClass, Surface};
pub use schema::{flat_fields, flat_schema, verb_schemas};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Still works while a person holds control.
    Observes,
    Mutates,
}

/// Asks a person for a host, or for a dev domain.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AccessRequest {
    pub host: Option<String>,
    pub domain: Option<String>,
    pub port: Option<u16>,
    pub reason: Option<String>,
    pub rig: Option<String>,
}

/// An enum in serde's default form, with `snake_case` names. Serializing it must redact: see [`Content`].
pub trait Verbs: DeserializeOwned + Serialize + JsonSchema {
    const TOOL: &str;
    const SURFACE: Surface;
    const CLASSES: &[ActionClass];
    /// Those that the tool's description explains once, and not for each verb.
    const COMMON_FIELDS: &[&str] = &[];

    fn effect(&self) -> Effect;

    /// The [`Typed`] text of the field `text`, for the audit log's keyed hash.
    fn typed(&self) -> Option<&str> {
        None
    }

    /// Reads `{"action": VERB, FIELD: VALUE, …}`. The error names the field.
    fn parse(action: &Value) -> Result<Self, String> {
        let mut fields =
            action.as_object().ok_or("an action must be a JSON object, such as {\"action\": \"exec\", …}")?.clone();
        // Models often send null for what they mean to leave out.
        fields.retain(|_, value| !value.is_null());
        let Some(Value::String(verb)) = fields.remove("action") else {
            return Err(format!(
                "`action` must be one of {}",
                verb_schemas::<Self>().into_iter().map(|it| it.0).collect::<Vec<_>>().join(", ")
            ));
        };
        serde_path_to_error::deserialize(json!({verb: fields})).map_err(|error| {
            let field = error.path().iter().skip(1).map(ToString::to_string).collect::<Vec<_>>().join(".");
            let field = if error.path().iter().len() == 0 { "action" } else { &field };
            if field.is_empty() { error.inner().to_string() } else { format!("`{field}`: {}", error.inner()) }
        })
    }

    /// The verb, and its fields as the audit log may hold them.
    fn redacted(&self) -> (String, Value) {
        let tagged = serde_json::to_value(self).ok().and_then(|value| value.as_object()?.clone().into_iter().next());
        let (verb, mut fields) = tagged.expect("verbs are variants with named fields");
        fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        (verb, fields)
    }
}

/// `ctrl+shift+` and `a`. The last character is the key's, even if it is a plus.
fn split_chord(text: &str) -> (&str, &str) {
    let before_last = &text[..text.char_indices().last().map_or(0, |(at, _)| at)];
    text.split_at(before_last.rfind('+').map_or(0, |at| at + 1))
}
