//! The agent lane. The guest captures and scales; the host, which is never emulated, makes the JPEG of the bare pixels.

use rigs_protocol::desktop::{Ask, Pixels};
use rigs_protocol::picture::{AGENT_LANE, Area, Size, fill, fit};
use rigs_verbs::error::{Fault, Result};
use rigs_verbs::outcome::Layout;
use rigs_verbs::screen::Space;
use rigs_verbs::{Outcome, Picture};

use crate::helper::{Helper, nonsense, parse};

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
            let Pixels { bytes, has_settled } = parse(&answer)?;
            Ok((Picture::of_pixels(bytes, size, Layout::Bgra).ok_or_else(nonsense)?, has_settled))
        };
        let (picture, has_settled) = tokio::task::spawn_blocking(encode).await.unwrap_or_else(|_| Err(nonsense()))?;
        if !has_settled {
            outcome.note("The screen was still changing.");
        }
        outcome.attach(picture, size, display);
        Ok(())
    }
}
