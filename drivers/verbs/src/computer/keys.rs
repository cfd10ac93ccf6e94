//! Keys, by the names and the numbers (keysyms) that X11 gives them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::redacted::serialize_key;

/// Each row starts at a keysym and counts up. After a slash come other names that people use.
const NAMED: [(u32, &str); 13] = [
    (0xffe1, "Shift_L/shift Shift_R Control_L/ctrl/control Control_R Caps_Lock/capslock"),
    (0xffe9, "Alt_L/alt/option Alt_R Super_L/super/meta/cmd/win Super_R"),
    (0xff08, "BackSpace Tab"),
    (0xff0d, "Return/enter"),
    (0xff13, "Pause Scroll_Lock"),
    (0xff1b, "Escape/esc"),
    (0xff50, "Home Left Up Right Down Page_Up/Prior/pageup Page_Down/Next/pagedown End"),
    (0xff61, "Print - Insert - - - Menu"),
    (0xff7f, "Num_Lock"),
    (0xff8d, "KP_Enter"),
    (0xffaa, "KP_Multiply KP_Add - KP_Subtract KP_Decimal KP_Divide KP_0 KP_1 KP_2 KP_3 KP_4 KP_5 KP_6 KP_7 KP_8 KP_9"),
    (0xffbe, "F1 F2 F3 F4 F5 F6 F7 F8 F9 F10 F11 F12 F13 F14 F15 F16 F17 F18 F19 F20"),
    (0xffff, "Delete/del"),
];

const PUNCTUATION: [(u32, &str); 4] = [
    (
        0x20,
        "space exclam quotedbl numbersign dollar percent ampersand apostrophe parenleft parenright asterisk plus comma minus period slash",
    ),
    (0x3a, "colon semicolon less equal greater question at"),
    (0x5b, "bracketleft backslash bracketright asciicircum underscore grave"),
    (0x7b, "braceleft bar braceright asciitilde"),
];

const SHIFTS: [u32; 2] = [0xffe1, 0xffe2];
const MOST_KEYS: usize = 6;
const UNICODE: u32 = 0x0100_0000;

/// `None` for a control character that no key types.
pub fn keysym_of(character: char) -> Option<u32> {
    match character {
        '\n' => named("Return"),
        '\t' => named("Tab"),
        _ if character.is_control() => None,
        ..='\u{ff}' => Some(character.into()),
        _ => Some(UNICODE + u32::from(character)),
    }
}

fn named(name: &str) -> Option<u32> {
    if let Ok(character) = name.parse() {
        return keysym_of(character);
    }
    let mut all = NAMED.iter().chain(&PUNCTUATION).flat_map(|(first, names)| (*first..).zip(names.split(' ')));
    all.find(|(_, names)| names.split('/').any(|it| it.eq_ignore_ascii_case(name))).map(|(keysym, _)| keysym)
}

/// Keys that go down in order, and up in reverse.
#[derive(Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Chord {
    text: String,
    pub keysyms: Vec<u32>,
}

impl Chord {
    /// `None` for no keys.
    pub fn of_dom_keys<'a>(keys: impl IntoIterator<Item = &'a crate::browser::Key>) -> Option<Self> {
        let names: Vec<_> = keys.into_iter().map(|key| key.name.trim_start_matches("Arrow")).collect();
        names.join("+").try_into().ok()
    }

    /// Whether it only types characters. A password can be entered with these, one at a time.
    fn types(&self) -> bool {
        let is_character = |keysym: &u32| !(0xff00..UNICODE).contains(keysym) || (0xffaa..=0xffb9).contains(keysym);
        let mut unshifted = self.keysyms.iter().filter(|keysym| !SHIFTS.contains(keysym)).peekable();
        unshifted.peek().is_some() && unshifted.all(is_character)
    }
}

impl TryFrom<String> for Chord {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (held, last) = crate::split_chord(&text);
        let keysyms: Option<Vec<_>> = held.split_terminator('+').chain([last]).take(MOST_KEYS + 1).map(named).collect();
        match keysyms {
            None => Err("it is not a key; use X11's names, as in Return, Page_Down, ctrl+s or alt+Tab"),
            Some(keysyms) if keysyms.len() > MOST_KEYS => Err("it has too many keys; use type for a text"),
            Some(keysyms) => Ok(Self { text, keysyms }),
        }
    }
}

impl Serialize for Chord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_key(&self.text, self.types(), serializer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_have_the_numbers_of_the_x11_protocol() {
        let keysyms = |text: &str| Chord::try_from(text.to_owned()).ok().map(|it| it.keysyms);
        assert_eq!(keysyms("ctrl+shift+slash"), Some(vec![0xffe3, 0xffe1, 0x2f]));
        assert_eq!(keysyms("super+alt++"), Some(vec![0xffeb, 0xffe9, 0x2b]));
        assert_eq!(keysyms("End+Menu+F12+KP_9+-"), Some(vec![0xff57, 0xff67, 0xffc9, 0xffb9, 0x2d]));
        assert_eq!(keysyms("é+日+asciitilde"), Some(vec![0xe9, 0x0100_65e5, 0x7e]));
        assert_eq!(["", "ctrl+", "hello", "\u{7}"].map(keysyms), [None, None, None, None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_character_is_logged_unless_it_is_part_of_a_shortcut(text in "(shift\\+|Shift_R\\+)?(\\PC|at|KP_5)") {
            let logged = serde_json::json!(Chord::try_from(text).unwrap());
            prop_assert_eq!(logged, serde_json::json!({"length": 1}));
        }
    }
}
