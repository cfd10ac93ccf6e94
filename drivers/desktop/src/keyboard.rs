//! Typing, and pressing and holding keys.

use rigs_protocol::desktop::{Ask, CAPS_LOCK, SHIFT, Stroke};
use rigs_verbs::computer::{Chord, keysym_of};
use rigs_verbs::error::{Fault, Result};

use crate::hands::{BURST, Event, Hands};
use crate::helper::nonsense;

const MOST_TYPED: usize = 100_000;
/// How far ahead the helper looks for characters that need a spare key.
const LOOK_AHEAD: usize = 4096;

fn tap(key: u8) -> [Event; 2] {
    [Event::Key(key, true), Event::Key(key, false)]
}

fn typing(strokes: &[Stroke]) -> Vec<Event> {
    let of_run = |run: &[Stroke]| {
        let shift = |down| run[0].is_shifted.then_some(Event::Key(SHIFT, down));
        shift(true)
            .into_iter()
            .chain(run.iter().flat_map(|stroke| tap(stroke.key)))
            .chain(shift(false))
            .collect::<Vec<_>>()
    };
    strokes.chunk_by(|one, next| one.is_shifted == next.is_shifted).flat_map(of_run).collect()
}

impl Hands {
    /// Never none, and never more than were asked for.
    async fn strokes(&self, keysyms: &[u32]) -> Result<Vec<Stroke>> {
        let strokes: Vec<Stroke> = self.helper.ask(Ask::Strokes(keysyms.into())).await?;
        (1..=keysyms.len()).contains(&strokes.len()).then_some(strokes).ok_or_else(nonsense)
    }

    pub async fn type_text(&mut self, text: &str) -> Result<()> {
        if text.chars().nth(MOST_TYPED).is_some() {
            return Err(Fault::Invalid.because(format!("`text` is over {MOST_TYPED} characters; use clipboard_write")));
        }
        let untypable = |it: char| Fault::Invalid.because(format!("`text`: no key types {it:?}; use clipboard_write"));
        let keysyms: Vec<_> = text
            .replace("\r\n", "\n")
            .chars()
            .map(|it| keysym_of(it).ok_or_else(|| untypable(it)))
            .collect::<Result<_>>()?;
        let (mut rest, unlock) = (&keysyms[..], if self.state.has_caps_lock { &tap(CAPS_LOCK)[..] } else { &[] });
        self.send(unlock).await?;
        while !rest.is_empty() {
            let strokes = self.strokes(&rest[..rest.len().min(LOOK_AHEAD)]).await?;
            // A key that stayed down between two bursts could repeat, so each burst is whole strokes.
            let mut unsent = &strokes[..];
            while let Some(count) = (1..=unsent.len().min(BURST / 2)).rfind(|it| typing(&unsent[..*it]).len() <= BURST)
            {
                self.send(&typing(&unsent[..count])).await?;
                unsent = &unsent[count..];
            }
            rest = &rest[strokes.len()..];
        }
        self.send(unlock).await
    }

    /// The presses, and the releases.
    async fn chord(&self, chord: &Chord) -> Result<[Vec<Event>; 2]> {
        let mut keys = Vec::new();
        for stroke in self.strokes(&chord.keysyms).await? {
            for key in stroke.is_shifted.then_some(SHIFT).into_iter().chain([stroke.key]) {
                keys.extend((!keys.contains(&key)).then_some(key));
            }
        }
        Ok([
            keys.iter().map(|key| Event::Key(*key, true)).collect(),
            keys.iter().rev().map(|key| Event::Key(*key, false)).collect(),
        ])
    }

    pub async fn press(&mut self, chord: &Chord) -> Result<()> {
        self.send(&self.chord(chord).await?.concat()).await
    }

    pub async fn holding(
        &mut self,
        chord: Option<&Chord>,
        work: impl AsyncFnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Some(chord) = chord else { return work(self).await };
        let [down, up] = self.chord(chord).await?;
        self.send(&down).await?;
        work(self).await?;
        self.send(&up).await
    }
}
