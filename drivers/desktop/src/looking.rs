//! The agent lane. The guest captures and scales; the host, which is never emulated, makes the JPEG of the bare pixels.

use base64::prelude::{BASE64_STANDARD, Engine};
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use rigs_protocol::desktop::{Ask, Pixels};
use rigs_protocol::picture::{AGENT_LANE, Area, Size, fill, fit};
use rigs_verbs::error::{Fault, Result};
use rigs_verbs::screen::Space;
use rigs_verbs::{Outcome, Picture};

use crate::helper::{Helper, nonsense, parse};

const QUALITY: u8 = 80;
const MOST_ZOOM: u32 = 4;

impl Helper {
    pub(crate) async fn screenshot(&self, outcome: &mut Outcome) -> Result<()> {
        let display = self.state().await?.size;
        let [width, height] = fit(display, AGENT_LANE);
        outcome.note(format!("The picture is {width}x{height}, and the display {}x{}.", display[0], display[1]));
        self.picture(Area::whole(display), [width, height], display, outcome).await
    }

    pub(crate) async fn zoom(&self, region: [f64; 4], space: Space, outcome: &mut Outcome) -> Result<()> {
        let (display, [left, top, right, bottom]) = (self.state().await?.size, region);
        let start = space.pixel_at([left, top], display, "region")?.map(i64::from);
        let size = space.size(display);
        let end = [(right, 0), (bottom, 1)]
            .map(|(at, axis)| (at * f64::from(display[axis]) / f64::from(size[axis])).ceil() as i64);
        let area = Area::between(start, end, display);
        if area.is_empty() {
            return Err(Fault::Invalid.because("`region` is empty; give the top left corner, then the bottom right"));
        }
        let [width, height] = fit(fill(area.size, AGENT_LANE), area.size.map(|side| side * MOST_ZOOM));
        outcome.note(format!(
            "The picture is {width}x{height}, of {}x{} pixels of the {}x{} display. Coordinates need a plain screenshot.",
            area.size[0], area.size[1], display[0], display[1]
        ));
        self.picture(area, [width, height], display, outcome).await
    }

    async fn picture(&self, area: Area, size: Size, display: Size, outcome: &mut Outcome) -> Result<()> {
        let answer = self.answer_to(Ask::Capture { area, size }).await?;
        let encode = move || {
            let (Pixels { bytes, has_settled }, mut jpeg) = (parse(&answer)?, Vec::new());
            let mut encoder = Encoder::new(&mut jpeg, QUALITY);
            // Coloured text stays sharp.
            encoder.set_sampling_factor(SamplingFactor::R_4_4_4);
            encoder.encode(bytes, size[0] as u16, size[1] as u16, ColorType::Bgra).map_err(|_| nonsense())?;
            Ok((BASE64_STANDARD.encode(jpeg), has_settled))
        };
        let (base64, has_settled) = tokio::task::spawn_blocking(encode).await.unwrap_or_else(|_| Err(nonsense()))?;
        if !has_settled {
            outcome.note("The screen was still changing.");
        }
        outcome.attach(Picture { base64, media_type: "image/jpeg" }, size, display);
        Ok(())
    }
}
