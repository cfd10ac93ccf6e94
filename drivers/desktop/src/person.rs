//! What a person does to a desktop through the human lane: gestures, the clipboard, and dragging out.

use std::time::Duration;

use rigs_protocol::clip::Clip;
use rigs_protocol::desktop::{Ask, Selection};
use rigs_verbs::computer::Chord;
use rigs_verbs::error::{Fault, Result};
use rigs_verbs::gesture::Gesture;
use rigs_verbs::screen::Direction;
use tokio::time::timeout;

use crate::hands::Hands;
use crate::{Desktop, Helper};

/// In pixels.
const NOTCH: u16 = 100;
const MOST_NOTCHES: u16 = 20;
/// A program whose drag is over may never answer.
const FOR_AN_OLD_DRAG: Duration = Duration::from_millis(500);

impl Desktop {
    pub async fn follow(&self, helper: &Helper, gesture: &Gesture) -> Result<()> {
        if matches!(gesture, Gesture::LeftMouseDown(_)) {
            let old = timeout(FOR_AN_OLD_DRAG, helper.clip(Selection::Drag)).await;
            *self.old_drag.lock().await = old.ok().and_then(Result::ok).unwrap_or_default();
        }
        let held = Chord::of_dom_keys(gesture.modifiers().iter().map(|it| &it.0));
        self.hands(helper).await?.holding(held.as_ref(), async |hands| make(hands, gesture).await).await
    }

    /// X keeps a drag's selection after its end, so what was there when the button went down does not count.
    pub async fn dragged(&self, helper: &Helper) -> Result<Clip> {
        if !helper.state().await?.is_left_button_down {
            return Ok(Clip::Empty);
        }
        let clip = helper.clip(Selection::Drag).await?;
        Ok(if clip == *self.old_drag.lock().await { Clip::Empty } else { clip })
    }
}

async fn make(hands: &mut Hands, gesture: &Gesture) -> Result<()> {
    let display = hands.state.size;
    match gesture {
        Gesture::MouseMove { at } => hands.move_to(at.on(display)).await,
        Gesture::LeftMouseDown(press) => hands.set_button(Some(press.at.on(display)), true).await,
        Gesture::LeftMouseUp(press) => hands.set_button(Some(press.at.on(display)), false).await,
        Gesture::Click { at, button, .. } => hands.click(Some(at.on(display)), *button, 1).await,
        Gesture::Scroll { at, by: [right, down], .. } => {
            let (by, [back, forth]) = match right.unsigned_abs() > down.unsigned_abs() {
                true => (right, [Direction::Left, Direction::Right]),
                false => (down, [Direction::Up, Direction::Down]),
            };
            let notches = (by.unsigned_abs() / NOTCH).clamp(1, MOST_NOTCHES);
            hands.scroll(Some(at.on(display)), if *by < 0 { back } else { forth }, notches.into()).await
        }
        Gesture::Key { text } => {
            let chord = Chord::of_dom_keys(text.modifiers.iter().map(|it| &it.0).chain([&text.key]));
            hands.press(&chord.ok_or_else(|| Fault::Invalid.because("a desktop has no such key"))?).await
        }
        Gesture::Type { text } => hands.type_text(&text.0).await,
    }
}

impl Helper {
    pub async fn clip(&self, selection: Selection) -> Result<Clip> {
        self.ask(Ask::ReadClip(selection)).await
    }
}
