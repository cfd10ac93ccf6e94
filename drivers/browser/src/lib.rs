//! Driving a guest's browser.
//!
//! The [`verbs`] are written once. They ask the script in `page/` about each document, and a thin [`protocol`] for what
//! only the browser can do. The protocols turn their events into one [`state`], which the guest keeps a copy of, so
//! a new daemon or a fork carries on where the last [`link`] ended. Nothing that a browser says is trusted.

mod frames;
mod install;
mod link;
mod logs;
mod page;
mod picture;
mod protocol;
mod session;
mod state;
mod verbs;

use std::sync::Arc;

use async_trait::async_trait;
pub use install::{QUIET, files, fingerprint, trust};
use rigs_crds::{Display, Engine};
use rigs_ports::Line;
use rigs_verbs::browser::Browser as Action;
use rigs_verbs::error::Result;
use rigs_verbs::{Effect, Outcome, Verbs};
pub use state::DOWNLOADS;
use tokio::sync::Mutex;
pub use verbs::{Landing, Visit};

use crate::logs::Logs;
use crate::session::Session;

/// The machine that a browser runs in.
#[async_trait]
pub trait Guest: Send + Sync {
    /// The stream of [`rigs_protocol::browser`].
    async fn attach(&self) -> Option<Box<dyn Line>>;
    async fn dial(&self, port: u16) -> Option<Box<dyn Line>>;
    /// Whether it succeeded.
    async fn run(&self, exec: rigs_protocol::exec::Exec) -> bool;
}

/// How to reach a browser, and how it should be.
#[derive(Clone)]
pub struct Setting {
    pub guest: Arc<dyn Guest>,
    pub engine: Engine,
    /// The viewport, until an action sets another.
    pub display: Display,
    /// The certificate of the dev domains' authority, in PEM. A template gets none: data directories share it.
    pub authority: Option<Arc<str>>,
}

/// The browser of one machine. It outlives the machine's restarts and its sleep.
#[derive(Default)]
pub struct Browser {
    session: Mutex<Option<Arc<Session>>>,
    logs: Arc<Logs>,
    /// Held by an action that mutates.
    turn: Mutex<()>,
}

impl Browser {
    async fn session(&self, setting: &Setting) -> Result<Arc<Session>> {
        let mut known = self.session.lock().await;
        let session = match known.clone().filter(|session| session.link.is_live()) {
            Some(session) => session,
            None => known.insert(Arc::new(Session::attach(setting, self.logs.clone()).await?)).clone(),
        };
        session.prepare(setting).await.map(|()| session)
    }

    /// Returns once the browser has started, and shows its start page if it is new.
    pub async fn await_start(&self, setting: &Setting) -> Result<()> {
        self.session(setting).await.map(drop)
    }

    /// Goes through what most actions do, so that its code is in memory and, under emulation, translated.
    pub async fn warm_up(&self, setting: &Setting) -> Result<()> {
        verbs::rehearse(&*self.session(setting).await?).await
    }

    /// An upload's `paths` are the guest's by now.
    pub async fn act(&self, setting: &Setting, action: &Action) -> Result<Outcome> {
        let _turn = if action.effect() == Effect::Mutates { Some(self.turn.lock().await) } else { None };
        verbs::carry_out(&*self.session(setting).await?, action).await
    }

    /// Lets go of the mouse button, if an action has left it down.
    pub async fn release_input(&self, setting: &Setting) -> Result<()> {
        verbs::release_button(&*self.session(setting).await?).await
    }
}
