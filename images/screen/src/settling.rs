//! Telling when the programs have reacted: nothing is being drawn, and nothing wants to run.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{AtomEnum, ClientMessageEvent, ConnectionExt, EventMask};

use crate::display::Display;

const STEP: Duration = Duration::from_millis(8);
/// Programs put off drawing until their next frame, which is at most two sixtieths of a second away.
const REST: Duration = Duration::from_millis(40);
/// Work that draws nothing for this long is not a reaction.
const STILLNESS: Duration = Duration::from_millis(1200);
const LONGEST: Duration = Duration::from_millis(2500);
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(45);
/// An emulated browser takes long to show a window.
const TIME_TO_START: Duration = Duration::from_secs(90);
/// A program that has left the processors idle for this long is not still starting.
const TIME_AT_REST: Duration = Duration::from_millis(1500);

/// The caller is the one task that is always running.
fn is_anything_running() -> bool {
    std::fs::read_to_string("/proc/loadavg").is_ok_and(|load| !load.contains(" 1/"))
}

/// Polls for as long as anything is at work.
pub fn unless_at_rest<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let (began, mut last_busy) = (Instant::now(), Instant::now());
    while began.elapsed() < TIME_TO_START && last_busy.elapsed() < TIME_AT_REST {
        sleep(3 * STEP);
        if is_anything_running() {
            last_busy = Instant::now();
        }
        if let Some(found) = probe() {
            return Some(found);
        }
    }
    None
}

impl Display {
    /// False if the screen kept changing.
    pub fn settle(&self) -> bool {
        let began = Instant::now();
        // The agent that passed the question on may still be running.
        while began.elapsed() < STEP && self.seen().last_stir.elapsed() >= STILLNESS {
            if !is_anything_running() {
                return true;
            }
            sleep(STEP / 8);
        }
        let mut last_busy = Instant::now();
        while began.elapsed() < LONGEST {
            sleep(STEP);
            if is_anything_running() {
                last_busy = Instant::now();
            }
            let still_for = self.seen().last_stir.max(began).elapsed();
            if still_for.min(last_busy.elapsed()) >= REST || still_for >= STILLNESS {
                return true;
            }
        }
        false
    }

    /// Returns once the program with the focus has read all the keys that it was sent.
    pub fn await_reader(&self) -> Result<()> {
        let (atoms, window) = (&self.atoms, self.active_window());
        if !self.numbers(window, atoms.WM_PROTOCOLS, AtomEnum::ATOM).contains(&atoms._NET_WM_PING) {
            self.settle();
            return Ok(());
        }
        let stamp = self.seen().last_pong.wrapping_add(1);
        let ping = ClientMessageEvent::new(32, window, atoms.WM_PROTOCOLS, [atoms._NET_WM_PING, stamp, window, 0, 0]);
        self.x.send_event(false, window, EventMask::NO_EVENT, ping)?;
        self.x.flush()?;
        let began = Instant::now();
        // The keys may have closed the window.
        while !self.until(Duration::from_millis(200), |seen| seen.last_pong == stamp) && self.active_window() == window
        {
            anyhow::ensure!(began.elapsed() < TIME_TO_CATCH_UP, "the program with the focus does not read its keys");
        }
        Ok(())
    }
}
