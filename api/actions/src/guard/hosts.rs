//! In a fleet, which host judges a write. What needs a rig's control lock, its audit log or its host's folders is
//! referred to that host, where it passes this same guard.

use kube::ResourceExt;
use rigs_access::{Principal, Referral};
use rigs_crds::{DevDomain, Kind, PortForward, Rig, TETHER_ANNOTATION, made_on};
use serde_json::Value;

use super::{Visit, typed};
use crate::refusal::{Code, Refusal};

/// Whether opening it involves its host: an agent's audit row, the check of a folder, or the hold of a command.
pub fn must_meet_its_host(who: &Principal, rig: &Rig) -> bool {
    who.is_agent() || rig.spec.worktree.is_some() || rig.annotations().contains_key(TETHER_ANNOTATION)
}

impl Visit {
    /// The refusal is seen only if the request has been passed on once already.
    fn refer_to(&self, host: &str) -> Result<(), Refusal> {
        self.head.extensions.get::<Referral>().inspect(|referral| referral.to(host));
        Err(Code::Unavailable.because(format!("this is for the host {host}; try again")))
    }

    pub(super) fn refer_to_host_of(&self, rig: &Rig) -> Result<(), Refusal> {
        let host = self.chokepoint.controllers.fleet().and_then(|fleet| fleet.elsewhere(rig));
        host.map_or(Ok(()), |host| self.refer_to(host))
    }

    pub(super) async fn refer_new_rig(&self, record: &Value) -> Result<(), Refusal> {
        let (who, workspace) = (&self.who, self.workspace());
        let fleet = self.chokepoint.controllers.fleet().filter(|_| who.entry.is_none());
        let Some(fleet) = fleet.filter(|_| self.subject.kind == Kind::of::<Rig>()) else { return Ok(()) };
        let rig: Rig = typed(record)?;
        let (spec, conversation) = (&rig.spec, rig.spec.conversation.as_ref().or(who.conversation.as_ref()));
        // A folder that is named on this host is this host's, unless the rig is a copy of one that had it elsewhere.
        if !must_meet_its_host(who, &rig) || spec.worktree.is_some() && spec.from_snapshot.is_none() {
            return Ok(());
        }
        let mut host = spec.from_snapshot.as_ref().and_then(|name| {
            let of_original = made_on(&rig).filter(|host| !who.is_agent() && fleet.peer(host).is_some());
            fleet.host_of_snapshot(workspace, name).or(of_original.map(String::from))
        });
        if let (None, Some(name)) = (&host, conversation) {
            host = fleet.host_of_conversation(workspace, name).await;
        }
        if host.is_none() && who.worktree.is_none() && spec.worktree.is_none() {
            host = fleet.suggest(spec, conversation.unwrap_or(&rig.name_any()));
        }
        host.filter(|host| host != fleet.host_name()).map_or(Ok(()), |host| self.refer_to(&host))
    }

    /// A forward or a domain listens on the host that its maker talks to.
    pub(super) fn listens_on(&self) -> Option<&str> {
        let listens = [Kind::of::<PortForward>(), Kind::of::<DevDomain>()].contains(&self.subject.kind);
        let fleet = self.chokepoint.controllers.fleet().filter(|_| listens)?;
        Some(self.who.entry.as_deref().unwrap_or(fleet.host_name()))
    }
}
