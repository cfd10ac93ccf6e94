//! What the host asks of a desktop's screen helper. Each [`Ask`] has its own stream, and gets one [`crate::Reply`].

use serde::{Deserialize, Serialize};

use crate::picture::{Area, Size};

/// Becomes the X server.
pub const DISPLAY_SCRIPT: &str = "/etc/rigs/desktop/display.sh";
/// Starts the desktop, and becomes the helper.
pub const SESSION_SCRIPT: &str = "/etc/rigs/desktop/session.sh";
/// The folder for the session's sockets.
pub const RUNTIME_FOLDER: &str = "/run/desktop";
/// The helper listens here, once the desktop is up.
pub const SOCKET: &str = "/run/desktop/screen";

/// The largest answer: a picture for a model, a frame or a selection.
pub const LONGEST_ANSWER: usize = 16 << 20;

#[derive(Debug, Deserialize, Serialize)]
pub enum Ask {
    /// Answered with a [`State`], once X has taken this many input events since it started.
    State {
        events: u64,
    },
    /// Answered with [`Pixels`], once the screen has settled.
    Capture(Capture),
    /// Answered once the programs have reacted to what came before.
    Settle,
    /// Answered once nothing has run for a while.
    Rest,
    /// Answered with a [`Stroke`] for each of the first keysyms: for as many as the keyboard can hold at once.
    Strokes(Vec<u32>),
    Resize(Size),
    /// Answered with its text.
    Read(Selection),
    WriteClipboard(String),
    /// Answered with the [`Window`]s, topmost first.
    Windows,
    /// Answered with a [`Launched`].
    Launch(Vec<String>),
    /// Answered with a [`Patch`] of a picture within this size, and with the next for each byte that the host sends.
    Watch(Size),
    /// Answered with a [`crate::clip::Clip`].
    ReadClip(Selection),
    /// Answered twice: for the host to send a clip, which may be larger than a request, and once the clipboard has it.
    Offer,
}

/// A picture of `area`, scaled to `size`.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Capture {
    pub area: Area,
    pub size: Size,
    /// The host's name for this picture.
    pub name: u64,
    /// A picture of the same area and size that the host has. If it was the last, only what has changed is sent.
    pub known: Option<u64>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Selection {
    Clipboard,
    Primary,
    Drag,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct State {
    pub size: Size,
    pub pointer: [u32; 2],
    pub events: u64,
    pub is_left_button_down: bool,
    pub has_caps_lock: bool,
    /// By their Linux codes.
    pub keys_down: Vec<u8>,
}

/// Rows from the top, with four bytes to a pixel: blue, green, red and one unused.
#[derive(Deserialize, Serialize)]
pub struct Pixels<'a> {
    /// Which part of the picture they are.
    pub part: Area,
    #[serde(with = "serde_bytes")]
    pub bytes: &'a [u8],
    pub has_settled: bool,
}

/// What has changed of a viewer's picture. After a change of size it is all of it.
#[derive(Deserialize, Serialize)]
pub struct Patch {
    pub whole: Size,
    pub corner: [u32; 2],
    #[serde(with = "serde_bytes")]
    pub jpeg: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Stroke {
    /// Its Linux code.
    pub key: u8,
    pub is_shifted: bool,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Window {
    pub id: u32,
    pub title: String,
    pub program: String,
    /// The part of it that is on the screen, without its frame.
    pub area: Area,
    pub is_active: bool,
    pub is_minimized: bool,
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Launched {
    Opened(Window),
    /// It runs, or has ended well, and no new window has come.
    NoWindow,
    /// With the end of what it wrote to standard error.
    Failed(String),
}

pub const SHIFT: u8 = 42;
pub const CAPS_LOCK: u8 = 58;

/// Up to here, a key's Linux code is also its scan code, which QEMU takes.
const LAST_PLAIN_KEY: u8 = 88;

/// The Linux codes and QEMU's names of the other keys that a desktop needs.
const EXTENDED_KEYS: [(u8, &str); 19] = [
    (96, "kp_enter"),
    (97, "ctrl_r"),
    (98, "kp_divide"),
    (99, "sysrq"),
    (100, "alt_r"),
    (102, "home"),
    (103, "up"),
    (104, "pgup"),
    (105, "left"),
    (106, "right"),
    (107, "end"),
    (108, "down"),
    (109, "pgdn"),
    (110, "insert"),
    (111, "delete"),
    (119, "pause"),
    (125, "meta_l"),
    (126, "meta_r"),
    (127, "compose"),
];

/// Keys that nothing misses. The helper gives them whatever characters the layout lacks.
pub const SPARE_KEYS: [(u8, &str); 23] = [
    (128, "stop"),
    (129, "again"),
    (130, "props"),
    (131, "undo"),
    (132, "front"),
    (133, "copy"),
    (134, "open"),
    (135, "paste"),
    (136, "find"),
    (137, "cut"),
    (138, "help"),
    (140, "calculator"),
    (155, "mail"),
    (156, "ac_bookmarks"),
    (157, "computer"),
    (158, "ac_back"),
    (159, "ac_forward"),
    (163, "audionext"),
    (164, "audioplay"),
    (165, "audioprev"),
    (166, "audiostop"),
    (172, "ac_home"),
    (173, "ac_refresh"),
];

pub enum QemuKey {
    Number(u8),
    Name(&'static str),
}

/// `None` for a key that the hypervisor cannot press.
pub fn qemu_key(code: u8) -> Option<QemuKey> {
    match code {
        1..=83 | 86..=LAST_PLAIN_KEY => Some(QemuKey::Number(code)),
        _ => EXTENDED_KEYS.iter().chain(&SPARE_KEYS).find(|row| row.0 == code).map(|row| QemuKey::Name(row.1)),
    }
}
