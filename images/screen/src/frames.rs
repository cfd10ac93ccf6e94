//! The human lane: for one viewer, a JPEG of what has been drawn since it last looked.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::Result;
use jpeg_encoder::{ColorType, Encoder};
use rigs_protocol::desktop::Patch;
use rigs_protocol::picture::{Area, Size, fit};

use crate::capture::cover;
use crate::display::Display;

const QUALITY: u8 = 70;
const FRAME: Duration = Duration::from_millis(33);
/// The programs and the agent's stills come first.
const NICENESS: i32 = 10;

pub fn stream(display: &Display, bounds: Size, line: &UnixStream) -> Result<()> {
    let viewer = Some(std::thread::current().id());
    rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS)?;
    display.seen().unseen.insert(viewer, None);
    let outcome = send_patches(display, bounds, line);
    display.seen().unseen.remove(&viewer);
    outcome
}

fn send_patches(display: &Display, bounds: Size, mut line: &UnixStream) -> Result<()> {
    let (viewer, mut shown) = (Some(std::thread::current().id()), None);
    loop {
        let began = Instant::now();
        let patch = loop {
            display.until(Duration::MAX, |seen| shown.is_none() || seen.unseen[&viewer].is_some());
            let (drawn, screen) = (display.seen().unseen.insert(viewer, None).flatten(), display.size()?);
            let whole = fit(screen, bounds);
            let area =
                drawn.filter(|_| shown == Some(screen)).map_or(Area::whole(whole), |it| cover(it, screen, whole));
            shown = Some(screen);
            if area.is_empty() {
                continue;
            }
            match display.capture(Area::whole(screen), whole, area) {
                Ok(pixels) => break Patch { whole, corner: area.corner, jpeg: encode(&pixels, area.size)? },
                Err(_) if display.size()? != screen => shown = None,
                Err(error) => return Err(error),
            }
        };
        crate::reply(line, Ok(patch))?;
        std::thread::sleep(FRAME.saturating_sub(began.elapsed()));
        line.read_exact(&mut [0])?;
    }
}

fn encode(pixels: &[u8], [width, height]: Size) -> Result<Vec<u8>> {
    let mut jpeg = Vec::new();
    Encoder::new(&mut jpeg, QUALITY).encode(pixels, width as u16, height as u16, ColorType::Bgra)?;
    Ok(jpeg)
}
