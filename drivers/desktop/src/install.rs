//! What a template needs besides the desktop's packages. No image holds it, so it can change without a new image.

use std::collections::BTreeMap;

use rigs_protocol::desktop::{DISPLAY_SCRIPT, SESSION_SCRIPT};

/// Raised when these files, or the helper, need something else of an image. `recipes/desktop.sh` writes it.
pub const FORMAT: u32 = 1;
pub const FORMAT_FILE: &str = "/etc/rigs/desktop-format";

macro_rules! from_guest {
    ($($path:expr => $name:literal,)*) => { [$(($path, include_str!(concat!("../guest/", $name)))),*] };
}

/// By their paths.
pub fn files() -> BTreeMap<String, String> {
    let files = from_guest![
        DISPLAY_SCRIPT => "display.sh",
        SESSION_SCRIPT => "session.sh",
        "/etc/rigs/desktop/xorg.conf" => "xorg.conf",
        "/etc/xdg/xfce4/panel/default.xml" => "panel.xml",
        "/etc/xdg/xfce4/xfconf/xfce-perchannel-xml/xfce4-desktop.xml" => "background.xml",
        "/etc/xdg/xfce4/xfconf/xfce-perchannel-xml/xsettings.xml" => "xsettings.xml",
        "/etc/chromium.d/rigs" => "chromium.sh",
        // The usual new tab asks the search engine for its page, and the gate would report that.
        "/etc/chromium/policies/managed/rigs.json" => "chromium.json",
        "/etc/firefox/policies/policies.json" => "firefox.json",
        "/usr/local/bin/webkit" => "webkit.sh",
        "/usr/local/share/applications/webkit.desktop" => "webkit.desktop",
    ];
    files.into_iter().chain(rigs_browser::QUIET).map(|(path, content)| (path.to_owned(), content.to_owned())).collect()
}
