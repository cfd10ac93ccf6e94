//! A browser or a desktop, as a person uses it.

use std::sync::Arc;

use rigs_browser::Visit;
use rigs_desktop::Helper;
use rigs_protocol::clip::Clip;
use rigs_protocol::desktop::Selection;
use rigs_qemu::Lease;
use rigs_verbs::gesture::Gesture;

use crate::pass::Pass;
use crate::refusal::{Code, Refusal};
use crate::screen::{explained, has_none};

pub struct Screen<'a> {
    pass: &'a Pass,
    lease: Arc<Lease>,
}

enum Kind<'a> {
    Desktop(&'a rigs_desktop::Desktop, Helper),
    Browser(Visit),
}

impl<'a> Screen<'a> {
    pub async fn of(pass: &'a Pass) -> Result<Self, Refusal> {
        if pass.phone().is_some() {
            return Err(Code::Unsupported.because("a phone cannot do this"));
        }
        Ok(Self { pass, lease: pass.lease().await? })
    }

    async fn kind(&self) -> Result<Kind<'_>, Refusal> {
        match self.lease.desktop(&self.pass.rig.spec) {
            Some((desktop, helper)) => Ok(Kind::Desktop(desktop, helper)),
            None => self.browser().await.map(Kind::Browser),
        }
    }

    pub async fn browser(&self) -> Result<Visit, Refusal> {
        let (browser, setting) = self.lease.browser(&self.pass.rig.spec).ok_or_else(has_none)?;
        self.run(browser.visit(&setting)).await
    }

    /// A takeover ends it.
    pub async fn run<T>(&self, work: impl Future<Output = rigs_verbs::error::Result<T>>) -> Result<T, Refusal> {
        self.pass.unless_taken(async { explained(work.await, &self.lease).await }).await
    }

    pub async fn follow(&self, gesture: &Gesture) -> Result<(), Refusal> {
        match self.kind().await? {
            Kind::Desktop(desktop, helper) => self.run(desktop.follow(&helper, gesture)).await,
            Kind::Browser(browser) => self.run(browser.follow(gesture)).await,
        }
    }

    pub async fn clipboard(&self) -> Result<Clip, Refusal> {
        match self.kind().await? {
            Kind::Desktop(_, helper) => self.run(helper.clip(Selection::Clipboard)).await,
            Kind::Browser(browser) => self.run(browser.clipboard()).await,
        }
    }

    pub async fn offer(&self, clip: &Clip) -> Result<(), Refusal> {
        match self.kind().await? {
            Kind::Desktop(_, helper) => self.run(helper.offer(clip)).await,
            Kind::Browser(browser) => self.run(browser.offer(clip)).await,
        }
    }

    pub async fn dragged(&self) -> Result<Clip, Refusal> {
        match self.kind().await? {
            Kind::Desktop(desktop, helper) => self.run(desktop.dragged(&helper)).await,
            Kind::Browser(_) => Err(Code::Unsupported.because("only a desktop can be dragged out of")),
        }
    }
}
