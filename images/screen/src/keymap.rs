//! Finding the keys that type a text. What the layout lacks is put on spare keys, so no character needs the clipboard.

use anyhow::Result;
use rigs_protocol::desktop::{SPARE_KEYS, Stroke, qemu_key};
use x11rb::connection::Connection;
use x11rb::protocol::xproto::ConnectionExt;

use crate::display::{Display, KEYCODE_OFFSET};

const FIRST_SPARE: u8 = SPARE_KEYS[0].0;
const LAST_SPARE: u8 = SPARE_KEYS[SPARE_KEYS.len() - 1].0;
/// Beyond it, Shift changes a key's meaning in ways that depend on other modifiers.
const LAST_PRINTING_KEY: u8 = 53;
const NO_SYMBOL: u32 = 0;

/// Whether a program may still have to read a spare key under its present meaning.
#[derive(Default)]
pub struct Spares {
    in_use: bool,
}

/// The keysyms of each key, by its Linux code: alone and with Shift.
struct Keymap(Vec<[u32; 2]>);

impl Keymap {
    fn find(&self, keysym: u32) -> Option<Stroke> {
        let on_level = |level: usize| {
            let is_usable = |key| level == 0 || key <= LAST_PRINTING_KEY || key >= FIRST_SPARE;
            let mut keys = (0..).zip(&self.0).filter(|(key, _)| is_usable(*key) && qemu_key(*key).is_some());
            keys.find(|(_, keysyms)| keysyms[level] == keysym).map(|(key, _)| Stroke { key, is_shifted: level == 1 })
        };
        on_level(0).or_else(|| on_level(1))
    }

    fn strokes(&self, keysyms: &[u32]) -> Vec<Stroke> {
        keysyms.iter().map_while(|keysym| self.find(*keysym)).collect()
    }

    /// Gives the spare keys the first of these that the other keys lack.
    fn make_room_for(&mut self, keysyms: &[u32]) {
        self.0[FIRST_SPARE.into()..].fill([NO_SYMBOL; 2]);
        let mut places = [0, 1].into_iter().flat_map(|level| SPARE_KEYS.map(|(key, _)| (usize::from(key), level)));
        for keysym in keysyms {
            if self.find(*keysym).is_none() {
                let Some((key, level)) = places.next() else { return };
                // Given one keysym alone, X would make a pair of its small and its capital letter.
                self.0[key][level..].fill(*keysym);
            }
        }
    }
}

impl Display {
    /// XFCE would take those that mean "mail" or "home page" for its shortcuts, and never give them back.
    pub fn clear_spare_keys(&self) -> Result<()> {
        self.set_spare_keys(&[[NO_SYMBOL; 2]; (LAST_SPARE - FIRST_SPARE + 1) as usize])
    }

    /// In one request, since each makes every program read the whole keymap again.
    fn set_spare_keys(&self, keys: &[[u32; 2]]) -> Result<()> {
        self.x
            .change_keyboard_mapping(keys.len() as u8, FIRST_SPARE + KEYCODE_OFFSET, 2, keys.as_flattened())?
            .check()?;
        // X tells every client of it, whether or not it asked.
        while self.x.poll_for_event()?.is_some() {}
        Ok(())
    }

    pub fn strokes(&self, spares: &mut Spares, keysyms: &[u32]) -> Result<Vec<Stroke>> {
        let mapping = self.x.get_keyboard_mapping(KEYCODE_OFFSET, LAST_SPARE + 1)?.reply()?;
        let rows = mapping.keysyms.chunks(mapping.keysyms_per_keycode.into());
        let mut keymap = Keymap(rows.map(|row| [row[0], row.get(1).copied().unwrap_or(NO_SYMBOL)]).collect());
        if keymap.strokes(keysyms).len() < keysyms.len() {
            // A program looks a key's meaning up when it reads the key, not when the key was pressed.
            if spares.in_use {
                self.await_reader()?;
            }
            keymap.make_room_for(keysyms);
            self.set_spare_keys(&keymap.0[FIRST_SPARE.into()..])?;
            spares.in_use = true;
        }
        Ok(keymap.strokes(keysyms))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_is_typed_in_turns_of_at_least_all_the_spare_places(text in prop::collection::vec(1..400u32, 0..500)) {
            let mut keymap = Keymap((0..=u32::from(LAST_SPARE)).map(|key| [key, 200 + key]).collect());
            let mut rest = &text[..];
            while !rest.is_empty() {
                keymap.make_room_for(rest);
                let strokes = keymap.strokes(rest);
                prop_assert!(strokes.len() >= rest.len().min(2 * SPARE_KEYS.len()));
                let typed: Vec<_> = strokes.iter().map(|it| keymap.0[usize::from(it.key)][usize::from(it.is_shifted)]).collect();
                prop_assert_eq!(&typed, &rest[..typed.len()]);
                rest = &rest[typed.len()..];
            }
        }
    }
}
