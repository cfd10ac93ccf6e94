//! A device gives PNGs at its full size. A person gets them as they are, and a model gets a small JPEG.

use std::io::Cursor;

use fast_image_resize::images::Image;
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use png::{ColorType, Decoder, Transformations};
use rigs_protocol::picture::Size;
use rigs_verbs::Picture;
use rigs_verbs::error::{Error, Fault, Result};
use rigs_verbs::outcome::Layout;

const LONGEST_SIDE: u32 = 7680;
const MOST_PIXELS: u32 = 4096 * 4096;

fn garbled(cause: impl ToString) -> Error {
    Fault::Failed.because("the device's screenshot cannot be read").quoting(&cause.to_string())
}

pub fn size_of(png: &[u8]) -> Result<Size> {
    let (width, height) = Decoder::new(Cursor::new(png)).read_header_info().map_err(garbled)?.size();
    let is_sane = width.max(height) <= LONGEST_SIDE && width * height <= MOST_PIXELS;
    is_sane.then_some([width, height]).ok_or_else(|| garbled(format!("it is {width}x{height}")))
}

pub fn shrink(png: &[u8], size: Size) -> Result<Picture> {
    let [mut whole, mut small] =
        [size_of(png)?, size].map(|[width, height]| Image::new(width, height, PixelType::U8x4));
    let mut decoder = Decoder::new(Cursor::new(png));
    decoder.set_transformations(Transformations::ALPHA | Transformations::STRIP_16);
    let mut reader = decoder.read_info().map_err(garbled)?;
    if reader.output_color_type().0 != ColorType::Rgba {
        return Err(garbled("it is not in colour"));
    }
    reader.next_frame(whole.buffer_mut()).map_err(garbled)?;
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear)).use_alpha(false);
    Resizer::new().resize(&whole, &mut small, &options).map_err(garbled)?;
    Picture::of_pixels(small.buffer(), size, Layout::Rgba).ok_or_else(|| garbled("it has no size"))
}
