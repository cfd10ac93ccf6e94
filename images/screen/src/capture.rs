//! Reading the screen's pixels. X does the scaling.

use anyhow::{Context, Result};
use rigs_protocol::desktop::Capture;
use rigs_protocol::picture::{Area, Size};
use x11rb::protocol::render::{self, ConnectionExt as _, CreatePictureAux, PictOp, PictureWrapper, Repeat, Transform};
use x11rb::protocol::xproto::{ConnectionExt as _, Drawable, ImageFormat, PixmapWrapper, SubwindowMode};

use crate::display::{Bounds, Display};

const DEPTH: u8 = 24;
/// Patches lie on JPEG's own grid, so that their edges do not show.
const BLOCK: i64 = 16;
/// Render's numbers have sixteen bits after the point.
const ONE: i32 = 1 << 16;

/// The blocks of a picture that this part of the screen has a share in.
pub fn cover([start, end]: Bounds, screen: Size, whole: Size) -> Area {
    let scaled = |point: [i64; 2]| [0, 1].map(|it| point[it] * i64::from(whole[it]) / i64::from(screen[it]));
    let block_of = |at: i64| at.div_euclid(BLOCK) * BLOCK;
    Area::between(scaled(start).map(|at| block_of(at - 1)), scaled(end).map(|at| block_of(at + 1) + BLOCK), whole)
}

impl Display {
    /// The part of the picture that the host lacks.
    pub fn still(
        &self,
        last: &mut Option<u64>,
        Capture { area, size, name, known }: Capture,
    ) -> Result<(Area, Vec<u8>)> {
        let (drawn, before) = (self.seen().unseen.insert(None, None).flatten(), last.take());
        let part = match drawn {
            _ if known.is_none() || known != before || area != Area::whole(self.size()?) => Area::whole(size),
            Some(drawn) => cover(drawn, area.size, size),
            None => Area::whole([0, 0]),
        };
        let pixels = if part.is_empty() { Vec::new() } else { self.capture(area, size, part)? };
        *last = Some(name);
        Ok((part, pixels))
    }

    /// `part` of the picture that results when `area` of the screen is scaled to `size`.
    pub fn capture(&self, area: Area, size: Size, part: Area) -> Result<Vec<u8>> {
        if area.size == size {
            return self.pixels(self.root, Area { corner: [0, 1].map(|it| area.corner[it] + part.corner[it]), ..part });
        }
        let ([x, y], [width, height]) = (part.corner.map(|it| it as i16), part.size.map(|it| it as u16));
        let formats = self.x.render_query_pict_formats()?.reply()?.formats;
        let is_ours = |it: &&render::Pictforminfo| it.depth == DEPTH && it.direct.red_shift == 16;
        let format = formats.iter().find(is_ours).context("the display is not in true colour")?.id;
        let with_windows = CreatePictureAux::new().subwindowmode(SubwindowMode::INCLUDE_INFERIORS).repeat(Repeat::PAD);
        let screen = PictureWrapper::create_picture(&self.x, self.root, format, &with_windows)?;
        let [matrix11, matrix22] =
            [0, 1].map(|it| (i64::from(area.size[it]) * i64::from(ONE) / i64::from(size[it])) as i32);
        let [matrix13, matrix23] = area.corner.map(|it| it as i32 * ONE);
        let transform = Transform { matrix11, matrix13, matrix22, matrix23, matrix33: ONE, ..Transform::default() };
        self.x.render_set_picture_transform(screen.picture(), transform)?;
        self.x.render_set_picture_filter(screen.picture(), b"bilinear", &[])?;

        let canvas = PixmapWrapper::create_pixmap(&self.x, DEPTH, self.root, width, height)?;
        let scaled = PictureWrapper::create_picture(&self.x, canvas.pixmap(), format, &CreatePictureAux::new())?;
        let (from, to) = (screen.picture(), scaled.picture());
        self.x.render_composite(PictOp::SRC, from, x11rb::NONE, to, x, y, 0, 0, 0, 0, width, height)?;
        self.pixels(canvas.pixmap(), Area::whole(part.size))
    }

    fn pixels(&self, source: Drawable, Area { corner, size }: Area) -> Result<Vec<u8>> {
        let ([x, y], [width, height]) = (corner.map(|it| it as i16), size.map(|it| it as u16));
        let image = self.x.get_image(ImageFormat::Z_PIXMAP, source, x, y, width, height, u32::MAX)?.reply();
        Ok(image.context("the display has just changed its size")?.data)
    }
}
