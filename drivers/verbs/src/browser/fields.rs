//! The fields of browser verbs that not every string or number fits.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::screen::{Seconds, choices};

/// Frames are not followed any deeper.
const LONGEST_PATH: usize = 8;

#[derive(Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Url(pub String);

impl TryFrom<String> for Url {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.split_once("://") {
            _ if text.len() > 32 << 10 || text.contains(char::is_control) => {
                Err("it is over 32 KiB, or holds a control character")
            }
            Some((scheme, rest)) if ["http", "https"].contains(&&*scheme.to_lowercase()) && !rest.is_empty() => {
                Ok(Self(text))
            }
            _ => Err("it must start with http:// or https://"),
        }
    }
}

/// Without its user and password.
impl Serialize for Url {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (scheme, rest) = self.0.split_once("://").unwrap_or_default();
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        serializer.collect_str(&format_args!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..]))
    }
}

/// Such as `e12`, or `e5.3` for an element of the frame `e5`.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Ref {
    pub frames: Vec<u32>,
    pub element: u32,
}

impl Ref {
    pub fn can_go_deeper(frames: &[u32]) -> bool {
        frames.len() < LONGEST_PATH
    }
}

impl TryFrom<String> for Ref {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = || {
            let mut frames: Vec<_> =
                text.strip_prefix('e')?.split('.').map(|it| it.parse().ok()).collect::<Option<_>>()?;
            Some(Self { element: frames.pop()?, frames }).filter(|it| it.frames.len() <= LONGEST_PATH)
        };
        parse().ok_or("it must be a ref from extract, such as e12; for CSS, use `selector`")
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let frames: String = self.frames.iter().map(|frame| format!("{frame}.")).collect();
        write!(formatter, "e{frames}{}", self.element)
    }
}

impl Serialize for Ref {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

pub type Patience<const MOST: u8 = 120> = Seconds<1, MOST>;

choices! {
    Format: A11y Text Dom Console Network;
    Way: Back Forward;
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_parses_as_a_ref_parses_the_same_once_it_is_printed(text in "e?[0-9.]{0,24}") {
            if let Ok(parsed) = Ref::try_from(text) {
                prop_assert_eq!(Ref::try_from(parsed.to_string()), Ok(parsed));
            }
        }
    }
}
