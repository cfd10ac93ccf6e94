//! Field types that never write out what they hold, so that no log can.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

/// A file's text, or a command's input. Only its size is written.
#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
#[serde(transparent)]
pub struct Content(pub String);

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([("bytes", self.0.len())])
    }
}

/// What is typed into a rig. Only its length is written, and the chokepoint adds a keyed hash.
#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
#[serde(transparent)]
pub struct Typed(pub String);

impl Serialize for Typed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([("length", self.0.chars().count())])
    }
}

/// Only their names are written.
#[derive(Default, Deserialize, JsonSchema)]
#[schemars(inline)]
#[serde(transparent)]
pub struct Variables(pub BTreeMap<String, String>);

impl Serialize for Variables {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.keys())
    }
}

/// A key by its name, or as one character of [`Typed`] text if it types any.
pub fn serialize_key<S: Serializer>(name: &str, types: bool, serializer: S) -> Result<S::Ok, S::Error> {
    if types { Typed("?".to_owned()).serialize(serializer) } else { name.serialize(serializer) }
}
