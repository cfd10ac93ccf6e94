//! The sizes of pictures, for every surface that has a screen.

use serde::{Deserialize, Serialize};

/// Width and height, in pixels.
pub type Size = [u32; 2];

/// No picture for a model is larger.
pub const AGENT_LANE: Size = [1280, 800];
/// Nor one for a person.
pub const HUMAN_LANE: Size = [2560, 1600];

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Area {
    pub corner: [u32; 2],
    pub size: Size,
}

impl Area {
    pub fn whole(size: Size) -> Self {
        Self { corner: [0, 0], size }
    }

    /// The part of `screen` from one corner up to the other. It may be empty.
    pub fn between(start: [i64; 2], end: [i64; 2], screen: Size) -> Self {
        let within = |point: [i64; 2]| [0, 1].map(|axis| point[axis].clamp(0, screen[axis].into()) as u32);
        let (corner, end) = (within(start), within(end));
        Self { corner, size: [0, 1].map(|axis| end[axis].saturating_sub(corner[axis])) }
    }

    pub fn is_empty(&self) -> bool {
        self.size.contains(&0)
    }
}

/// The largest size of this shape within `bounds`.
pub fn fill(size: Size, bounds: Size) -> Size {
    let [across, down] = [0, 1].map(|axis| f64::from(bounds[axis]) / f64::from(size[axis].max(1)));
    size.map(|side| ((f64::from(side) * across.min(down)).round() as u32).max(1))
}

/// The same, but never a larger one.
pub fn fit(size: Size, bounds: Size) -> Size {
    fill(size, [0, 1].map(|axis| bounds[axis].min(size[axis])))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_picture_fits_and_is_shrunk_no_more_than_it_must_be(width in 320..=7680u32, height in 240..=7680u32) {
            let fitted = fit([width, height], AGENT_LANE);
            prop_assert!(fitted[0] <= 1280.min(width) && fitted[1] <= 800.min(height));
            prop_assert!(fitted == [width, height] || fitted[0] == 1280 || fitted[1] == 800);
        }
    }
}
