//! Lengths of time, written like `90s`, `45m` or `1h30m`.

use std::{fmt, str::FromStr, time::Duration};

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::validation::formats;

const UNIT_MILLIS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// A length of time, to the millisecond.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

#[derive(Debug, Eq, PartialEq, thiserror::Error)]
#[error("{0:?} is not {expected}", expected = formats::DURATION.expected)]
pub struct ParseSpanError(String);

impl FromStr for Span {
    type Err = ParseSpanError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        total_millis(text).map(|millis| Self(Duration::from_millis(millis))).ok_or_else(|| ParseSpanError(text.into()))
    }
}

fn total_millis(mut text: &str) -> Option<u64> {
    let mut total = 0u64;
    loop {
        let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let (unit, rest) = rest.split_at(rest.find(|c: char| c.is_ascii_digit()).unwrap_or(rest.len()));
        let (_, millis) = UNIT_MILLIS.iter().find(|(name, _)| *name == unit)?;
        total = total.checked_add(number.parse::<u64>().ok()?.checked_mul(*millis)?)?;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut left = self.0.as_millis();
        if left == 0 {
            return f.write_str("0s");
        }
        for (unit, millis) in UNIT_MILLIS.map(|(unit, millis)| (unit, u128::from(millis))) {
            if left >= millis {
                write!(f, "{}{unit}", left / millis)?;
                left %= millis;
            }
        }
        Ok(())
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        span.0
    }
}

/// How long ago something happened, for a table: the two largest units while the first is small, such as `3m20s`.
pub fn age(since: Timestamp) -> String {
    let seconds = u64::try_from(Timestamp::now().as_second() - since.as_second()).unwrap_or(0);
    let precision = match seconds {
        ..600 => 1,
        600..28_800 => 60,
        28_800..691_200 => 3600,
        _ => 86_400,
    };
    Span(Duration::from_secs(seconds - seconds % precision)).to_string()
}

/// How long a rig may go unused: a duration, or `never`.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(try_from = "String", into = "String")]
pub enum IdleTimeout {
    Never,
    After(Span),
}

impl FromStr for IdleTimeout {
    type Err = ParseSpanError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "never" { Ok(Self::Never) } else { text.parse().map(Self::After) }
    }
}

impl fmt::Display for IdleTimeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Never => f.write_str("never"),
            Self::After(span) => span.fmt(f),
        }
    }
}

formats::written_as_text!(Span, formats::DURATION);
formats::written_as_text!(IdleTimeout, formats::DURATION_OR_NEVER);

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn units_add_up() {
        assert_eq!("1h30m".parse(), Ok(Span(Duration::from_mins(90))));
        assert_eq!("1s500ms".parse(), Ok(Span(Duration::from_millis(1500))));
    }

    #[test]
    fn a_bare_number_is_no_duration() {
        for text in ["", "5", "h", "1h30", "-1s", "1.5h", "5 m", "99999999999999999999d"] {
            assert!(text.parse::<Span>().is_err(), "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_is_printed_is_valid_and_reads_back(millis in 1..1u64 << 44) {
            let span = Span(Duration::from_millis(millis));
            prop_assert!(formats::DURATION.matches(&span.to_string()));
            prop_assert_eq!(span.to_string().parse(), Ok(span));
        }

        #[test]
        fn what_the_schema_admits_parses(text in "([0-9]{0,7}(ms|s|m|h|d|é|)){0,6}") {
            prop_assert!(text.parse::<Span>().is_ok() || !formats::DURATION.matches(&text));
        }
    }
}
