//! Label selectors (`app=shop,tier in (a,b),!old`) and field selectors (`status.phase!=closed`).

use std::cell::LazyCell;

use rigs_crds::Kind;
use rigs_store::Record;
use serde_json::Value;

use crate::{ApiError, Result, events};

#[derive(Debug, Default)]
pub(crate) struct Selector {
    labels: Vec<(String, Test)>,
    fields: Vec<(String, Test)>,
}

#[derive(Debug, PartialEq)]
enum Test {
    Exists,
    Absent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

impl Selector {
    pub fn parse(kind: &Kind, labels: &str, fields: &str, name: Option<&str>) -> Result<Self> {
        let label = |term| {
            parse_label(term).ok_or_else(|| {
                let forms = "key=value, key!=value, key in (a,b), key notin (a,b), key or !key";
                ApiError::bad_request(format!("{term:?} is not a label selector; write {forms}"))
            })
        };
        let labels = terms(labels).map(label).collect::<Result<_>>()?;
        let mut fields: Vec<_> = terms(fields).map(|term| parse_field(kind, term)).collect::<Result<_>>()?;
        fields.extend(name.map(|name| ("metadata.name".into(), Test::In(vec![name.into()]))));
        Ok(Self { labels, fields })
    }

    pub fn matches(&self, record: &Record) -> bool {
        let value = LazyCell::new(|| record.value());
        let field_passes = |(path, test): &(String, Test)| match path.as_str() {
            "metadata.name" => test.passes(Some(record.key.name())),
            "metadata.namespace" => test.passes(Some(record.key.namespace())),
            _ => test.passes(Some(field(&value, path).as_str().unwrap_or_default())),
        };
        self.labels.iter().all(|(key, test)| test.passes(record.label(key))) && self.fields.iter().all(field_passes)
    }
}

/// The value at a dotted path, or null.
pub(crate) fn field<'a>(record: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(record, |value, name| &value[name])
}

impl Test {
    fn passes(&self, value: Option<&str>) -> bool {
        let among = |values: &[String]| value.is_some_and(|value| values.iter().any(|other| other == value));
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::Exists => value.is_some(),
            Self::Absent => value.is_none(),
            Self::In(values) => among(values),
            Self::NotIn(values) => !among(values),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

/// Splits at the commas outside parentheses.
fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let terms = selector.split(move |c| {
        inside = (inside || c == '(') && c != ')';
        c == ',' && !inside
    });
    terms.map(str::trim).filter(move |_| !selector.trim().is_empty())
}

fn parse_label(term: &str) -> Option<(String, Test)> {
    let is_value = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let value = |text: &str| text.trim().chars().all(is_value).then(|| text.trim().to_owned());
    let set = |text: &str| text.trim().strip_circumfix('(', ')')?.split(',').map(value).collect::<Option<_>>();

    let (negated, term) = term.strip_prefix('!').map_or((false, term), |term| (true, term.trim_start()));
    let (key, rest) = term.split_at(term.find(|c| !is_value(c) && c != '/').unwrap_or(term.len()));
    let rest = rest.trim_start();
    let operator = ["!=", "==", "=", "notin", "in", ">", "<"].into_iter().find(|operator| rest.starts_with(operator));
    let operand = &rest[operator.map_or(0, str::len)..];
    let test = match (negated, operator) {
        (false, None) if rest.is_empty() => Test::Exists,
        (true, None) if rest.is_empty() => Test::Absent,
        (false, Some("=" | "==")) => Test::In(vec![value(operand)?]),
        (false, Some("!=")) => Test::NotIn(vec![value(operand)?]),
        (false, Some("in")) => Test::In(set(operand)?),
        (false, Some("notin")) => Test::NotIn(set(operand)?),
        (false, Some(">")) => Test::Above(operand.trim().parse().ok()?),
        (false, Some("<")) => Test::Below(operand.trim().parse().ok()?),
        _ => return None,
    };
    (!key.is_empty()).then(|| (key.into(), test))
}

fn parse_field(kind: &Kind, term: &str) -> Result<(String, Test)> {
    let Some((path, value)) = term.split_once('=') else {
        return Err(ApiError::bad_request(format!(
            "{term:?} is not a field selector; write field=value or field!=value"
        )));
    };
    let (path, test) = match path.strip_suffix('!') {
        Some(path) => (path, Test::NotIn(vec![value.into()])),
        None => (path, Test::In(vec![value.trim_prefix('=').into()])),
    };
    let known = [&["metadata.name", "metadata.namespace"], kind.selectable].concat();
    if !known.contains(&path) {
        return Err(ApiError::bad_request(format!(
            "field label not supported: {path}; use one of {}",
            known.join(", ")
        )));
    }
    Ok((events::stored_path(kind, path), test))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(selector: &str) -> Result<Vec<(String, Test)>> {
        Selector::parse(Kind::event(), selector, "", None).map(|selector| selector.labels)
    }

    #[test]
    fn a_comma_inside_a_set_does_not_end_the_term() {
        let expected = [("a".into(), Test::In(vec!["x".into(), "y".into()])), ("b.io/c".into(), Test::Absent)];
        assert_eq!(labels(" a in (x, y) , !b.io/c").unwrap(), expected);
    }

    #[test]
    fn a_malformed_selector_is_refused_rather_than_matching_everything() {
        for selector in [",", "a,", "=b", "a=b=c", "a in b", "a in (b", "!a=b", "a b", "a>x", "é", "a=(b)"] {
            assert!(labels(selector).is_err(), "{selector}");
        }
    }

    #[test]
    fn no_selector_panics_and_spacing_never_changes_a_valid_one() {
        let pieces = ["a", "b.io/c", "=", "==", "!=", "!", " in ", " notin ", "(", ")", ",", "<", "7", "é"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            if let Ok(parsed) = labels(&text) {
                assert_eq!(labels(&text.replace(',', " , ").replace('(', " ( ")).unwrap(), parsed, "{text}");
            }
        }
    }
}
