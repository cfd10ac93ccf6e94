//! Pictures of a tab. The host passes them on as they come, and decodes none.

use rigs_protocol::picture::fit;
use rigs_verbs::Picture;
use rigs_verbs::error::{Error, Result};
use serde_json::json;

use crate::link::take_text;
use crate::page::Page;
use crate::state::Size;

pub fn checked(base64: String, media_type: &'static str) -> Result<Picture> {
    let is_base64 = base64.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    (is_base64 && !base64.is_empty())
        .then_some(Picture { base64, media_type })
        .ok_or(Error::of_browser("it gave no picture"))
}

impl Page<'_> {
    /// Of the viewport, or of this much of the document from its top.
    pub async fn picture(&self, area: Option<Size>, bounds: Size) -> Result<(Picture, Size)> {
        let (size, picture) = {
            let _framing = self.session.framing.lock().await;
            (area.unwrap_or(self.session.viewport()), self.session.protocol.capture(&self.tab, area).await?)
        };
        let [width, height] = fit(size, bounds);
        if [width, height] == size {
            return Ok((picture, size));
        }
        let request = json!({"data": picture.base64, "type": picture.media_type, "width": width, "height": height});
        Ok((checked(take_text(self.call("shrink", request).await?, "")?, picture.media_type)?, [width, height]))
    }
}
