//! Finding the rig that an action is for: by name, or as a conversation's, which is opened if need be.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{ListParams, PostParams};
use kube::{Api, ResourceExt};
use rigs_access::Principal;
use rigs_controllers::{host_of, id_of, name_in_conversation, reusable};
use rigs_crds::{DesiredState, Engine, Rig, RigSpec, Surface, Worktree, is_name};
use rigs_driver::Id;
use serde::Deserialize;

use crate::Chokepoint;
use crate::chokepoint::check_live;
use crate::refusal::{Code, Refusal};

const PLACEMENT_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Deserialize)]
pub struct Named {
    pub workspace: String,
    pub rig: String,
}

#[derive(Clone, Deserialize)]
pub struct InConversation {
    pub workspace: String,
    pub conversation: String,
}

#[derive(Clone)]
pub enum Target {
    Named(Named),
    Reused(InConversation, Wish),
}

/// Which of a conversation's rigs is meant.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wish {
    #[serde(skip)]
    pub surface: Surface,
    pub engine: Option<Engine>,
    pub device: Option<String>,
}

impl Target {
    pub fn workspace(&self) -> &str {
        match self {
            Self::Named(Named { workspace, .. }) | Self::Reused(InConversation { workspace, .. }, ..) => workspace,
        }
    }
}

impl Named {
    pub fn of(rig: &Rig) -> Self {
        Self { workspace: rig.namespace().unwrap_or_default(), rig: rig.name_any() }
    }

    pub fn not_found(&self) -> Refusal {
        let Self { workspace, rig } = self;
        Code::NotFound
            .because(format!("rig {rig:?} not found in the workspace {workspace}; list the rigs to see their names"))
    }
}

impl InConversation {
    pub fn spec(&self, wish: &Wish) -> RigSpec {
        let Wish { surface, engine, device } = wish.clone();
        RigSpec { surface, engine, device, conversation: Some(self.conversation.clone()), ..RigSpec::default() }
    }

    pub fn check(&self, who: &Principal) -> Result<(), Refusal> {
        match &who.conversation {
            _ if !is_name(&self.workspace) || !is_name(&self.conversation) => {
                Err(Code::InvalidAction.because("that is not a conversation's name"))
            }
            Some(own) if *own != self.conversation => {
                Err(Code::Denied.because(format!("{} acts only in the conversation {own}", who.name)))
            }
            _ => Ok(()),
        }
    }
}

impl Chokepoint {
    pub(crate) fn rigs(&self, workspace: &str) -> Api<Rig> {
        Api::namespaced(self.records.clone(), workspace)
    }

    /// Read afresh, so that an action never reaches the machine of an earlier rig of the same name.
    ///
    /// In a fleet, a running rig of this host is taken as last seen. Its name is not free until its machine is gone.
    pub(crate) async fn find(&self, named: &Named) -> Result<Option<Rig>, Refusal> {
        // Both go into a path.
        if !is_name(&named.workspace) || !is_name(&named.rig) {
            return Ok(None);
        }
        let seen = self.controllers.fleet().and_then(|fleet| fleet.own_rig(&named.workspace, &named.rig));
        if let Some(rig) = seen.filter(|rig| check_live(rig).is_ok() && rig.spec.state() == DesiredState::Running) {
            return Ok(Some(Rig::clone(&rig)));
        }
        Ok(self.rigs(&named.workspace).get_opt(&named.rig).await?)
    }

    pub(crate) async fn get(&self, named: &Named) -> Result<Rig, Refusal> {
        self.find(named).await?.ok_or_else(|| named.not_found())
    }

    /// `None` if a conversation has no such rig yet.
    pub(crate) async fn locate(&self, who: &Principal, target: &Target) -> Result<Option<Rig>, Refusal> {
        let (place, wanted) = match target {
            Target::Named(named) => return self.once_here(self.get(named).await?).await.map(Some),
            Target::Reused(place, wish) => (place, place.spec(wish)),
        };
        place.check(who)?;
        let cached = self.controllers.rigs_in(&place.workspace);
        let Some(likely) = reusable(cached.iter().map(|rig| &**rig).filter(|rig| who.reaches(rig)), &wanted) else {
            return Ok(None);
        };
        let fresh = self.find(&Named::of(likely)).await?;
        Ok(fresh.filter(|rig| who.reaches(rig) && reusable([rig], &wanted).is_some()))
    }

    /// In a fleet, a request can be sent to a host before its rig has one, and the rig can then go to another.
    async fn once_here(&self, mut rig: Rig) -> Result<Rig, Refusal> {
        let Some(fleet) = self.controllers.fleet().filter(|_| check_live(&rig).is_ok()) else { return Ok(rig) };
        let Named { workspace, rig: name } = Named::of(&rig);
        if host_of(&rig).is_none() {
            rig = fleet.find(&workspace, &name, PLACEMENT_PATIENCE).await.map_or(rig, Arc::unwrap_or_clone);
        }
        match host_of(&rig) {
            Some(host) if host == fleet.host_name() => Ok(rig),
            Some(host) => Err(Code::NotReady
                .because(format!("rig/{name} is on the host {host}; ask again, or to copy to it use `rigctl cp`"))),
            None => {
                let why = rig.status.map_or("waiting for a host".to_owned(), |status| status.message);
                Err(Code::Provisioning.because(format!("rig/{name}")).quoting(why))
            }
        }
    }

    pub(crate) async fn open(&self, who: &Principal, place: &InConversation, wanted: RigSpec) -> Result<Rig, Refusal> {
        self.once_here(self.reuse_or_create(who, place, wanted).await?).await
    }

    /// The name follows from the conversation, so of two calls at once, the second finds the first one's rig.
    async fn reuse_or_create(&self, who: &Principal, place: &InConversation, wanted: RigSpec) -> Result<Rig, Refusal> {
        let api = self.rigs(&place.workspace);
        let _turn = self.creating.lock().await;
        let members =
            api.list(&ListParams::default().fields(&format!("spec.conversation={}", place.conversation))).await?.items;
        if let Some(rig) = reusable(members.iter().filter(|rig| who.reaches(rig)), &wanted) {
            return Ok(rig.clone());
        }
        // A closed rig keeps its name, so that its record and its audit log stay easy to find.
        for name in (1..)
            .map(|number| name_in_conversation(&wanted, number))
            .filter(|name| members.iter().all(|rig| rig.name_any() != *name))
        {
            if self.is_named_by_a_rule(&place.workspace, &name).await? {
                continue;
            }
            // A phone installs from it.
            let has_one = wanted.surface == Surface::Terminal || !wanted.surface.is_vm();
            let worktree = who.worktree.clone().filter(|_| has_one).map(|path| Worktree { path });
            if let (Some(_), Some(entry)) = (&worktree, &who.entry) {
                let here = self.controllers.host_name();
                return Err(Code::Unsupported.because(format!(
                    "the worktree is on the host {entry}, and the conversation's rigs are on {here}; close them, or \
                     use another conversation"
                )));
            }
            let mut rig = Rig::new(&name, RigSpec { worktree, ..wanted.clone() });
            self.vet_new_rig(who, &place.workspace, &mut rig).await?;
            match api.create(&PostParams::default(), &rig).await {
                Err(kube::Error::Api(status)) if status.is_already_exists() => {}
                created => return Ok(created?),
            }
        }
        unreachable!("the numbers do not end")
    }

    pub(crate) async fn id_of_recorded(&self, who: &Principal, named: &Named) -> Result<Option<Id>, Refusal> {
        Ok(self.recorded(who, named).await?.as_ref().map(id_of))
    }

    /// The rig behind a name or an id, among those that have a record.
    pub(crate) async fn recorded(&self, who: &Principal, named: &Named) -> Result<Option<Rig>, Refusal> {
        let by_id =
            || self.controllers.rigs_in(&named.workspace).into_iter().find(|rig| id_of(&**rig).as_str() == named.rig);
        match self.find(named).await?.or_else(|| by_id().map(|rig| Rig::clone(&rig))) {
            Some(rig) if who.reaches(&rig) => Ok(Some(rig)),
            // Whose a rig was is in its record, so an agent reads nothing of one that has none.
            _ if who.is_agent() => Err(named.not_found()),
            _ => Ok(None),
        }
    }
}
