//! Rigs that live only as long as the command that opened them, such as that of `rigctl run`.
//!
//! The command holds a connection under a random token, and puts the token in an annotation of its rig. A rig whose
//! token nobody holds is closed, so it goes even if the command, or the daemon, was killed.

use std::sync::Arc;

use futures::{Stream, StreamExt};
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use rigs_crds::{Rig, TETHER_ANNOTATION};
use tokio::sync::{mpsc, watch};

use crate::mirror::{self, Mirror};

pub struct Tethers {
    held: watch::Sender<Vec<String>>,
    released: mpsc::UnboundedSender<String>,
}

/// Holds its token until it is dropped.
pub struct Tether(Arc<Tethers>, String);

fn token(rig: &Rig) -> Option<&String> {
    rig.annotations().get(TETHER_ANNOTATION)
}

impl Tethers {
    /// With the tokens that are let go of.
    pub fn new() -> (Arc<Self>, mpsc::UnboundedReceiver<String>) {
        let (released, releases) = mpsc::unbounded_channel();
        (Arc::new(Self { held: watch::Sender::default(), released }), releases)
    }

    pub fn hold(self: &Arc<Self>, token: String) -> Tether {
        self.held.send_modify(|held| held.push(token.clone()));
        Tether(self.clone(), token)
    }

    pub fn has_let_go_of(&self, rig: &Rig) -> bool {
        token(rig).is_some_and(|token| !self.held.borrow().contains(token))
    }

    pub async fn let_go_of(&self, token: &str) {
        let _ = self.held.subscribe().wait_for(|held| held.iter().all(|other| other != token)).await;
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        let Self(tethers, token) = self;
        // Only this one hold: whoever can read a rig's record can hold its token too.
        tethers.held.send_modify(|held| _ = held.iter().position(|other| other == token).map(|it| held.remove(it)));
        let _ = tethers.released.send(token.clone());
    }
}

/// The rigs of each token that is let go of.
pub fn released(
    rigs: &Mirror<Rig>,
    tokens: mpsc::UnboundedReceiver<String>,
) -> impl Stream<Item = ObjectRef<Rig>> + use<> {
    let rigs = rigs.clone();
    mirror::stream(tokens).flat_map(move |released| {
        let tethered = rigs.matching(|rig| token(rig) == Some(&released));
        futures::stream::iter(tethered.into_iter().map(|rig| ObjectRef::from_obj(&*rig)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_holder_who_leaves_does_not_close_the_rig() {
        let ((tethers, _releases), mut rig) = (Tethers::new(), Rig::new("dev", Default::default()));
        rig.annotations_mut().insert(TETHER_ANNOTATION.to_owned(), "token".to_owned());
        let opener = tethers.hold("token".to_owned());
        drop(tethers.hold("token".to_owned()));
        assert!(!tethers.has_let_go_of(&rig));
        drop(opener);
        assert!(tethers.has_let_go_of(&rig));
    }
}
