//! Owning the clipboard. Programs want files in different forms, so one clip is offered under several targets.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rigs_protocol::clip::Clip;
use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::xproto::{
    Atom, AtomEnum, ConnectionExt as _, CreateWindowAux, EventMask, PropMode, SELECTION_NOTIFY_EVENT,
    SelectionNotifyEvent, SelectionRequestEvent, Window, WindowClass,
};
use x11rb::rust_connection::RustConnection;
use x11rb::wrapper::ConnectionExt as _;
use x11rb::{CURRENT_TIME, NONE};

use crate::display::Atoms;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub struct Owner {
    x: RustConnection,
    window: Window,
    atoms: Atoms,
    offered: Mutex<Vec<(Atom, Vec<u8>)>>,
}

impl Owner {
    pub fn start(atoms: Atoms) -> Result<Arc<Self>> {
        let (x, _) = RustConnection::connect(None)?;
        let (window, root) = (x.generate_id()?, x.setup().roots[0].root);
        x.create_window(0, window, root, 0, 0, 1, 1, 0, WindowClass::INPUT_ONLY, 0, &CreateWindowAux::new())?
            .check()?;
        let owner = Arc::new(Self { x, window, atoms, offered: Mutex::default() });
        let serving = owner.clone();
        std::thread::spawn(move || {
            while let Ok(event) = serving.x.wait_for_event() {
                if let Event::SelectionRequest(request) = event {
                    // The program that asked may be gone.
                    let _ = serving.answer(request);
                }
            }
        });
        Ok(owner)
    }

    pub fn offer(&self, clip: Clip) -> Result<()> {
        let atoms = &self.atoms;
        *self.offered.lock().unwrap() = match clip {
            Clip::Empty => Vec::new(),
            Clip::Text(text) => vec![(atoms.UTF8_STRING, text.into())],
            Clip::Png(bytes) => vec![(atoms.PNG, bytes)],
            Clip::Jpeg(bytes) => vec![(atoms.JPEG, bytes)],
            Clip::Files(paths) => {
                let uris: Vec<_> =
                    paths.iter().map(|it| format!("file://{}", utf8_percent_encode(it, ESCAPED))).collect();
                vec![
                    (atoms.URI_LIST, (uris.join("\r\n") + "\r\n").into()),
                    (atoms.COPIED_FILES, format!("copy\n{}", uris.join("\n")).into()),
                    (atoms.UTF8_STRING, paths.join("\n").into()),
                ]
            }
        };
        Ok(self.x.set_selection_owner(self.window, atoms.CLIPBOARD, CURRENT_TIME)?.check()?)
    }

    fn answer(
        &self,
        SelectionRequestEvent { time, requestor, selection, target, mut property, .. }: SelectionRequestEvent,
    ) -> Result<()> {
        let offered = self.offered.lock().unwrap();
        if target == self.atoms.TARGETS {
            let targets: Vec<_> = offered.iter().map(|(target, _)| *target).chain([target]).collect();
            self.x.change_property32(PropMode::REPLACE, requestor, property, AtomEnum::ATOM, &targets)?;
        } else if let Some((_, bytes)) = offered.iter().find(|(offered, _)| *offered == target) {
            // The largest clip fits one request.
            self.x.change_property8(PropMode::REPLACE, requestor, property, target, bytes)?;
        } else {
            property = NONE;
        }
        let notice = SelectionNotifyEvent {
            response_type: SELECTION_NOTIFY_EVENT,
            sequence: 0,
            time,
            requestor,
            selection,
            target,
            property,
        };
        self.x.send_event(false, requestor, EventMask::NO_EVENT, notice)?;
        Ok(self.x.flush()?)
    }
}
