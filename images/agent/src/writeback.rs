//! Writing to the disk what commands have left in memory, so that a crash does not take it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::{spawn_blocking, spawn_local};

/// So that a run of commands shares one sync.
const UNHURRIED: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Writeback {
    is_due: Notify,
    is_urgent: Cell<bool>,
}

impl Writeback {
    pub fn start() -> Rc<Self> {
        let writeback = Rc::new(Self::default());
        let own = writeback.clone();
        spawn_local(async move {
            loop {
                own.is_due.notified().await;
                if !own.is_urgent.get() {
                    tokio::time::sleep(UNHURRIED).await;
                }
                let _ = spawn_blocking(rustix::fs::sync).await;
            }
        });
        writeback
    }

    /// A worktree's changes cannot be made again, so with one it starts at once.
    pub fn after_a_command(&self, has_worktree: bool) {
        self.is_urgent.set(has_worktree);
        self.is_due.notify_one();
    }
}
