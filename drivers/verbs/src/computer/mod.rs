//! `computer_use`, with the fields of Anthropic's tool of that name. Each variant's comment is what a model reads.

mod keys;

pub use keys::{Chord, keysym_of};
use rigs_crds::{ActionClass, Surface};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::screen::{Between, Coordinate, Direction, Seconds, Space, choices};
use crate::{Content, Effect, Typed, Verbs};

choices! {
    Selection: Clipboard Primary Xdnd;
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Click {
    pub coordinate: Option<Coordinate>,
    pub space: Option<Space>,
    /// The keys to hold.
    pub text: Option<Chord>,
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Computer {
    /// -
    Screenshot {},
    /// Enlarge [x0,y0,x1,y1].
    Zoom { region: [f64; 4], space: Option<Space> },
    /// -
    CursorPosition { space: Option<Space> },
    /// -
    MouseMove { coordinate: Coordinate, space: Option<Space> },
    /// -
    LeftClick(Click),
    /// -
    RightClick(Click),
    /// -
    MiddleClick(Click),
    /// -
    DoubleClick(Click),
    /// -
    TripleClick(Click),
    /// -
    LeftMouseDown { coordinate: Option<Coordinate>, space: Option<Space> },
    /// -
    LeftMouseUp { coordinate: Option<Coordinate>, space: Option<Space> },
    /// -
    LeftClickDrag {
        start_coordinate: Option<Coordinate>,
        coordinate: Coordinate,
        space: Option<Space>,
        text: Option<Chord>,
    },
    /// In notches.
    Scroll {
        coordinate: Option<Coordinate>,
        space: Option<Space>,
        scroll_direction: Direction,
        scroll_amount: Option<Between<0, 1000>>,
        text: Option<Chord>,
    },
    /// Such as Return or ctrl+s.
    Key { text: Chord },
    /// Seconds.
    HoldKey { text: Chord, duration: Seconds<0, 60> },
    /// Any text.
    Type { text: Typed },
    /// Seconds.
    Wait { duration: Seconds<0, 60> },
    /// -
    SetDisplay { width: Between<320, 2560>, height: Between<240, 1600> },
    /// clipboard, primary or xdnd.
    ClipboardRead { selection: Option<Selection> },
    /// -
    ClipboardWrite { text: Content },
    /// -
    Windows { space: Option<Space> },
    /// Such as mousepad, xfce4-terminal, thunar, chromium, firefox, webkit.
    Launch { argv: Vec<String> },
}

impl Verbs for Computer {
    const TOOL: &str = "computer_use";
    const SURFACE: Surface = Surface::Computer;
    const CLASSES: &[ActionClass] = crate::terminal::Terminal::CLASSES;
    const COMMON_FIELDS: &[&str] = &["coordinate", "space", "text"];

    fn effect(&self) -> Effect {
        match self {
            Self::Screenshot {}
            | Self::Zoom { .. }
            | Self::CursorPosition { .. }
            | Self::Wait { .. }
            | Self::ClipboardRead { .. }
            | Self::Windows { .. } => Effect::Observes,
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
        for (action, mention) in [
            (json!({"action": "left_click", "coordinate": [1]}), "`coordinate`"),
            (json!({"action": "left_click", "ref": "e1"}), "`ref`"),
            (json!({"action": "set_display", "width": 2561, "height": 800}), "`width`: it must be from 320 to 2560"),
            (json!({"action": "hold_key", "text": "a", "duration": 61}), "`duration`: it must be from 0 to 60"),
            (json!({"action": "key", "text": "ctrl+Nothing"}), "`text`: it is not a key"),
            (json!({"action": "scroll"}), "`scroll_direction`"),
        ] {
            let complaint = Computer::parse(&action).err().unwrap();
            assert!(complaint.contains(mention), "{complaint}");
        }
    }
}
