//! Changing the display's size, which then lasts through a restart.

use std::fs;

use anyhow::{Context, Result};
use rigs_protocol::picture::Size;
use x11rb::CURRENT_TIME;
use x11rb::protocol::randr::{ConnectionExt as _, ModeInfo, Rotation};
use x11rb::protocol::xproto::ConnectionExt as _;

use crate::display::Display;

/// In the user's home, where the helper runs.
const FILE: &str = ".config/rigs-display";

impl Display {
    pub fn restore_size(&self) {
        let saved = || {
            let text = fs::read_to_string(FILE).ok()?;
            let (width, height) = text.split_once('x')?;
            Some([width.parse().ok()?, height.parse().ok()?])
        };
        if let Some(Err(error)) = saved().map(|size| self.resize(size)) {
            eprintln!("the display does not take its last size: {error:#}");
        }
    }

    pub fn resize(&self, size: Size) -> Result<()> {
        if self.size()? != size {
            // Nobody must see the moment in which the screen has no output.
            self.x.grab_server()?;
            let switched = self.switch_mode(size.map(|side| side as u16));
            self.x.ungrab_server()?.check()?;
            switched?;
        }
        // A full disk must not keep the size from changing.
        let _ = fs::write(FILE, format!("{}x{}", size[0], size[1]));
        Ok(())
    }

    fn switch_mode(&self, [width, height]: [u16; 2]) -> Result<()> {
        let (x, resources) = (&self.x, self.x.randr_get_screen_resources(self.root)?.reply()?);
        let (crtc, output) =
            resources.crtcs.first().zip(resources.outputs.first()).context("the display has no output")?;
        let mode = match resources.modes.iter().find(|mode| (mode.width, mode.height) == (width, height)) {
            Some(known) => known.id,
            None => {
                let name = format!("{width}x{height}");
                let (dot_clock, name_len) = (60 * u32::from(width) * u32::from(height), name.len() as u16);
                let info = ModeInfo {
                    width,
                    height,
                    htotal: width,
                    vtotal: height,
                    dot_clock,
                    name_len,
                    ..ModeInfo::default()
                };
                x.randr_create_mode(self.root, info, name.as_bytes())?.reply()?.mode
            }
        };
        x.randr_add_output_mode(*output, mode)?.check()?;
        let show = |mode, outputs| {
            x.randr_set_crtc_config(*crtc, CURRENT_TIME, CURRENT_TIME, 0, 0, mode, Rotation::ROTATE0, outputs)
        };
        show(x11rb::NONE, &[])?.reply()?;
        let [across, down] = [width, height].map(|pixels| u32::from(pixels) * 254 / 960);
        x.randr_set_screen_size(self.root, width, height, across, down)?.check()?;
        show(mode, std::slice::from_ref(output))?.reply()?;
        Ok(())
    }
}
