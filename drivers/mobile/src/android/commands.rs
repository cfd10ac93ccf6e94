//! Android's own commands. adb hands the device one line for its shell, so every word of it is quoted.

use rigs_verbs::error::{Fault, Result};

use crate::tree::{Attributes, Element};

/// `input` makes all of its key events at once, and Android drops those that it gets to too late.
const MOST_AT_ONCE: usize = 200;

/// The commands run in turn, until one fails.
pub fn line<S: AsRef<str>>(commands: &[Vec<S>]) -> String {
    let quote = |word: &S| format!("'{}'", word.as_ref().replace('\'', r"'\''"));
    commands.iter().map(|argv| argv.iter().map(quote).collect::<Vec<_>>().join(" ")).collect::<Vec<_>>().join(" && ")
}

/// The arguments of as many `input text` as it takes.
pub fn pieces(text: &str) -> Result<Vec<String>> {
    let mut pieces = Vec::<String>::new();
    for character in text.replace("\r\n", "\n").chars() {
        if !matches!(character, ' '..='~' | '\n' | '\t') {
            let message = format!("Android's `input` types only ASCII, and not {character:?}; nothing was typed");
            return Err(Fault::Unsupported.because(message));
        }
        // `input` types a space for `%s`, and has no way to escape that.
        match pieces
            .last_mut()
            .filter(|piece| piece.len() < MOST_AT_ONCE && !(piece.ends_with('%') && character == 's'))
        {
            Some(piece) => piece.push(character),
            None => pieces.push(character.into()),
        }
    }
    Ok(pieces)
}

/// A `node` of `uiautomator dump`.
pub fn element(node: &Attributes) -> Option<Element> {
    let corners: Vec<i32> = node.get("bounds").split(['[', ']', ',']).filter_map(|it| it.parse().ok()).collect();
    let [left, top, right, bottom] = <[i32; 4]>::try_from(corners).ok()?;
    let middle = [left.midpoint(right).try_into().ok()?, top.midpoint(bottom).try_into().ok()?];
    let kind = node.get("class").rsplit(['.', '$']).next().unwrap_or_default().to_lowercase();
    let is_field = kind.contains("edittext") || kind.contains("autocompletetextview");
    let is_control = ["clickable", "long-clickable", "checkable", "scrollable"].iter().any(|it| node.get(it) == "true");
    let role = match kind {
        _ if is_field => "textbox".to_owned(),
        _ if !is_control => String::new(),
        _ if kind.ends_with("layout") || ["view", "viewgroup", "textview", ""].contains(&&*kind) => "item".to_owned(),
        _ => kind,
    };
    (left < right && top < bottom).then(|| Element {
        role,
        name: node.first(if is_field { &["hint", "content-desc"] } else { &["text", "content-desc"] }),
        id: node.get("resource-id").rsplit('/').next().unwrap_or_default().to_owned(),
        value: if is_field && node.get("password") != "true" { node.first(&["text"]) } else { String::new() },
        states: node.words(&[
            ("checked", "true", "checked"),
            ("selected", "true", "selected"),
            ("focused", "true", "focused"),
            ("password", "true", "password"),
            ("scrollable", "true", "scrollable"),
            ("enabled", "false", "disabled"),
        ]),
        middle,
        depth: 0,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_shell_reads_back_the_words_as_they_were(words in prop::collection::vec(r#"[a'"\\$`;&|#~*\n é]{0,12}"#, 1..5)) {
            let argv = ["printf", r"%s\0"].into_iter().chain(words.iter().map(String::as_str)).collect();
            let printed = std::process::Command::new("sh").args(["-c", &line(&[argv])]).output().unwrap().stdout;
            prop_assert_eq!(String::from_utf8(printed).unwrap(), words.join("\0") + "\0");
        }

        #[test]
        fn no_piece_has_what_input_would_change(text in "[%sa ]{0,600}") {
            let pieces = pieces(&text).unwrap();
            prop_assert!(pieces.iter().all(|piece| !piece.contains("%s") && piece.len() <= MOST_AT_ONCE));
            prop_assert_eq!(pieces.concat(), text);
        }
    }
}
