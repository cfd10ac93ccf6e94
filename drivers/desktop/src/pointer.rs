//! Moving, clicking, dragging and scrolling.

use rigs_protocol::desktop::Ask;
use rigs_verbs::error::Result;
use rigs_verbs::screen::{Button, Direction};

use crate::hands::{Event, Hands};

type Pixel = [u32; 2];

const LEFT: &str = "left";
const DRAG_STEPS: u32 = 4;

fn clicks(button: &'static str, count: u32) -> Vec<Event> {
    [Event::Button(button, true), Event::Button(button, false)].repeat(count as usize)
}

impl Hands {
    pub async fn move_to(&mut self, pixel: Pixel) -> Result<()> {
        self.send(&[Event::Move(pixel)]).await
    }

    async fn go(&mut self, at: Option<Pixel>) -> Result<()> {
        self.send(at.map(Event::Move).as_slice()).await
    }

    pub async fn click(&mut self, at: Option<Pixel>, button: Button, count: u32) -> Result<()> {
        let name = match button {
            Button::Left => LEFT,
            Button::Middle => "middle",
            Button::Right => "right",
        };
        if button == Button::Left {
            self.set_button(None, false).await?;
        }
        self.go(at).await?;
        self.send(&clicks(name, count)).await
    }

    /// The left button stays as this leaves it.
    pub async fn set_button(&mut self, at: Option<Pixel>, is_down: bool) -> Result<()> {
        self.go(at).await?;
        if self.state.is_left_button_down != is_down {
            self.send(&[Event::Button(LEFT, is_down)]).await?;
            self.owed.retain(|owed| *owed != Event::Button(LEFT, false));
        }
        Ok(())
    }

    /// A drag is a talk between two programs, which need time at the start and over the target.
    pub async fn drag(&mut self, [from, to]: [Pixel; 2]) -> Result<()> {
        self.set_button(None, false).await?;
        self.move_to(from).await?;
        self.send(&[Event::Button(LEFT, true)]).await?;
        for step in 1..=DRAG_STEPS {
            self.helper.ask::<()>(Ask::Settle).await?;
            self.move_to([0, 1].map(|axis| (from[axis] * (DRAG_STEPS - step) + to[axis] * step) / DRAG_STEPS)).await?;
        }
        self.helper.ask::<()>(Ask::Settle).await?;
        self.send(&[Event::Button(LEFT, false)]).await
    }

    pub async fn scroll(&mut self, at: Option<Pixel>, direction: Direction, notches: u32) -> Result<()> {
        // QEMU's tablet has no sideways wheel, so `xorg.conf` makes one of its two side buttons.
        let button = match direction {
            Direction::Up => "wheel-up",
            Direction::Down => "wheel-down",
            Direction::Left => "side",
            Direction::Right => "extra",
        };
        self.go(at).await?;
        // X would add up the notches of one burst, and programs count events.
        for _ in 0..notches {
            self.send(&clicks(button, 1)).await?;
        }
        Ok(())
    }
}
