//! One action's turn at the hypervisor's keyboard and tablet. However it ends, it leaves nothing pressed.

use rigs_protocol::desktop::{QemuKey, State, qemu_key};
use rigs_protocol::picture::Size;
use rigs_verbs::error::Result;
use serde_json::{Value, json};
use tokio::sync::OwnedMutexGuard;

use crate::helper::{Helper, nonsense};

/// QEMU, Linux and X each drop events beyond a small queue, so the next are sent only when X has taken these.
pub const BURST: usize = 30;
/// The tablet's units along each side of the screen.
const TABLET: u32 = 1 << 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    /// By its Linux code, with whether it goes down.
    Key(u8, bool),
    /// By QEMU's name.
    Button(&'static str, bool),
    Move([u32; 2]),
}

pub struct Hands {
    pub helper: Helper,
    /// As of the last events.
    pub state: State,
    /// What would release all that is pressed.
    pub owed: Vec<Event>,
    turn: Option<OwnedMutexGuard<()>>,
}

impl Event {
    fn for_qemu(self, display: Size) -> Result<Vec<Value>> {
        Ok(match self {
            Self::Key(code, down) => {
                let key = match qemu_key(code).ok_or_else(nonsense)? {
                    QemuKey::Number(number) => json!({"type": "number", "data": number}),
                    QemuKey::Name(name) => json!({"type": "qcode", "data": name}),
                };
                vec![json!({"type": "key", "data": {"down": down, "key": key}})]
            }
            Self::Button(button, down) => vec![json!({"type": "btn", "data": {"down": down, "button": button}})],
            Self::Move(pixel) => {
                let middle = [0, 1].map(|axis| (2 * pixel[axis] + 1) * TABLET / (2 * display[axis]));
                // Linux drops a value that has not changed, though a program may have moved the pointer since.
                let path = [("x", middle[0] ^ 1), ("y", middle[1] ^ 1), ("x", middle[0]), ("y", middle[1])];
                path.map(|(axis, value)| json!({"type": "abs", "data": {"axis": axis, "value": value}})).into()
            }
        })
    }

    /// With whether this is that release itself.
    fn release(self) -> Option<(Self, bool)> {
        match self {
            Self::Key(key, down) => Some((Self::Key(key, false), !down)),
            Self::Button(button, down) => Some((Self::Button(button, false), !down)),
            Self::Move(_) => None,
        }
    }
}

fn for_qemu(events: &[Event], display: Size) -> Result<Vec<Value>> {
    Ok(events.iter().map(|event| event.for_qemu(display)).collect::<Result<Vec<_>>>()?.concat())
}

impl Hands {
    pub async fn new(helper: Helper, turn: OwnedMutexGuard<()>) -> Result<Self> {
        Ok(Self { state: helper.state().await?, helper, owed: Vec::new(), turn: Some(turn) })
    }

    /// Returns when X has taken them. Each must change something, and only the first may be a move.
    pub async fn send(&mut self, events: &[Event]) -> Result<()> {
        for burst in events.chunks(BURST) {
            let (encoded, releases) =
                (for_qemu(burst, self.state.size)?, || burst.iter().filter_map(|it| it.release()));
            // Until they are known to have been sent, any of them may be the last.
            self.owed.extend(releases().filter(|(_, is_release)| !is_release).map(|(release, _)| release));
            self.helper.0.input(encoded).await?;
            for (release, is_release) in releases() {
                self.owed.retain(|owed| *owed != release);
                self.owed.extend((!is_release).then_some(release));
            }
            self.state = self.helper.state_after(self.state.events.saturating_add(burst.len() as u64)).await?;
        }
        Ok(())
    }
}

impl Drop for Hands {
    fn drop(&mut self) {
        self.owed.reverse();
        if let Some(releases) = for_qemu(&self.owed, self.state.size).ok().filter(|releases| !releases.is_empty()) {
            let (machine, turn) = (self.helper.0.clone(), self.turn.take());
            tokio::spawn(async move { (machine.input(releases).await, drop(turn)) });
        }
    }
}
