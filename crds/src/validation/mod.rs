//! Finds every fault of a record in one pass: against its schema, then the rules that span fields.

pub(crate) mod formats;
mod metadata;
mod rules;
mod shape;

use std::fmt;

pub(crate) use rules::{Rule, Rules};
use serde_json::Value;

use crate::Kind;

/// One thing wrong with a record.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Fault {
    pub path: FieldPath,
    pub problem: Problem,
    /// What is wrong, and the way out.
    pub message: String,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Problem {
    UnknownField,
    Missing,
    /// Missing, where an unknown field is probably a slip for it. People need to hear only of the slip.
    Misspelt,
    WrongType,
    NotSupported,
    Invalid,
}

/// Where a field lies in a record, printed like `spec.allow[0].host`.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct FieldPath(pub Vec<Step>);

#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Step {
    Field(String),
    Item(usize),
}

impl Fault {
    pub fn invalid(dotted_path: &str, message: impl Into<String>) -> Self {
        Self { path: FieldPath::default().join(dotted_path), problem: Problem::Invalid, message: message.into() }
    }
}

impl FieldPath {
    pub fn join(mut self, dotted: &str) -> Self {
        self.0.extend(dotted.split_terminator('.').map(|field| Step::Field(field.into())));
        self
    }

    pub fn then(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Field(name) if position == 0 => write!(f, "{}", name.escape_debug()),
            Step::Field(name) => write!(f, ".{}", name.escape_debug()),
            Step::Item(index) => write!(f, "[{index}]"),
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.0.is_empty() { f.write_str(&self.message) } else { write!(f, "{}: {}", self.path, self.message) }
    }
}

impl Kind {
    /// Brings a record into its stored form, without nulls and unknown fields, and returns all its faults.
    pub fn check(&self, record: &mut Value) -> Vec<Fault> {
        let mut faults = shape::check(self.schema(), record);
        metadata::check(self, record, &mut faults);
        self.rules.check(record, &mut faults);
        faults
    }

    /// The faults of changing `old` into `new`: one for each field that is fixed for a record's life.
    pub fn check_change(&self, old: &Value, new: &Value) -> Vec<Fault> {
        let name = old["metadata"]["name"].as_str().unwrap_or_default();
        let changed = self.rules.fixed.iter().filter(|field| old["spec"].get(field) != new["spec"].get(field));
        changed.map(|field| Fault::invalid(&format!("spec.{field}"), rules::cannot_change(self, name))).collect()
    }

    /// The fields of `spec` that cannot change.
    pub fn fixed_fields(&self) -> &'static [&'static str] {
        self.rules.fixed
    }
}

/// The candidate that `typed` is most likely a slip for.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_SLIP: usize = 64;
    if typed.len() > LONGEST_SLIP {
        return None;
    }
    let plain = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let typed = plain(typed);
    let distances = candidates.into_iter().map(|word| (strsim::osa_distance(&typed, &plain(word)), word));
    distances.filter(|(distance, word)| *distance <= word.len().div_ceil(4)).min().map(|(_, word)| word)
}

/// A user's text as a message shows it: quoted, escaped and cut short.
fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
