//! The fields of phone verbs that become arguments of a program. None can be taken for a flag.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::redacted::serialize_key;

/// In the order of Android's own numbers.
#[derive(Clone, Copy, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Orientation {
    Portrait,
    Landscape,
    ReversePortrait,
    ReverseLandscape,
}

/// A package or a bundle id. To start an Android app it may go on with `/ACTIVITY`.
#[derive(Deserialize, JsonSchema, Serialize)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct App(pub String);

impl TryFrom<String> for App {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_plain = text.len() <= 512 && text.chars().all(|it| it.is_ascii_alphanumeric() || "._-/$".contains(it));
        let is_id = is_plain && text.starts_with(|it: char| it.is_ascii_alphanumeric());
        is_id.then_some(Self(text)).ok_or("it must be an app's id, such as com.example.shop")
    }
}

/// A URL of any scheme, since apps have their own.
#[derive(Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Link(pub String);

impl TryFrom<String> for Link {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_scheme = |scheme: &str| {
            scheme.starts_with(|it: char| it.is_ascii_alphabetic())
                && scheme.chars().all(|it| it.is_ascii_alphanumeric() || "+-.".contains(it))
        };
        let is_link = text.len() <= 8192 && !text.contains(char::is_control);
        let is_link = is_link && text.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme));
        is_link
            .then_some(Self(text))
            .ok_or("it must start with a scheme such as https:, and be one line of up to 8 KiB")
    }
}

impl Serialize for Link {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.contains("://") {
            crate::browser::Url(self.0.clone()).serialize(serializer)
        } else {
            self.0.serialize(serializer)
        }
    }
}

/// Our names, and those of Android's `KeyEvent`.
const ANDROID_KEYS: [(&str, &str); 13] = [
    ("back", "BACK"),
    ("home", "HOME"),
    ("recents", "APP_SWITCH"),
    ("enter", "ENTER"),
    ("delete", "FORWARD_DEL"),
    ("backspace", "DEL"),
    ("tab", "TAB"),
    ("escape", "ESCAPE"),
    ("search", "SEARCH"),
    ("menu", "MENU"),
    ("volume_up", "VOLUME_UP"),
    ("volume_down", "VOLUME_DOWN"),
    ("power", "POWER"),
];

/// `KEYCODE_…`.
#[derive(Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct AndroidKey(pub String);

impl AndroidKey {
    /// True unless it is known to type nothing. A password can be entered with these, one at a time.
    fn types(&self) -> bool {
        let name = &self.0["KEYCODE_".len()..];
        ANDROID_KEYS.iter().all(|(_, it)| *it != name) && !name.starts_with("DPAD_")
    }
}

impl TryFrom<String> for AndroidKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_name = |it: &&str| {
            (1..64).contains(&it.len()) && it.bytes().all(|it| matches!(it, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
        };
        let named = ANDROID_KEYS.iter().find(|(ours, _)| ours.eq_ignore_ascii_case(&text)).map(|(_, theirs)| *theirs);
        let name = named.or(text.strip_prefix("KEYCODE_").filter(is_name));
        let complaint =
            || format!("it is not a key; use {}, or a KEYCODE_ name", ANDROID_KEYS.map(|it| it.0).join(", "));
        name.map(|name| Self(format!("KEYCODE_{name}"))).ok_or_else(complaint)
    }
}

impl Serialize for AndroidKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_key(&self.0, self.types(), serializer)
    }
}

/// Our names, and those of XCTest's `XCUIKeyboardKey`.
const IOS_KEYS: [(&str, &str); 8] = [
    ("enter", "Return"),
    ("backspace", "Delete"),
    ("tab", "Tab"),
    ("escape", "Escape"),
    ("up", "UpArrow"),
    ("down", "DownArrow"),
    ("left", "LeftArrow"),
    ("right", "RightArrow"),
];
/// They have the bits of `XCUIKeyModifierFlags`, from the second on.
const IOS_MODIFIERS: [&str; 4] = ["shift", "control", "option", "command"];
const SHIFT_AND_OPTION: u8 = 0b1010;

#[derive(Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct IosKey {
    text: String,
    /// A character, or the name of one of XCTest's constants.
    pub key: String,
    pub modifiers: u8,
}

impl IosKey {
    fn types(&self) -> bool {
        self.key.chars().count() == 1 && self.modifiers & !SHIFT_AND_OPTION == 0
    }
}

impl TryFrom<String> for IosKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = || {
            let (held, name) = crate::split_chord(&text);
            let bit = |name: &str| IOS_MODIFIERS.iter().position(|it| it.eq_ignore_ascii_case(name)).map(|it| 2 << it);
            let modifiers = held.split_terminator('+').try_fold(0, |bits: u8, name| Some(bits | bit(name)?))?;
            let named = IOS_KEYS.iter().find(|(ours, _)| ours.eq_ignore_ascii_case(name));
            let character = || name.parse::<char>().ok().filter(|it| !it.is_control()).map(String::from);
            Some((named.map(|(_, theirs)| format!("XCUIKeyboardKey{theirs}")).or_else(character)?, modifiers))
        };
        let (key, modifiers) = parse().ok_or(
            "it is not a key; use enter, backspace, tab, escape, up, down, left, right or one character, \
             after any of command+, control+, option+ and shift+",
        )?;
        Ok(Self { text, key, modifiers })
    }
}

impl Serialize for IosKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_key(&self.text, self.types(), serializer)
    }
}
