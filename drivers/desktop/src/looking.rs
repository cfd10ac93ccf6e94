//! The agent lane. The guest captures and scales; the host, which is never emulated, makes the JPEG of the bare pixels.

use rigs_protocol::desktop::{Ask, Capture, Pixels};
use rigs_protocol::picture::{AGENT_LANE, Area, Size, fill, fit};
use rigs_verbs::error::{Fault, Result};
use rigs_verbs::outcome::Layout;
use rigs_verbs::screen::Space;
use rigs_verbs::{Outcome, Picture};

use crate::Desktop;
use crate::helper::{Helper, nonsense, parse};

/// In bytes.
const PIXEL: usize = 4;
const MOST_ZOOM: u32 = 4;

/// The last picture. Moving pixels out of a guest is slow, so for the next it sends only those that have changed.
pub struct Still {
    name: u64,
    area: Area,
    size: Size,
    pixels: Vec<u8>,
    picture: Picture,
}

impl Desktop {
    pub(crate) async fn screenshot(&self, helper: &Helper, outcome: &mut Outcome) -> Result<()> {
        let display = helper.state().await?.size;
        let [width, height] = fit(display, AGENT_LANE);
        outcome.note(format!("The picture is {width}x{height}, and the display {}x{}.", display[0], display[1]));
        self.picture(helper, Area::whole(display), [width, height], display, outcome).await
    }

    pub(crate) async fn zoom(
        &self,
        helper: &Helper,
        region: [f64; 4],
        space: Space,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let (display, [left, top, right, bottom]) = (helper.state().await?.size, region);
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
        self.picture(helper, area, [width, height], display, outcome).await
    }

    async fn picture(
        &self,
        helper: &Helper,
        area: Area,
        size: Size,
        display: Size,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let mut last = self.last_still.lock().await;
        let (known, name) = (last.take().filter(|it| (it.area, it.size) == (area, size)), fastrand::u64(..));
        let answer = helper
            .answer_to(Ask::Capture(Capture { area, size, name, known: known.as_ref().map(|it| it.name) }))
            .await?;
        let develop = move || {
            let Pixels { part, bytes, has_settled } = parse(&answer)?;
            let blank = || (vec![0; PIXEL * (size[0] * size[1]) as usize], None);
            let (mut pixels, before) = known.map_or_else(blank, |it| (it.pixels, Some(it.picture)));
            paint(&mut pixels, size, part, bytes).ok_or_else(nonsense)?;
            let picture =
                before.filter(|_| part.is_empty()).or_else(|| Picture::of_pixels(&pixels, size, Layout::Bgra));
            Ok((Still { name, area, size, pixels, picture: picture.ok_or_else(nonsense)? }, has_settled))
        };
        let (still, has_settled) = tokio::task::spawn_blocking(develop).await.unwrap_or_else(|_| Err(nonsense()))?;
        if !has_settled {
            outcome.note("The screen was still changing.");
        }
        outcome.attach(last.insert(still).picture.clone(), size, display);
        Ok(())
    }
}

/// `None` if the bytes are not those of this part, or the part is not within the picture.
fn paint(pixels: &mut [u8], size: Size, part: Area, bytes: &[u8]) -> Option<()> {
    let ([left, top], [width, height]) = (part.corner.map(|it| it as usize), part.size.map(|it| it as usize));
    let is_within = left + width <= size[0] as usize && top + height <= size[1] as usize;
    (is_within && bytes.len() == PIXEL * width * height).then_some(())?;
    for (row, new) in pixels.chunks_mut(PIXEL * size[0] as usize).skip(top).zip(bytes.chunks(PIXEL * width.max(1))) {
        row[PIXEL * left..][..new.len()].copy_from_slice(new);
    }
    Some(())
}
