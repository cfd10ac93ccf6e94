//! The clipboard, the primary selection and what is being dragged.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, ensure};
use rigs_protocol::desktop::{LONGEST_SELECTION, Selection};
use x11_clipboard::Clipboard;
use x11_clipboard::error::Error;
use x11rb::protocol::xproto::ConnectionExt;

use crate::display::Display;

const PATIENCE: Duration = Duration::from_secs(15);

pub struct Selections(Mutex<Clipboard>);

impl Selections {
    pub fn new() -> Result<Self> {
        Ok(Self(Clipboard::new()?.into()))
    }

    /// Empty if it has no owner, or holds no text.
    pub fn read(&self, display: &Display, selection: Selection) -> Result<String> {
        let clipboard = self.0.lock().unwrap();
        let (atoms, text) = (&clipboard.getter.atoms, display.atoms.UTF8_STRING);
        let (name, targets) = match selection {
            Selection::Clipboard => (atoms.clipboard, [text, display.atoms.URI_LIST]),
            Selection::Primary => (atoms.primary, [text, display.atoms.URI_LIST]),
            Selection::Drag => (display.atoms.XdndSelection, [display.atoms.URI_LIST, text]),
        };
        if display.x.get_selection_owner(name)?.reply()?.owner == x11rb::NONE {
            return Ok(String::new());
        }
        for target in targets {
            let content = match clipboard.load(name, target, atoms.property, PATIENCE) {
                Err(Error::UnexpectedType(_)) => continue,
                Err(Error::Timeout) => anyhow::bail!("the program that holds it does not answer"),
                content => content?,
            };
            ensure!(
                content.len() <= LONGEST_SELECTION,
                "it holds over {} MiB; paste it into a file",
                LONGEST_SELECTION >> 20
            );
            if !content.is_empty() {
                return Ok(String::from_utf8_lossy(&content).into_owned());
            }
        }
        Ok(String::new())
    }

    pub fn write(&self, text: String) -> Result<()> {
        let clipboard = self.0.lock().unwrap();
        Ok(clipboard.store(clipboard.setter.atoms.clipboard, clipboard.setter.atoms.utf8_string, text)?)
    }
}
