//! What a browser or a desktop reaches with no rule: its conversation's terminal, and its workspace's dev domains.

use std::sync::{Arc, OnceLock, Weak};

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::ResourceExt;
use rigs_crds::{Rig, RigSpec, Surface, TOKEN_ANNOTATION};
use rigs_driver::Driver;
use rigs_gate::{Host, Neighbours};
use rigs_ports::Portal;
use tokio::net::UnixStream;

use crate::mirror::Mirror;
use crate::{id_of, reusable};

pub struct OfBrowser {
    pub browser: Rig,
    pub rigs: Mirror<Rig>,
    /// The driver holds the gate that holds this.
    pub driver: Weak<dyn Driver>,
    /// Set once there is a dev domain.
    pub portal: Arc<OnceLock<Portal>>,
}

/// An agent can choose the name of its conversation, so the name alone gets its browser into nobody else's terminal.
fn terminal_of<'a>(browser: &Rig, rigs: impl IntoIterator<Item = &'a Rig>) -> Option<&'a Rig> {
    let wanted =
        RigSpec { surface: Surface::Terminal, conversation: browser.spec.conversation.clone(), ..RigSpec::default() };
    let token = |rig: &Rig| rig.annotations().get(TOKEN_ANNOTATION).cloned();
    let belongs = |rig: &&Rig| {
        rig.namespace() == browser.namespace() && (browser.opened_by_person() || token(rig) == token(browser))
    };
    reusable(rigs.into_iter().filter(belongs), &wanted)
}

impl Neighbours for OfBrowser {
    fn connect(&self, host: &Host, port: u16) -> Option<BoxFuture<'static, Option<UnixStream>>> {
        let (workspace, is_localhost) =
            (self.browser.namespace()?, *host == Host::Address(rigs_protocol::browser::LOCALHOST.into()));
        // A browser looks no name under .localhost up, so all of them arrive at that one address.
        let is_asked_for = |domain: &str| match host {
            Host::Name(name) => name == domain,
            Host::Address(_) => is_localhost && domain.ends_with(".localhost"),
        };
        if let Some(portal) =
            self.portal.get().filter(|it| [80, 443].contains(&port) && it.serves(&workspace, is_asked_for))
        {
            let (ours, theirs) = UnixStream::pair().ok()?;
            tokio::spawn(portal.clone().serve(theirs, port == 443, workspace));
            return Some(async { Some(ours) }.boxed());
        }
        if !is_localhost {
            return None;
        }
        let rigs = self.rigs.matching(|rig| rig.spec.conversation == self.browser.spec.conversation);
        let terminal = terminal_of(&self.browser, rigs.iter().map(|rig| &**rig));
        let network = terminal.and_then(|terminal| self.driver.upgrade()?.network(&id_of(terminal)));
        let connect = async move {
            let (mut line, (ours, mut theirs)) = (network?.door.dial(port).await.ok()?, UnixStream::pair().ok()?);
            tokio::spawn(async move {
                tokio::io::copy_bidirectional_with_sizes(&mut line, &mut theirs, 64 << 10, 64 << 10).await
            });
            Some(ours)
        };
        Some(connect.boxed())
    }
}

#[cfg(test)]
mod tests {
    use rigs_crds::OPENER_ANNOTATION;

    use super::*;

    fn rig(surface: Surface, workspace: &str, conversation: Option<&str>, opener: &str, token: &str) -> Rig {
        let mut rig =
            Rig::new("rig", RigSpec { surface, conversation: conversation.map(Into::into), ..RigSpec::default() });
        rig.metadata.namespace = Some(workspace.into());
        rig.annotations_mut()
            .extend([(OPENER_ANNOTATION.into(), opener.into()), (TOKEN_ANNOTATION.into(), token.into())]);
        rig
    }

    #[test]
    fn an_agents_browser_reaches_only_a_terminal_of_its_conversation_its_workspace_and_its_token() {
        let reaches = |conversation, terminal: Rig| {
            terminal_of(&rig(Surface::Browser, "a", conversation, "agent:bot", "ann/1"), [&terminal]).is_some()
        };
        assert!(reaches(Some("talk"), rig(Surface::Terminal, "a", Some("talk"), "member:ann", "ann/1")));
        assert!(!reaches(Some("talk"), rig(Surface::Terminal, "a", Some("talk"), "member:bob", "bob/1")));
        assert!(!reaches(Some("talk"), rig(Surface::Terminal, "b", Some("talk"), "member:ann", "ann/1")));
        assert!(!reaches(Some("talk"), rig(Surface::Terminal, "a", Some("other"), "member:ann", "ann/1")));
        assert!(!reaches(None, rig(Surface::Terminal, "a", None, "member:ann", "ann/1")));
    }
}
