//! Reading the clipboard, the primary selection and what is being dragged.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use percent_encoding::percent_decode_str;
use rigs_protocol::clip::Clip;
use rigs_protocol::desktop::Selection;
use x11_clipboard::Clipboard;
use x11_clipboard::error::Error;
use x11rb::protocol::xproto::{Atom, AtomEnum, ConnectionExt};

use crate::display::Display;

const PATIENCE: Duration = Duration::from_secs(15);

pub struct Selections(Mutex<Clipboard>);

/// `None` unless all are local files.
fn paths_in(uri_list: &str) -> Option<Vec<String>> {
    let uris =
        uri_list.lines().map(|line| line.trim_end_matches('\0')).filter(|it| !it.is_empty() && !it.starts_with('#'));
    uris.map(|uri| Some(percent_decode_str(uri.strip_prefix("file://")?).decode_utf8_lossy().into_owned())).collect()
}

impl Selections {
    pub fn new() -> Result<Self> {
        Ok(Self(Clipboard::new()?.into()))
    }

    /// Its content under the first of the targets that it has. `None` if it has none of them, or no owner.
    fn first_of(&self, display: &Display, selection: Selection, targets: &[Atom]) -> Result<Option<(Atom, Vec<u8>)>> {
        let name = match selection {
            Selection::Clipboard => display.atoms.CLIPBOARD,
            Selection::Primary => AtomEnum::PRIMARY.into(),
            Selection::Drag => display.atoms.XdndSelection,
        };
        if display.x.get_selection_owner(name)?.reply()?.owner == x11rb::NONE {
            return Ok(None);
        }
        let clipboard = self.0.lock().unwrap();
        for target in targets {
            match clipboard.load(name, *target, clipboard.getter.atoms.property, PATIENCE) {
                Ok(content) if !content.is_empty() => return Ok(Some((*target, content))),
                Ok(_) | Err(Error::UnexpectedType(_)) => {}
                Err(Error::Timeout) => bail!("the program that holds it does not answer"),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(None)
    }

    pub fn text(&self, display: &Display, selection: Selection) -> Result<String> {
        let (text, uris) = (display.atoms.UTF8_STRING, display.atoms.URI_LIST);
        let targets = if matches!(selection, Selection::Drag) { [uris, text] } else { [text, uris] };
        let (_, content) = self.first_of(display, selection, &targets)?.unwrap_or_default();
        let text = String::from_utf8_lossy(&content).into_owned();
        Clip::Text(text.clone()).checked().map(|_| text).map_err(|limit| anyhow!(limit))
    }

    /// Text comes before a picture, since a spreadsheet offers its cells as both.
    pub fn clip(&self, display: &Display, selection: Selection) -> Result<Clip> {
        let atoms = &display.atoms;
        let clip =
            match self.first_of(display, selection, &[atoms.URI_LIST, atoms.UTF8_STRING, atoms.PNG, atoms.JPEG])? {
                None => Clip::Empty,
                Some((target, bytes)) if target == atoms.PNG => Clip::Png(bytes),
                Some((target, bytes)) if target == atoms.JPEG => Clip::Jpeg(bytes),
                Some((target, bytes)) => {
                    let text = String::from_utf8_lossy(&bytes).into_owned();
                    paths_in(&text).filter(|_| target == atoms.URI_LIST).map_or(Clip::Text(text), Clip::Files)
                }
            };
        clip.checked().map_err(|limit| anyhow!(limit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_uris_is_files_only_if_all_are() {
        assert_eq!(paths_in("# two\r\nfile:///a%20b\r\nfile:///%C3%A9\r\n\0").unwrap(), ["/a b", "/é"]);
        assert_eq!(paths_in("file:///a\r\nhttps://shop.test/"), None);
    }
}
