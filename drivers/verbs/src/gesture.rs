//! A person's input to a browser or a desktop, as it happens. Unlike a verb it waits for nothing, and has no result.
//!
//! Keys are whole strokes, named by what they mean on the person's own layout. So none is ever left down.

use rigs_crds::{ActionClass, Surface};
use rigs_protocol::picture::Size;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::browser::{Chord, Modifier};
use crate::screen::{Between, Button};
use crate::{Effect, Typed, Verbs};

/// From 0 to 1 across and down the screen, so that it holds whatever size the picture and the display have.
#[derive(Clone, Copy, Deserialize, JsonSchema, Serialize)]
pub struct Spot(pub [f64; 2]);

impl Spot {
    pub fn on(self, display: Size) -> [u32; 2] {
        [0, 1].map(|axis| ((self.0[axis] * f64::from(display[axis])) as u32).min(display[axis].saturating_sub(1)))
    }
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Press {
    pub at: Spot,
    /// Which click of a row it is.
    pub count: Between<1, 3>,
    pub modifiers: Vec<Modifier>,
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Gesture {
    MouseMove {
        at: Spot,
    },
    LeftMouseDown(Press),
    LeftMouseUp(Press),
    Click {
        at: Spot,
        button: Button,
        modifiers: Vec<Modifier>,
    },
    /// In pixels, right and down.
    Scroll {
        at: Spot,
        by: [i16; 2],
        modifiers: Vec<Modifier>,
    },
    Key {
        text: Chord,
    },
    Type {
        text: Typed,
    },
}

impl Gesture {
    /// Those that are held during a gesture of the pointer, once each.
    pub fn modifiers(&self) -> Vec<Modifier> {
        let mut held = match self {
            Self::LeftMouseDown(Press { modifiers, .. })
            | Self::LeftMouseUp(Press { modifiers, .. })
            | Self::Click { modifiers, .. }
            | Self::Scroll { modifiers, .. } => modifiers.clone(),
            Self::MouseMove { .. } | Self::Key { .. } | Self::Type { .. } => Vec::new(),
        };
        held.sort_by_key(|it| it.0.code);
        held.dedup_by_key(|it| it.0.code);
        held
    }
}

/// Typed text gets no hash: it comes a character at a time, and such hashes would spell it out.
impl Verbs for Gesture {
    const TOOL: &str = "view";
    const SURFACE: Surface = Surface::Computer;
    const CLASSES: &[ActionClass] = &[ActionClass::EnclosureControl];

    fn effect(&self) -> Effect {
        Effect::Mutates
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_spot_is_on_the_display() {
        let spots = [[0.5, 0.25], [-3.0, 1.0], [f64::MAX, f64::NAN]].map(|at| Spot(at).on([1280, 800]));
        assert_eq!(spots, [[640, 200], [0, 799], [1279, 0]]);
    }
}
