//! The connection to X, and what its events have said so far.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rigs_protocol::desktop::State;
use rigs_protocol::picture::Size;
use x11rb::connection::Connection;
use x11rb::protocol::damage::{ConnectionExt as _, ReportLevel};
use x11rb::protocol::xinput::{self, ConnectionExt as _, XIEventMask};
use x11rb::protocol::xproto::{ChangeWindowAttributesAux, ConnectionExt as _, EventMask, KeyButMask, Window};
use x11rb::protocol::{Event, xfixes};
use x11rb::rust_connection::RustConnection;

/// X numbers keys from here, and Linux from 0.
pub const KEYCODE_OFFSET: u8 = 8;
/// For X to take an event, in an emulated guest on a busy host.
const TIME_FOR_INPUT: Duration = Duration::from_secs(20);

x11rb::atom_manager! {
    pub Atoms: AtomsCookie {
        CLIPBOARD,
        TARGETS,
        UTF8_STRING,
        WM_PROTOCOLS,
        _NET_ACTIVE_WINDOW,
        _NET_CLIENT_LIST_STACKING,
        _NET_WM_NAME,
        _NET_WM_PING,
        _NET_WM_STATE,
        _NET_WM_STATE_HIDDEN,
        _NET_WM_WINDOW_TYPE,
        _NET_WM_WINDOW_TYPE_DESKTOP,
        _NET_WM_WINDOW_TYPE_DOCK,
        XdndSelection,
        URI_LIST: b"text/uri-list",
        COPIED_FILES: b"x-special/gnome-copied-files",
        PNG: b"image/png",
        JPEG: b"image/jpeg",
    }
}

/// Two corners.
pub type Bounds = [[i64; 2]; 2];

pub struct Display {
    pub x: RustConnection,
    pub root: Window,
    pub atoms: Atoms,
    seen: Mutex<Seen>,
    changed: Condvar,
}

pub struct Seen {
    pub events: u64,
    /// The last drawing or input.
    pub last_stir: Instant,
    /// The stamp of the last ping that came back.
    pub last_pong: u32,
    /// What has been drawn since each viewer's thread last looked, and under `None` since the last still.
    pub unseen: HashMap<Option<ThreadId>, Option<Bounds>>,
}

fn connect() -> RustConnection {
    loop {
        match RustConnection::connect(None) {
            Ok((x, _)) => return x,
            Err(_) => std::thread::sleep(Duration::from_millis(50)),
        }
    }
}

impl Display {
    /// Waits for X to start.
    pub fn open() -> Result<Self> {
        let x = connect();
        let (root, atoms) = (x.setup().roots[0].root, Atoms::new(&x)?.reply()?);
        let seen = Seen { events: 0, last_stir: Instant::now(), last_pong: 0, unseen: HashMap::new() };
        Ok(Self { x, root, atoms, seen: seen.into(), changed: Condvar::new() })
    }

    /// Events have a connection of their own: mixed with large replies, they have been seen to wedge it.
    pub fn subscribe(&self) -> Result<RustConnection> {
        let x = connect();
        xfixes::query_version(&x, 5, 0)?.reply()?;
        x.damage_query_version(1, 1)?.reply()?;
        x.damage_create(x.generate_id()?, self.root, ReportLevel::BOUNDING_BOX)?.check()?;
        // From 2.1 on, raw events come whoever has a grab.
        x.xinput_xi_query_version(2, 2)?.reply()?;
        let keys = XIEventMask::RAW_KEY_PRESS | XIEventMask::RAW_KEY_RELEASE;
        let pointer = XIEventMask::RAW_BUTTON_PRESS | XIEventMask::RAW_BUTTON_RELEASE | XIEventMask::RAW_MOTION;
        let mask = xinput::EventMask { deviceid: xinput::Device::ALL_MASTER.into(), mask: vec![keys | pointer] };
        x.xinput_xi_select_events(self.root, &[mask])?.check()?;
        // That is where programs answer a ping.
        let notices = ChangeWindowAttributesAux::new().event_mask(EventMask::SUBSTRUCTURE_NOTIFY);
        x.change_window_attributes(self.root, &notices)?.check()?;
        Ok(x)
    }

    pub fn follow(&self, events: RustConnection) -> Result<!> {
        loop {
            match events.wait_for_event()? {
                Event::DamageNotify(notice) => {
                    // Before a viewer looks, or what is drawn in between would be in neither frame.
                    events.damage_subtract(notice.damage, x11rb::NONE, x11rb::NONE)?.check()?;
                    let start = [notice.area.x, notice.area.y].map(i64::from);
                    let end = [start[0] + i64::from(notice.area.width), start[1] + i64::from(notice.area.height)];
                    let mut seen = self.seen();
                    seen.last_stir = Instant::now();
                    for unseen in seen.unseen.values_mut() {
                        let [from, to] = unseen.unwrap_or([start, end]);
                        *unseen =
                            Some([[0, 1].map(|it| from[it].min(start[it])), [0, 1].map(|it| to[it].max(end[it]))]);
                    }
                }
                Event::XinputRawKeyPress(_)
                | Event::XinputRawKeyRelease(_)
                | Event::XinputRawButtonPress(_)
                | Event::XinputRawButtonRelease(_)
                | Event::XinputRawMotion(_) => {
                    let mut seen = self.seen();
                    (seen.events, seen.last_stir) = (seen.events + 1, Instant::now());
                }
                Event::ClientMessage(message) if message.data.as_data32()[0] == self.atoms._NET_WM_PING => {
                    self.seen().last_pong = message.data.as_data32()[1];
                }
                _ => continue,
            }
            self.changed.notify_all();
        }
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }

    /// False if the time ran out.
    pub fn until(&self, patience: Duration, holds: impl Fn(&Seen) -> bool) -> bool {
        !self.changed.wait_timeout_while(self.seen(), patience, |seen| !holds(seen)).unwrap().1.timed_out()
    }

    pub fn size(&self) -> Result<Size> {
        let root = self.x.get_geometry(self.root)?.reply()?;
        Ok([root.width, root.height].map(u32::from))
    }

    pub fn state_after(&self, events: u64) -> Result<State> {
        ensure!(self.until(TIME_FOR_INPUT, |seen| seen.events >= events), "the display takes no input");
        let (pointer, keys) = (self.x.query_pointer(self.root)?, self.x.query_keymap()?);
        let (size, pointer, keys) = (self.size()?, pointer.reply()?, keys.reply()?.keys);
        let is_down = |code: &u8| keys[usize::from(code / 8)] >> (code % 8) & 1 == 1;
        Ok(State {
            size,
            pointer: [pointer.root_x, pointer.root_y].map(|it| it.max(0) as u32),
            events: self.seen().events,
            is_left_button_down: pointer.mask.contains(KeyButMask::BUTTON1),
            has_caps_lock: pointer.mask.contains(KeyButMask::LOCK),
            keys_down: (KEYCODE_OFFSET..=u8::MAX).filter(is_down).map(|code| code - KEYCODE_OFFSET).collect(),
        })
    }
}
