//! `mobile_use` and `ios_use`. Each variant's comment is what a model reads about it.

mod fields;

pub use fields::{AndroidKey, App, IosKey, Link, Orientation};
use rigs_crds::{ActionClass, Surface};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::browser::Ref;
use crate::screen::{Between, Coordinate, Seconds, Space};
use crate::{Content, Effect, Typed, Verbs};

const CLASSES: &[ActionClass] = &[
    ActionClass::EnclosureControl,
    ActionClass::NetworkEgress,
    ActionClass::ProcessSpawn,
    ActionClass::PackageInstall,
    ActionClass::HostAccess,
];
const COMMON_FIELDS: &[&str] = &["ref", "coordinate", "space"];

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Touch {
    pub r#ref: Option<Ref>,
    pub coordinate: Option<Coordinate>,
    pub space: Option<Space>,
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Swipe {
    pub start_coordinate: Coordinate,
    pub coordinate: Coordinate,
    pub space: Option<Space>,
    pub duration_ms: Option<Between<50, 5000>>,
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    pub argv: Vec<String>,
    pub timeout: Option<Between<1, 3600>>,
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Android {
    /// -
    Tap(Touch),
    /// -
    LongPress(Touch),
    /// -
    Swipe(Swipe),
    /// ASCII only.
    Type { text: Typed },
    /// Such as back, home, recents, enter or KEYCODE_A.
    Key { text: AndroidKey },
    /// -
    Screenshot {},
    /// Text, and controls with refs.
    UiDump { part: Option<usize> },
    /// Seconds.
    Wait { duration: Seconds<0, 60> },
    /// portrait or landscape.
    Rotate { orientation: Orientation },
    /// In the worktree.
    InstallApk { path: String },
    /// A package.
    StartApp { app: App },
    /// -
    StopApp { app: App },
    /// -
    ClearAppData { app: App },
    /// -
    UninstallApp { app: App },
    /// -
    OpenUrl { url: Link },
    /// -
    Shell(Command),
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Ios {
    /// -
    Tap(Touch),
    /// -
    LongPress(Touch),
    /// -
    Swipe(Swipe),
    /// -
    Type { text: Typed },
    /// Such as enter or command+a.
    Key { text: IosKey },
    /// -
    Home {},
    /// -
    Lock {},
    /// -
    Unlock {},
    /// -
    Screenshot {},
    /// Text, and controls with refs.
    UiDump { part: Option<usize> },
    /// Seconds.
    Wait { duration: Seconds<0, 60> },
    /// A .app in the worktree.
    InstallApp { path: String },
    /// A bundle id.
    StartApp { app: App },
    /// -
    StopApp { app: App },
    /// -
    UninstallApp { app: App },
    /// -
    OpenUrl { url: Link },
    /// -
    Spawn(Command),
    /// -
    ClipboardRead {},
    /// -
    ClipboardWrite { text: Content },
}

impl Verbs for Android {
    const TOOL: &str = "mobile_use";
    const SURFACE: Surface = Surface::Android;
    const CLASSES: &[ActionClass] = CLASSES;
    const COMMON_FIELDS: &[&str] = COMMON_FIELDS;

    fn effect(&self) -> Effect {
        match self {
            Self::Screenshot {} | Self::UiDump { .. } | Self::Wait { .. } => Effect::Observes,
            _ => Effect::Mutates,
        }
    }

    fn typed(&self) -> Option<&str> {
        match self {
            Self::Type { text } => Some(&text.0),
            _ => None,
        }
    }
}

impl Verbs for Ios {
    const TOOL: &str = "ios_use";
    const SURFACE: Surface = Surface::Ios;
    const CLASSES: &[ActionClass] = CLASSES;
    const COMMON_FIELDS: &[&str] = COMMON_FIELDS;

    fn effect(&self) -> Effect {
        match self {
            Self::Screenshot {} | Self::UiDump { .. } | Self::Wait { .. } | Self::ClipboardRead {} => Effect::Observes,
            _ => Effect::Mutates,
        }
    }

    fn typed(&self) -> Option<&str> {
        match self {
            Self::Type { text } => Some(&text.0),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_malformed_action_names_its_field() {
        let swipe = json!({"action": "swipe", "start_coordinate": [0, 0], "coordinate": [1, 1], "duration_ms": 49});
        for (action, mention) in [
            (swipe, "`duration_ms`: it must be from 50 to 5000"),
            (json!({"action": "key", "text": "KEYCODE_A;reboot"}), "`text`: it is not a key"),
            (json!({"action": "start_app", "app": "--user"}), "`app`: it must be"),
            (json!({"action": "open_url", "url": "-n x"}), "`url`: it must"),
        ] {
            for complaint in [Android::parse(&action).err().unwrap(), Ios::parse(&action).err().unwrap()] {
                assert!(complaint.contains(mention), "{complaint}");
            }
        }
    }

    #[test]
    fn the_audit_log_gets_no_key_that_types() {
        let logged = |text: &str| Android::parse(&json!({"action": "key", "text": text})).unwrap().redacted().1;
        assert_eq!(["KEYCODE_7", "KEYCODE_AT"].map(logged), [(); 2].map(|()| json!({"text": {"length": 1}})));
        assert_eq!(logged("back"), json!({"text": "KEYCODE_BACK"}));
        let logged = |text: &str| Ios::parse(&json!({"action": "key", "text": text})).unwrap().redacted().1;
        assert_eq!(["§", "shift+§"].map(logged), [(); 2].map(|()| json!({"text": {"length": 1}})));
        assert_eq!(logged("command+a"), json!({"text": "command+a"}));
    }
}
