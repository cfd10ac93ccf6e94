//! A viewer of the human lane.

use std::io::{BufRead, BufReader, Read};

use crate::screen::Screen;

pub struct Viewer(BufReader<Box<dyn Read + Send>>);

pub struct Frame {
    /// The value of `Rigs-Patch`, if it has one.
    pub patch: Option<String>,
    pub picture: Vec<u8>,
}

impl Viewer {
    pub fn of(rig: &Screen, query: &str) -> Self {
        let stream = rig.api.send("GET", &rig.route(&format!("frames?{query}")), "*/*", &[]).unwrap();
        Self(BufReader::new(Box::new(stream.into_body().into_reader())))
    }
}

impl Iterator for Viewer {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        let mut patch = None;
        let length: usize = (&mut self.0).lines().map_while(Result::ok).find_map(|line| {
            patch = line.strip_prefix("Rigs-Patch: ").map(String::from).or(patch.take());
            line.strip_prefix("Content-Length: ")?.parse().ok()
        })?;
        let mut part = vec![0; 2 + length];
        self.0.read_exact(&mut part).ok()?;
        Some(Frame { patch, picture: part.split_off(2) })
    }
}

/// From the header of a PNG or a JPEG.
pub fn size_of(picture: &[u8]) -> [u16; 2] {
    let number = |at: usize| u16::from_be_bytes([picture[at], picture[at + 1]]);
    if picture.starts_with(b"\x89PNG") {
        return [number(18), number(22)];
    }
    let mut segments = std::iter::successors(Some(2), |at| Some(at + 2 + usize::from(number(at + 2))));
    let frame = segments.find(|at| (0xffc0..=0xffc2).contains(&number(*at))).unwrap();
    [number(frame + 7), number(frame + 5)]
}
