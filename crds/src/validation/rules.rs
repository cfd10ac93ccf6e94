//! Rules that a schema cannot state. Each is given in CEL for a cluster and in Rust for the embedded store; the
//! conformance suite holds the two to the same answers.

use serde_json::{Value, json};

use super::{Fault, FieldPath, Problem, Step};
use crate::Kind;

pub(crate) struct Rules {
    /// Fields of `spec` that cannot change.
    pub fixed: &'static [&'static str],
    pub checks: &'static [Rule],
}

#[derive(Clone, Copy)]
pub(crate) struct Rule {
    /// The value that the rule sees, such as `spec.allow[]` for each item of that list.
    pub at: &'static str,
    /// The field below `at` to blame, if any.
    pub field: &'static str,
    pub message: &'static str,
    pub cel: &'static str,
    pub holds: fn(&Value) -> bool,
}

impl Rules {
    pub const NONE: Self = Self { fixed: &[], checks: &[] };

    pub fn check(&self, record: &Value, faults: &mut Vec<Fault>) {
        for rule in self.checks {
            rule.check(record, rule.at, &mut Vec::new(), faults);
        }
    }

    /// Writes the rules into the OpenAPI schema of a record.
    pub fn add_to_schema(&self, kind: &Kind, schema: &mut Value) {
        for rule in self.checks {
            add_validation(schema, rule.at, rule.field, rule.cel, rule.message);
        }
        for field in self.fixed {
            // The shorter `self.?a == oldSelf.?a` is over a cluster's budget, which cannot size an optional.
            let cel = format!(
                "has(self.{field}) ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !has(oldSelf.{field})"
            );
            add_validation(schema, "spec", field, &cel, &cannot_change(kind, "NAME"));
        }
    }
}

impl Rule {
    /// `indices` holds the position within each list passed on the way down.
    fn check(&self, value: &Value, below: &str, indices: &mut Vec<usize>, faults: &mut Vec<Fault>) {
        if below.is_empty() {
            if !(self.holds)(value) {
                faults.push(Fault {
                    path: self.blame(indices),
                    problem: Problem::Invalid,
                    message: self.message.into(),
                });
            }
            return;
        }
        let (step, below) = below.split_once('.').unwrap_or((below, ""));
        if let Some(list) = step.strip_suffix("[]") {
            for (index, item) in value[list].as_array().into_iter().flatten().enumerate() {
                indices.push(index);
                self.check(item, below, indices, faults);
                indices.pop();
            }
        } else if let Some(value) = value.get(step) {
            self.check(value, below, indices, faults);
        }
    }

    fn blame(&self, indices: &[usize]) -> FieldPath {
        let mut indices = indices.iter();
        let path = self.at.split("[]").fold(FieldPath::default(), |path, fields| {
            let mut path = path.join(fields.trim_start_matches('.'));
            path.0.extend(indices.next().copied().map(Step::Item));
            path
        });
        path.join(self.field)
    }
}

pub(super) fn cannot_change(kind: &Kind, name: &str) -> String {
    let singular = kind.singular;
    format!("cannot change; to replace the {singular}, run `rigctl delete {singular} {name}` and apply it again")
}

fn add_validation(schema: &mut Value, at: &str, field: &str, cel: &str, message: &str) {
    let node = at.split_terminator('.').fold(schema, |node, step| match step.strip_suffix("[]") {
        Some(list) => &mut node["properties"][list]["items"],
        None => &mut node["properties"][step],
    });
    let mut validation = json!({"rule": cel, "message": message});
    // A cluster can blame only fields that the schema lists, and it lists none of the metadata.
    if node["properties"].get(field).is_some() {
        validation["fieldPath"] = format!(".{field}").into();
    }
    match &mut node["x-kubernetes-validations"] {
        Value::Array(validations) => validations.push(validation),
        none => *none = json!([validation]),
    }
}
