//! What a template needs besides the browser's packages. No image holds it, so any image with the browser will do.

use std::collections::BTreeMap;
use std::path::Path;

use rigs_crds::Engine;
use rigs_protocol::browser::{FOLDER, START, START_PAGE};
use rigs_protocol::exec::Exec;

const TRUST: &str = include_str!("../guest/trust.sh");

/// Makes the guest's browsers trust the host's certificate authorities, and this one, in PEM, unless it is empty.
pub fn trust(authority: &str) -> Exec {
    let (user, env) = (Some("0".to_owned()), [("AUTHORITY".to_owned(), authority.to_owned())].into());
    Exec { user, env, ..Exec::new(["sh", "-c", TRUST]) }
}

/// What keeps Chromium and Firefox from calling home, on a desktop too.
pub const QUIET: [(&str, &str); 2] = [
    ("/etc/rigs/quiet.sh", include_str!("../guest/quiet.sh")),
    ("/etc/rigs/quiet.prefs", include_str!("../guest/quiet.prefs")),
];

/// By their paths.
pub fn files(engine: Engine) -> BTreeMap<String, String> {
    let common = [(START, include_str!("../guest/start.sh")), (START_PAGE, include_str!("../guest/start.html"))];
    let own: &[_] = match engine {
        Engine::Chromium => &[("engine.sh", include_str!("../guest/chromium.sh"))],
        Engine::Firefox => &[
            ("engine.sh", include_str!("../guest/firefox.sh")),
            ("firefox.prefs", include_str!("../guest/firefox.prefs")),
            ("/usr/lib/firefox-esr/defaults/pref/rigs.js", include_str!("../guest/autoconfig.prefs")),
            ("/usr/lib/firefox-esr/reseed.js", include_str!("../guest/reseed.js")),
        ],
        Engine::Webkit => &[
            ("engine.sh", include_str!("../guest/webkit.sh")),
            ("webkit.py", include_str!("../guest/webkit.py")),
            ("console.js", include_str!("../guest/console.js")),
        ],
    };
    common
        .iter()
        .chain(own)
        .chain(&QUIET)
        .map(|(name, content)| (Path::new(FOLDER).join(name).display().to_string(), content.to_string()))
        .collect()
}

/// For a template's key: the files, and what sets up the session that the template holds.
pub fn fingerprint(engine: Engine) -> String {
    format!("{:?} {TRUST} {}", files(engine), crate::state::FORMAT)
}
