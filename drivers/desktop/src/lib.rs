//! Driving a guest's desktop.
//!
//! The [`hands`] make input with the hypervisor's keyboard and tablet. Everything else is asked of the unprivileged
//! [`helper`] in the guest, whose answers are not trusted.

mod hands;
mod helper;
mod install;
mod keyboard;
mod looking;
mod person;
mod pointer;
mod programs;

use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
pub use helper::Helper;
pub use install::{FORMAT, FORMAT_FILE, files};
use rigs_ports::Line;
use rigs_protocol::desktop::Ask;
use rigs_verbs::computer::Computer as Action;
use rigs_verbs::error::Result;
use rigs_verbs::screen::{Button, Space};
use rigs_verbs::{Effect, Outcome, Verbs};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::hands::{Event, Hands};

/// The machine that a desktop runs in.
#[async_trait]
pub trait Machine: Send + Sync {
    /// The stream that carries the helper's answer.
    async fn ask(&self, ask: Ask) -> Option<Box<dyn Line>>;
    /// Sends these events of QEMU's `input-send-event`, as one.
    async fn input(&self, events: Vec<Value>) -> Result<()>;
}

/// The desktop of one machine. It outlives the machine's restarts and its sleep.
#[derive(Default)]
pub struct Desktop {
    /// Held by whatever makes input.
    turn: Arc<Mutex<()>>,
    last_still: Mutex<Option<looking::Still>>,
    old_drag: Mutex<rigs_protocol::clip::Clip>,
}

impl Desktop {
    async fn hands(&self, helper: &Helper) -> Result<Hands> {
        Hands::new(helper.clone(), self.turn.clone().lock_owned().await).await
    }

    pub async fn act(&self, helper: &Helper, action: &Action) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        if action.effect() == Effect::Mutates {
            // It is held until the picture is taken, so that the picture shows this action and not the next.
            let mut hands = self.hands(helper).await?;
            mutate(&mut hands, action, &mut outcome).await?;
            if !matches!(action, Action::ClipboardWrite { .. }) {
                self.screenshot(helper, &mut outcome).await?;
            }
            return Ok(outcome);
        }
        match action {
            Action::Zoom { region, space } => {
                self.zoom(helper, *region, space.unwrap_or_default(), &mut outcome).await?
            }
            Action::CursorPosition { space } => {
                let state = helper.state().await?;
                let [x, y] = space.unwrap_or_default().coordinate_of(state.pointer, state.size);
                outcome.note(format!("The pointer is at {x},{y}."));
                outcome.set("coordinate", [x, y]);
            }
            Action::ClipboardRead { selection } => helper.read(selection.unwrap_or_default(), &mut outcome).await?,
            Action::Windows { space } => helper.list_windows(space.unwrap_or_default(), &mut outcome).await?,
            Action::Wait { duration } => {
                sleep((*duration).into()).await;
                self.screenshot(helper, &mut outcome).await?;
            }
            _ => self.screenshot(helper, &mut outcome).await?,
        }
        Ok(outcome)
    }

    /// No key is held between two actions, so one that is down was left by a daemon that died.
    pub async fn release_keys(&self, helper: &Helper) -> Result<()> {
        let mut hands = self.hands(helper).await?;
        let events: Vec<_> = hands.state.keys_down.iter().map(|key| Event::Key(*key, false)).collect();
        hands.send(&events).await
    }

    /// Lets go of the mouse button, if an action has left it down.
    pub async fn release_input(&self, helper: &Helper) -> Result<()> {
        self.hands(helper).await?.set_button(None, false).await
    }

    /// Returns once a new desktop is up, and has nothing more to draw.
    pub async fn await_start(&self, helper: &Helper) -> Result<()> {
        helper.ask::<()>(Ask::Rest).await?;
        self.warm_up(helper).await
    }

    /// Goes through what most actions do, so that its code is in memory and, under emulation, translated.
    pub async fn warm_up(&self, helper: &Helper) -> Result<()> {
        let mut hands = self.hands(helper).await?;
        hands.move_to(hands.state.size.map(|side| side / 2)).await?;
        self.screenshot(helper, &mut Outcome::default()).await
    }
}

async fn mutate(hands: &mut Hands, action: &Action, outcome: &mut Outcome) -> Result<()> {
    let display = hands.state.size;
    let pixel = |at, space: &Option<Space>, field| space.unwrap_or_default().pixel_at(at, display, field);
    let place = |at: &Option<_>, space| at.map(|at| pixel(at, space, "coordinate")).transpose();
    let (click, button, count) = match action {
        Action::LeftClick(click) => (click, Button::Left, 1),
        Action::RightClick(click) => (click, Button::Right, 1),
        Action::MiddleClick(click) => (click, Button::Middle, 1),
        Action::DoubleClick(click) => (click, Button::Left, 2),
        Action::TripleClick(click) => (click, Button::Left, 3),
        Action::MouseMove { coordinate, space } => {
            return hands.move_to(pixel(*coordinate, space, "coordinate")?).await;
        }
        Action::LeftMouseDown { coordinate, space } => return hands.set_button(place(coordinate, space)?, true).await,
        Action::LeftMouseUp { coordinate, space } => return hands.set_button(place(coordinate, space)?, false).await,
        Action::LeftClickDrag { start_coordinate, coordinate, space, text } => {
            let start = start_coordinate.map(|at| pixel(at, space, "start_coordinate")).transpose()?;
            let path = [start.unwrap_or(hands.state.pointer), pixel(*coordinate, space, "coordinate")?];
            return hands.holding(text.as_ref(), async |hands| hands.drag(path).await).await;
        }
        Action::Scroll { coordinate, space, scroll_direction, scroll_amount, text } => {
            let (at, notches) = (place(coordinate, space)?, scroll_amount.map_or(3, |it| it.0));
            return hands
                .holding(text.as_ref(), async |hands| hands.scroll(at, *scroll_direction, notches).await)
                .await;
        }
        Action::Key { text } => return hands.press(text).await,
        Action::HoldKey { text, duration } => {
            return hands.holding(Some(text), async |_| sleep((*duration).into()).map(Ok).await).await;
        }
        Action::Type { text } => return hands.type_text(&text.0).await,
        Action::SetDisplay { width, height } => return hands.helper.resize([width.0, height.0]).await,
        Action::ClipboardWrite { text } => return hands.helper.write_clipboard(&text.0).await,
        Action::Launch { argv } => return hands.helper.launch(argv, outcome).await,
        _ => unreachable!("the other verbs only observe"),
    };
    let at = place(&click.coordinate, &click.space)?;
    hands.holding(click.text.as_ref(), async |hands| hands.click(at, button, count).await).await
}
