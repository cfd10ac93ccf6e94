//! Pictures of a tab. The host passes them on as they come, and decodes none.

use serde_json::json;

use crate::error::{Error, Result};
use crate::link::take_text;
use crate::page::Page;
use crate::state::Size;

/// No picture for a model is larger.
pub const AGENT_LANE: Size = [1280, 800];

#[derive(Clone, PartialEq)]
pub struct Picture {
    pub base64: String,
    pub media_type: &'static str,
}

impl Picture {
    pub(crate) fn new(base64: String, media_type: &'static str) -> Result<Self> {
        let is_base64 = base64.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        (is_base64 && !base64.is_empty())
            .then_some(Self { base64, media_type })
            .ok_or(Error::of_browser("it gave no picture"))
    }
}

/// The largest size of this shape within `bounds`, but never a larger one.
pub fn fit(size: Size, bounds: Size) -> Size {
    let scale = [0, 1].map(|axis| f64::from(bounds[axis]) / f64::from(size[axis])).into_iter().fold(1.0, f64::min);
    size.map(|side| ((f64::from(side) * scale).round() as u32).max(1))
}

impl Page<'_> {
    /// Of the viewport, or of this much of the document from its top.
    pub async fn picture(&self, area: Option<Size>, bounds: Size) -> Result<(Picture, Size)> {
        let (size, picture) =
            (area.unwrap_or(self.session.viewport()), self.session.protocol.capture(&self.tab, area).await?);
        let [width, height] = fit(size, bounds);
        if [width, height] == size {
            return Ok((picture, size));
        }
        let request = json!({"data": picture.base64, "type": picture.media_type, "width": width, "height": height});
        Ok((Picture::new(take_text(self.call("shrink", request).await?, "")?, picture.media_type)?, [width, height]))
    }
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
