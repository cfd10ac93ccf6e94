//! The fields that all surfaces with a screen share.

use std::time::Duration;

use rigs_protocol::picture::{AGENT_LANE, Size, fit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Fault, Result};

pub type Coordinate = [f64; 2];

/// An enum of plain words, the first of which is the default.
macro_rules! choices {
    ($($name:ident: $first:ident $($other:ident)*;)*) => {$(
        #[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
        #[serde(rename_all = "lowercase")]
        pub enum $name { #[default] $first, $($other),* }
    )*};
}
pub(crate) use choices;

choices! {
    Button: Left Middle Right;
    Direction: Down Up Left Right;
    Space: Display Screenshot;
}

impl Space {
    /// How large this display is in this space.
    pub fn size(self, display: Size) -> Size {
        if self == Self::Screenshot { fit(display, AGENT_LANE) } else { display }
    }

    /// The first of the display's pixels that this one stands for. `field` is for the error.
    pub fn pixel_at(self, at: Coordinate, display: Size, field: &str) -> Result<[u32; 2]> {
        let size = self.size(display);
        if !(0..2).all(|axis| (0.0..f64::from(size[axis])).contains(&at[axis])) {
            let what = if self == Self::Screenshot { "picture" } else { "display" };
            return Err(Fault::Invalid.because(format!("`{field}` is outside the {}x{} {what}", size[0], size[1])));
        }
        Ok([0, 1].map(|axis| (at[axis].floor() * f64::from(display[axis]) / f64::from(size[axis])).ceil() as u32))
    }

    /// The other way round.
    pub fn coordinate_of(self, pixel: [u32; 2], display: Size) -> [u32; 2] {
        let size = self.size(display);
        [0, 1].map(|axis| (u64::from(pixel[axis]) * u64::from(size[axis]) / u64::from(display[axis].max(1))) as u32)
    }
}

/// From `TENTHS` of a second to `MOST` seconds.
#[derive(Clone, Copy, Deserialize, JsonSchema, Serialize)]
#[schemars(with = "f64")]
#[serde(try_from = "f64")]
pub struct Seconds<const TENTHS: u8, const MOST: u8>(f64);

impl<const TENTHS: u8, const MOST: u8> TryFrom<f64> for Seconds<TENTHS, MOST> {
    type Error = String;

    fn try_from(seconds: f64) -> std::result::Result<Self, Self::Error> {
        let least = f64::from(TENTHS) / 10.0;
        let is_within = (least..=MOST.into()).contains(&seconds);
        is_within.then_some(Self(seconds)).ok_or(format!("it must be from {least} to {MOST} seconds"))
    }
}

impl<const TENTHS: u8, const MOST: u8> From<Seconds<TENTHS, MOST>> for Duration {
    fn from(Seconds(seconds): Seconds<TENTHS, MOST>) -> Self {
        Self::from_secs_f64(seconds)
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema, Serialize)]
#[schemars(with = "u32")]
#[serde(try_from = "u32")]
pub struct Between<const LEAST: u32, const MOST: u32>(pub u32);

impl<const LEAST: u32, const MOST: u32> TryFrom<u32> for Between<LEAST, MOST> {
    type Error = String;

    fn try_from(number: u32) -> std::result::Result<Self, Self::Error> {
        (LEAST..=MOST).contains(&number).then_some(Self(number)).ok_or(format!("it must be from {LEAST} to {MOST}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_pixel_of_a_picture_is_on_the_display_and_is_reported_as_it_was_given(
            width in 320..=7680u32, height in 240..=7680u32, x in 0..1280u32, y in 0..800u32,
        ) {
            let (display, size) = ([width, height], Space::Screenshot.size([width, height]));
            let at = [x % size[0], y % size[1]];
            let pixel = Space::Screenshot.pixel_at(at.map(f64::from), display, "").unwrap();
            prop_assert!(pixel[0] < width && pixel[1] < height);
            prop_assert_eq!(Space::Screenshot.coordinate_of(pixel, display), at);
        }
    }
}
