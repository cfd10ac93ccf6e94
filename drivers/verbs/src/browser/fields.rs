//! The fields of browser verbs that not every string or number fits.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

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

/// In seconds.
#[derive(Clone, Copy, Deserialize, JsonSchema, Serialize)]
#[schemars(with = "f64")]
#[serde(try_from = "f64")]
pub struct Patience<const MOST: u8 = 120>(f64);

impl<const MOST: u8> TryFrom<f64> for Patience<MOST> {
    type Error = String;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        (0.1..=MOST.into())
            .contains(&seconds)
            .then_some(Self(seconds))
            .ok_or(format!("it must be from 0.1 to {MOST} seconds"))
    }
}

impl<const MOST: u8> From<Patience<MOST>> for Duration {
    fn from(Patience(seconds): Patience<MOST>) -> Self {
        Self::from_secs_f64(seconds)
    }
}

/// Of the viewport, in pixels.
#[derive(Clone, Copy, Deserialize, JsonSchema, Serialize)]
#[schemars(with = "u32")]
#[serde(try_from = "u32")]
pub struct Side<const LEAST: u32>(pub u32);

impl<const LEAST: u32> TryFrom<u32> for Side<LEAST> {
    type Error = String;

    fn try_from(pixels: u32) -> Result<Self, Self::Error> {
        (LEAST..=7680).contains(&pixels).then_some(Self(pixels)).ok_or(format!("it must be from {LEAST} to 7680"))
    }
}

macro_rules! choices {
    ($($name:ident: $first:ident $($other:ident)*;)*) => {$(
        #[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
        #[serde(rename_all = "lowercase")]
        pub enum $name { #[default] $first, $($other),* }
    )*};
}

choices! {
    Button: Left Middle Right;
    Direction: Down Up Left Right;
    Format: A11y Text Dom Console Network;
    Space: Display Screenshot;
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
