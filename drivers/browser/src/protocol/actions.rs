//! Input as W3C actions, which WebDriver and BiDi share.

use rigs_verbs::browser::Key;
use serde_json::{Value, json};

use super::Input;
use crate::state::Point;

/// Each device has a list of actions, and the lists run side by side. So a device pauses while another acts.
pub fn of(inputs: &[Input], mut pointer: Point) -> Value {
    let key = |kind, key: &Key| ("key", json!({"type": kind, "value": key.in_webdriver}));
    let steps = inputs.iter().map(|input| {
        let [x, y] = pointer.map(|it| it as i64);
        match input {
            Input::Move(to) => {
                pointer = *to;
                ("pointer", json!({"type": "pointerMove", "x": to[0] as i64, "y": to[1] as i64, "duration": 0}))
            }
            Input::Down(button, _) => ("pointer", json!({"type": "pointerDown", "button": *button as u8})),
            Input::Up(button, _) => ("pointer", json!({"type": "pointerUp", "button": *button as u8})),
            Input::Wheel([right, down]) => {
                ("wheel", json!({"type": "scroll", "x": x, "y": y, "deltaX": *right as i64, "deltaY": *down as i64}))
            }
            Input::KeyDown(pressed) => key("keyDown", pressed),
            Input::KeyUp(pressed) => key("keyUp", pressed),
        }
    });
    let steps: Vec<_> = steps.collect();
    let device = |kind: &str| {
        let own = steps.iter().map(|(of, step)| if *of == kind { step.clone() } else { json!({"type": "pause"}) });
        steps
            .iter()
            .any(|(of, _)| *of == kind)
            .then(|| json!({"type": kind, "id": kind, "actions": own.collect::<Value>()}))
    };
    ["key", "pointer", "wheel"].into_iter().filter_map(device).collect()
}
