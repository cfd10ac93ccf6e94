//! Keys, by the names that the DOM gives them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

/// The DOM's name and those that people also use, the key code of Windows, and WebDriver's code point after U+E000.
const NAMED: [(&str, u8, u8); 19] = [
    ("Alt Option", 18, 0x0a),
    ("Control Ctrl", 17, 0x09),
    ("Meta Cmd Command Super", 91, 0x3d),
    ("Shift", 16, 0x08),
    ("Backspace", 8, 0x03),
    ("Tab", 9, 0x04),
    ("Enter Return", 13, 0x06),
    ("Pause", 19, 0x0b),
    ("Escape Esc", 27, 0x0c),
    ("PageUp", 33, 0x0e),
    ("PageDown", 34, 0x0f),
    ("End", 35, 0x10),
    ("Home", 36, 0x11),
    ("ArrowLeft Left", 37, 0x12),
    ("ArrowUp Up", 38, 0x13),
    ("ArrowRight Right", 39, 0x14),
    ("ArrowDown Down", 40, 0x15),
    ("Insert", 45, 0x16),
    ("Delete", 46, 0x17),
];
const MODIFIERS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    /// `KeyboardEvent.key`.
    pub name: String,
    /// `KeyboardEvent.keyCode`, or 0.
    pub code: u8,
    pub in_webdriver: char,
}

impl Key {
    /// The key that types this.
    pub fn of(character: char) -> Option<Self> {
        let code = match character {
            '\n' => return Self::named("Enter"),
            '\t' => return Self::named("Tab"),
            // WebDriver takes the start of the private range for the named keys.
            '\u{e000}'..='\u{e0ff}' => return None,
            _ if character.is_control() => return None,
            _ if character == ' ' || character.is_ascii_alphanumeric() => character.to_ascii_uppercase() as u8,
            _ => 0,
        };
        Some(Self { name: character.into(), code, in_webdriver: character })
    }

    fn named(name: &str) -> Option<Self> {
        let special = |name: &str, code, point: u8| {
            Some(Self { name: name.to_owned(), code, in_webdriver: char::from_u32(0xe000 + u32::from(point))? })
        };
        let row = NAMED.iter().find(|(names, ..)| names.split(' ').any(|it| it.eq_ignore_ascii_case(name)));
        match (row, name.strip_prefix(['F', 'f']).and_then(|number| number.parse().ok())) {
            (Some((names, code, point)), _) => special(names.split(' ').next()?, *code, *point),
            (_, Some(number @ 1..=12u8)) => special(&format!("F{number}"), 111 + number, 0x30 + number),
            _ if name.eq_ignore_ascii_case("Space") => Self::of(' '),
            _ => Self::of(name.parse().ok()?),
        }
    }

    /// Its bit in the DevTools Protocol, or 0 if it is no modifier.
    pub fn modifier_bit(&self) -> u8 {
        NAMED[..MODIFIERS].iter().position(|row| row.1 == self.code).map_or(0, |index| 1 << index)
    }

    pub fn is_character(&self) -> bool {
        self.name.chars().count() == 1
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Modifier(pub Key);

impl TryFrom<String> for Modifier {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let key = Key::named(&name).filter(|key| key.modifier_bit() != 0);
        key.map(Self).ok_or("a modifier must be Alt, Control, Meta or Shift")
    }
}

impl Serialize for Modifier {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.name.serialize(serializer)
    }
}

/// A key, pressed while modifiers are held.
#[derive(Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Chord {
    pub modifiers: Vec<Modifier>,
    pub key: Key,
}

impl Chord {
    /// Whether it types a character. A password can be entered with these, one at a time.
    fn types(&self) -> bool {
        self.key.is_character() && self.modifiers.iter().all(|it| it.0.name == "Shift")
    }
}

impl TryFrom<String> for Chord {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (held, name) = crate::split_chord(&text);
        let key = Key::named(name).ok_or("it is not a key; use a DOM name such as Enter, ArrowDown or Control+a")?;
        let modifiers: Vec<_> =
            held.split_terminator('+').map(|it| it.to_owned().try_into()).collect::<Result<_, _>>()?;
        (modifiers.len() <= MODIFIERS).then_some(Self { modifiers, key }).ok_or("it has too many modifiers")
    }
}

impl Serialize for Chord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let names: Vec<_> = self.modifiers.iter().map(|it| &*it.0.name).chain([&*self.key.name]).collect();
        crate::redacted::serialize_key(&names.join("+"), self.types(), serializer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_plus_can_be_the_key() {
        let parts = |text: &str| Chord::try_from(text.to_owned()).map(|it| (it.modifiers.len(), it.key.name)).ok();
        assert_eq!(["+", "ctrl++", "ctrl+", ""].map(parts), [Some((0, "+".into())), Some((1, "+".into())), None, None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_shortcut_means_the_same_once_it_is_logged(text in "(ctrl|Alt|F1|é|🙂|up|\\+){0,5}") {
            if let Ok(chord) = Chord::try_from(text) && let serde_json::Value::String(logged) = serde_json::json!(chord) {
                prop_assert_eq!(Chord::try_from(logged).unwrap().key, chord.key);
            }
        }
    }
}
