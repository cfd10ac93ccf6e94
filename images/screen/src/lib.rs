//! The screen helper: an ordinary X client, run as the desktop's user, that answers the host's [`Ask`]s.
//!
//! It makes no input. It only says which keys would type a text, and when X has taken what the hypervisor sent.

mod capture;
mod display;
mod frames;
mod keymap;
mod offering;
mod selections;
mod settling;
mod size;
mod windows;

use std::io::Write;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rigs_protocol::Reply;
use rigs_protocol::clip::Clip;
use rigs_protocol::desktop::{Ask, LONGEST_ANSWER, Pixels, SOCKET};
use rigs_protocol::frame::{self, Frame};
use serde::Serialize;

use crate::display::Display;
use crate::keymap::Spares;
use crate::offering::Owner;
use crate::selections::Selections;

struct Helper {
    display: Display,
    spares: Mutex<Spares>,
    selections: Selections,
    owner: Arc<Owner>,
    /// The name of the last picture for a model.
    last_still: Mutex<Option<u64>>,
}

/// Waits for X, and does what must come before the desktop's programs.
pub fn prepare() -> Result<()> {
    let display = Display::open()?;
    display.restore_size();
    display.clear_spare_keys()
}

/// Serves until X ends.
pub fn serve() -> Result<()> {
    let (display, selections) = (Display::open()?, Selections::new()?);
    let owner = Owner::start(display.atoms)?;
    let helper: &Helper = Box::leak(Box::new(Helper {
        display,
        spares: Mutex::default(),
        selections,
        owner,
        last_still: Mutex::default(),
    }));
    let events = helper.display.subscribe()?;
    std::thread::spawn(move || {
        let Err(error) = helper.display.follow(events);
        eprintln!("the display is gone: {error:#}");
        std::process::exit(1)
    });
    helper.display.await_desktop()?;
    for line in UnixListener::bind(SOCKET)?.incoming().flatten() {
        std::thread::spawn(move || helper.answer(line));
    }
    Ok(())
}

impl Helper {
    fn answer(&self, mut line: UnixStream) -> Result<()> {
        let Self { display, spares, selections, owner, last_still } = self;
        match Frame::read(&mut line, frame::TO_GUEST)?.parse()? {
            Ask::State { events } => reply(&line, display.state_after(events)),
            Ask::Capture(capture) => {
                let has_settled = display.settle();
                match display.still(&mut last_still.lock().unwrap(), capture) {
                    Ok((part, bytes)) => reply(&line, Ok(Pixels { part, bytes: &bytes, has_settled })),
                    Err(error) => reply::<()>(&line, Err(error)),
                }
            }
            Ask::Settle => reply(&line, Ok(_ = display.settle())),
            Ask::Rest => reply(&line, Ok(_ = settling::unless_at_rest(|| None::<()>))),
            Ask::Strokes(keysyms) => reply(&line, display.strokes(&mut spares.lock().unwrap(), &keysyms)),
            Ask::Resize(size) => reply(&line, display.resize(size)),
            Ask::Read(selection) => reply(&line, selections.text(display, selection)),
            Ask::ReadClip(selection) => reply(&line, selections.clip(display, selection)),
            Ask::WriteClipboard(text) => reply(&line, owner.offer(Clip::Text(text))),
            Ask::Offer => {
                reply(&line, Ok(()))?;
                let clip = Frame::read(&mut line, LONGEST_ANSWER)?.parse()?;
                reply(&line, owner.offer(clip))
            }
            Ask::Windows => reply(&line, display.windows()),
            Ask::Launch(argv) => reply(&line, display.launch(&argv)),
            Ask::Watch(bounds) => frames::stream(display, bounds, &line),
        }
    }
}

fn reply<T: Serialize>(mut line: &UnixStream, outcome: Result<T>) -> Result<()> {
    let reply: Reply<T> = outcome.map_err(|error| format!("{error:#}"));
    Ok(line.write_all(&frame::encode(&reply))?)
}
