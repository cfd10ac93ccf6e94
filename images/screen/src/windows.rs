//! The programs' windows, as the window manager lists them, and starting a program.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use rigs_protocol::desktop::{Launched, Window};
use rigs_protocol::picture::Area;
use x11rb::protocol::xproto::{Atom, AtomEnum, ConnectionExt, GetPropertyReply};

use crate::display::Display;

const STEP: Duration = Duration::from_millis(25);
const LONGEST_PROPERTY: u32 = 1024;
const KEPT_BYTES: usize = 1000;

impl Display {
    /// `None` if the window has gone.
    fn property(&self, window: u32, name: impl Into<Atom>, kind: impl Into<Atom>) -> Option<GetPropertyReply> {
        self.x.get_property(false, window, name.into(), kind.into(), 0, LONGEST_PROPERTY).ok()?.reply().ok()
    }

    pub fn numbers(&self, window: u32, name: Atom, kind: AtomEnum) -> Vec<u32> {
        self.property(window, name, kind).and_then(|it| Some(it.value32()?.collect())).unwrap_or_default()
    }

    fn text(&self, window: u32, name: impl Into<Atom>) -> String {
        String::from_utf8_lossy_owned(self.property(window, name, AtomEnum::ANY).unwrap_or_default().value)
    }

    pub fn active_window(&self) -> u32 {
        self.numbers(self.root, self.atoms._NET_ACTIVE_WINDOW, AtomEnum::WINDOW).first().copied().unwrap_or(self.root)
    }

    /// From the bottom up.
    fn stack(&self) -> Vec<u32> {
        self.numbers(self.root, self.atoms._NET_CLIENT_LIST_STACKING, AtomEnum::WINDOW)
    }

    fn is_of_type(&self, window: u32, kind: Atom) -> bool {
        self.numbers(window, self.atoms._NET_WM_WINDOW_TYPE, AtomEnum::ATOM).contains(&kind)
    }

    fn furniture(&self) -> [Atom; 2] {
        [self.atoms._NET_WM_WINDOW_TYPE_DESKTOP, self.atoms._NET_WM_WINDOW_TYPE_DOCK]
    }

    /// Returns once the background and the panel are there.
    pub fn await_desktop(&self) -> Result<()> {
        while !self.furniture().iter().all(|kind| self.stack().iter().any(|window| self.is_of_type(*window, *kind))) {
            self.x.get_input_focus()?.reply()?;
            std::thread::sleep(8 * STEP);
        }
        Ok(())
    }

    pub fn windows(&self) -> Result<Vec<Window>> {
        let (active, screen) = (self.active_window(), self.size()?);
        let describe = |id| {
            let size = self.x.get_geometry(id).ok()?.reply().ok()?;
            let place = self.x.translate_coordinates(id, self.root, 0, 0).ok()?.reply().ok()?;
            let start = [place.dst_x, place.dst_y].map(i64::from);
            let titles = [self.atoms._NET_WM_NAME, AtomEnum::WM_NAME.into()].into_iter().map(|it| self.text(id, it));
            let states = self.numbers(id, self.atoms._NET_WM_STATE, AtomEnum::ATOM);
            Some(Window {
                id,
                title: { titles }.find(|title| !title.is_empty()).unwrap_or_default(),
                program: self.text(id, AtomEnum::WM_CLASS).split('\0').nth(1).unwrap_or_default().to_owned(),
                area: Area::between(
                    start,
                    [start[0] + i64::from(size.width), start[1] + i64::from(size.height)],
                    screen,
                ),
                is_active: id == active,
                is_minimized: states.contains(&self.atoms._NET_WM_STATE_HIDDEN),
            })
        };
        let is_a_programs = |window: &u32| !self.furniture().iter().any(|kind| self.is_of_type(*window, *kind));
        Ok(self.stack().into_iter().rev().filter(is_a_programs).filter_map(describe).collect())
    }

    pub fn launch(&self, argv: &[String]) -> Result<Launched> {
        let (before, (program, arguments)) = (self.stack(), argv.split_first().context("no program is named")?);
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => return Ok(Launched::Failed(format!("{program}: {error}"))),
        };
        let (last_words, (report, ended)) = (keep_the_end(child.stderr.take().context("no pipe")?), mpsc::channel());
        std::thread::spawn(move || report.send(child.wait()));

        let outcome = crate::settling::unless_at_rest(|| {
            if let Ok(Ok(status)) = ended.try_recv()
                && !status.success()
            {
                std::thread::sleep(STEP);
                let said = String::from_utf8_lossy(&last_words.lock().unwrap()).into_owned();
                return Some(Launched::Failed(format!("{status}\n{}", said.trim_end())));
            }
            self.stack().iter().find(|window| !before.contains(window))?;
            self.windows().ok()?.into_iter().find(|window| !before.contains(&window.id)).map(Launched::Opened)
        });
        if let Some(Launched::Opened(_)) = outcome {
            // So the next action's keys find it ready.
            let _ = (self.settle(), self.await_reader());
        }
        Ok(outcome.unwrap_or(Launched::NoWindow))
    }
}

/// Reads for as long as the program writes, so that it is never held up.
fn keep_the_end(mut output: impl Read + Send + 'static) -> Arc<Mutex<Vec<u8>>> {
    let kept = Arc::<Mutex<Vec<u8>>>::default();
    let (shared, mut chunk) = (kept.clone(), [0; 4096]);
    std::thread::spawn(move || {
        while let Ok(length @ 1..) = output.read(&mut chunk) {
            let mut kept = shared.lock().unwrap();
            kept.extend(&chunk[..length]);
            let surplus = kept.len().saturating_sub(KEPT_BYTES);
            kept.drain(..surplus);
        }
    });
    kept
}
