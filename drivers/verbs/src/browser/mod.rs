//! `browser_use`. Each variant's comment is what a model reads about it.

mod fields;
mod keys;

pub use fields::{Format, Patience, Ref, Url, Way};
pub use keys::{Chord, Key, Modifier};
use rigs_crds::{ActionClass, Surface};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::screen::{Between, Button, Coordinate, Direction, Space};
use crate::{Content, Effect, Typed, Verbs};

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Browser {
    /// Load.
    Navigate { url: Url, timeout: Option<Patience> },
    /// hard skips the cache.
    Reload { hard: Option<bool>, timeout: Option<Patience> },
    /// Stop a load.
    StopLoading {},
    /// back or forward.
    History { direction: Way, timeout: Option<Patience> },
    /// count 2 double-clicks.
    Click {
        r#ref: Option<Ref>,
        selector: Option<String>,
        coordinate: Option<Coordinate>,
        space: Option<Space>,
        button: Option<Button>,
        count: Option<u8>,
        modifiers: Option<Vec<Modifier>>,
        timeout: Option<Patience>,
    },
    /// Replace a field's text.
    Fill { r#ref: Option<Ref>, selector: Option<String>, text: Typed, timeout: Option<Patience> },
    /// Key by key.
    Type { r#ref: Option<Ref>, selector: Option<String>, text: Typed, timeout: Option<Patience> },
    /// Such as Enter or Control+a.
    Key { r#ref: Option<Ref>, selector: Option<String>, text: Chord, timeout: Option<Patience> },
    /// up, down, left or right, in pixels; or to a target.
    Scroll {
        r#ref: Option<Ref>,
        selector: Option<String>,
        coordinate: Option<Coordinate>,
        space: Option<Space>,
        direction: Option<Direction>,
        amount: Option<u16>,
        timeout: Option<Patience>,
    },
    /// Hover.
    MouseMove {
        r#ref: Option<Ref>,
        selector: Option<String>,
        coordinate: Option<Coordinate>,
        space: Option<Space>,
        timeout: Option<Patience>,
    },
    /// to is a ref or selector.
    Drag {
        r#ref: Option<Ref>,
        selector: Option<String>,
        coordinate: Option<Coordinate>,
        space: Option<Space>,
        to: Option<String>,
        to_coordinate: Option<Coordinate>,
        timeout: Option<Patience>,
    },
    /// Press.
    LeftMouseDown { coordinate: Option<Coordinate>, space: Option<Space> },
    /// Release.
    LeftMouseUp { coordinate: Option<Coordinate>, space: Option<Space> },
    /// a11y (default; controls are [name](ref role state)), text, dom, console or network.
    Extract { r#ref: Option<Ref>, selector: Option<String>, format: Option<Format>, part: Option<usize> },
    /// A picture.
    Screenshot { full_page: Option<bool> },
    /// Resize.
    SetViewport { width: Between<320, 7680>, height: Between<240, 7680> },
    /// Or a selector; url is a part.
    WaitFor {
        selector: Option<String>,
        text: Option<String>,
        url: Option<String>,
        gone: Option<bool>,
        timeout: Option<Patience<30>>,
    },
    /// Get its text.
    ClipboardRead {},
    /// Set it.
    ClipboardWrite { text: Content },
    /// Options, by label or value.
    Select { r#ref: Option<Ref>, selector: Option<String>, values: Vec<String>, timeout: Option<Patience> },
    /// Tick, or untick.
    Check { r#ref: Option<Ref>, selector: Option<String>, checked: Option<bool>, timeout: Option<Patience> },
    /// List. tab switches, url opens, close closes.
    Tabs { tab: Option<u32>, url: Option<Url>, close: Option<bool> },
    /// Answer one.
    Dialog { accept: bool, text: Option<Typed> },
    /// The terminal's paths, or name with text.
    Upload {
        r#ref: Option<Ref>,
        selector: Option<String>,
        paths: Option<Vec<String>>,
        name: Option<String>,
        text: Option<Content>,
        timeout: Option<Patience>,
    },
    /// List, or read one.
    Downloads { name: Option<String> },
    /// JavaScript.
    Evaluate { expression: String, timeout: Option<Patience> },
}

impl Verbs for Browser {
    const TOOL: &str = "browser_use";
    const SURFACE: Surface = Surface::Browser;
    const CLASSES: &[ActionClass] = crate::terminal::Terminal::CLASSES;
    const COMMON_FIELDS: &[&str] = &["ref", "selector", "coordinate", "space", "timeout"];

    fn effect(&self) -> Effect {
        match self {
            Self::Extract { .. }
            | Self::Screenshot { .. }
            | Self::WaitFor { .. }
            | Self::ClipboardRead {}
            | Self::Downloads { .. } => Effect::Observes,
            _ => Effect::Mutates,
        }
    }

    fn typed(&self) -> Option<&str> {
        match self {
            Self::Fill { text, .. } | Self::Type { text, .. } | Self::Dialog { text: Some(text), .. } => Some(&text.0),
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
        for (action, mention) in [
            (json!({"action": "navigate", "url": "file:///etc/passwd"}), "`url`: it must start with http"),
            (json!({"action": "navigate", "url": "javascript:alert(1)//http://"}), "`url`"),
            (json!({"action": "click", "ref": "12"}), "`ref`: it must be"),
            (json!({"action": "click", "coordinate": [1]}), "`coordinate`"),
            (json!({"action": "set_viewport", "width": 319, "height": 240}), "`width`: it must be from 320"),
            (json!({"action": "wait_for", "text": "a", "timeout": 0.01}), "`timeout`: it must be"),
            (json!({"action": "key", "text": "Control+Nothing"}), "`text`: it is not a key"),
            (json!({"action": "extract", "format": "pdf"}), "`format`: unknown variant"),
        ] {
            let complaint = Browser::parse(&action).err().unwrap();
            assert!(complaint.contains(mention), "{complaint}");
        }
    }

    #[test]
    fn the_audit_log_gets_nothing_that_was_typed() {
        for action in [
            json!({"action": "fill", "ref": "e1", "text": "§ecret"}),
            json!({"action": "type", "text": "§ecret"}),
            json!({"action": "key", "text": "§"}),
            json!({"action": "key", "text": "Shift+§"}),
            json!({"action": "dialog", "accept": true, "text": "§ecret"}),
            json!({"action": "clipboard_write", "text": "§ecret"}),
            json!({"action": "upload", "ref": "e1", "name": "a", "text": "§ecret"}),
            json!({"action": "navigate", "url": "https://ann:§ecret@shop.test/"}),
        ] {
            let (_, fields) = Browser::parse(&action).unwrap().redacted();
            assert!(!fields.to_string().contains('§'), "{fields}");
        }
        let shortcut = Browser::parse(&json!({"action": "key", "text": "ctrl+a"})).unwrap();
        assert_eq!(shortcut.redacted().1, json!({"text": "Control+a"}));
    }
}
