//! What a template needs besides the browser's packages. No image holds it, so any image with the browser will do.

use std::collections::BTreeMap;

use rigs_crds::Engine;
use rigs_protocol::browser::{START, START_PAGE};

pub const TRUST: &str = "trust.sh";

pub fn files(engine: Engine) -> BTreeMap<String, String> {
    let common = [
        (START, include_str!("../guest/start.sh")),
        (START_PAGE, include_str!("../guest/start.html")),
        (TRUST, include_str!("../guest/trust.sh")),
    ];
    let own: &[_] = match engine {
        Engine::Chromium => &[("engine.sh", include_str!("../guest/chromium.sh"))],
        Engine::Firefox => &[
            ("engine.sh", include_str!("../guest/firefox.sh")),
            ("firefox.prefs", include_str!("../guest/firefox.prefs")),
        ],
        Engine::Webkit => &[
            ("engine.sh", include_str!("../guest/webkit.sh")),
            ("webkit.py", include_str!("../guest/webkit.py")),
            ("console.js", include_str!("../guest/console.js")),
        ],
    };
    common.iter().chain(own).map(|(name, content)| (name.to_string(), content.to_string())).collect()
}

/// For a template's key: the files, and what sets up the session that the template holds.
pub fn fingerprint(engine: Engine) -> String {
    format!("{:?} {}", files(engine), crate::state::FORMAT)
}
