//! Amounts of memory and disk, written like `512Mi` or `2Gi`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::validation::formats;

const UNIT_SHIFTS: [(&str, u32); 4] = [("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)];

/// An amount of memory or disk, in whole kibibytes.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Size {
    bytes: u64,
}

impl Size {
    /// Rounds down to a kibibyte.
    pub const fn from_bytes(bytes: u64) -> Self {
        Self { bytes: bytes & !1023 }
    }

    pub const fn from_mib(mib: u64) -> Self {
        Self { bytes: mib << 20 }
    }

    pub const fn from_gib(gib: u64) -> Self {
        Self { bytes: gib << 30 }
    }

    pub const fn bytes(self) -> u64 {
        self.bytes
    }
}

#[derive(Debug, Eq, PartialEq, thiserror::Error)]
#[error("{0:?} is not {expected}", expected = formats::SIZE.expected)]
pub struct ParseSizeError(String);

impl FromStr for Size {
    type Err = ParseSizeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        total_bytes(text).map(Self::from_bytes).ok_or_else(|| ParseSizeError(text.into()))
    }
}

fn total_bytes(text: &str) -> Option<u64> {
    let (number, shift) = UNIT_SHIFTS.iter().find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
    let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    ((u128::from(digits) << shift) / scale).try_into().ok()
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let divides = |(_, shift): &(&str, u32)| self.bytes.trailing_zeros() >= *shift;
        let (unit, shift) = UNIT_SHIFTS.into_iter().find(divides).expect("a size is whole kibibytes");
        write!(f, "{}{unit}", self.bytes >> shift)
    }
}

formats::written_as_text!(Size, formats::SIZE);

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_fraction_is_exact() {
        assert_eq!("1.5Gi".parse(), Ok(Size::from_mib(1536)));
        assert_eq!(Size::from_mib(1536).to_string(), "1536Mi");
    }

    #[test]
    fn a_size_needs_a_binary_unit() {
        for text in ["", "512", "512M", "2GB", "Gi", "-1Gi", "1e3Mi", "99999999Ti"] {
            assert!(text.parse::<Size>().is_err(), "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_is_printed_is_valid_and_reads_back(bytes in 0..1u64 << 39) {
            let size = Size::from_bytes(bytes);
            prop_assert!(formats::SIZE.matches(&size.to_string()));
            prop_assert_eq!(size.to_string().parse(), Ok(size));
        }

        #[test]
        fn what_the_schema_admits_parses(text in "[0-9]{0,10}\\.?[0-9]{0,4}(Ki|Mi|Gi|Ti|é)") {
            prop_assert!(text.parse::<Size>().is_ok() || !formats::SIZE.matches(&text));
        }
    }
}
