//! The store, as the loops see it: a request can fail before it lands, or land and lose its answer.

use std::collections::HashSet;

use kube::core::Status;
use kube::{Error, ResourceExt, Result};
use rigs_crds::{MACHINE_FINALIZER, Rig, RigHostSpec, RigSnapshot, RigStatus};
use rigs_driver::Id;

use super::world::{State, World};
use crate::records::Records;
use crate::rig::DomainEvent;
use crate::{id_of, phase_of};

pub struct FakeStore(pub World);

fn failure(reason: &str) -> Error {
    Error::Api(Status::failure(reason, reason).boxed())
}

impl FakeStore {
    async fn request<T>(&self, serve: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        self.0.interleave().await;
        if self.0.lock().misfortune(25) {
            return Err(failure("the request was lost"));
        }
        let answer = serve(&mut self.0.lock());
        self.0.interleave().await;
        if self.0.lock().misfortune(25) { Err(failure("the answer was lost")) } else { answer }
    }

    async fn update(&self, rig: &Rig, change: impl FnOnce(&mut State, &mut Rig)) -> Result<Rig> {
        self.request(|state| {
            let mut current = Rig::clone(state.rigs().get(&rig.name_any()).ok_or_else(|| failure("NotFound"))?);
            if current.resource_version() != rig.resource_version() {
                return Err(failure("Conflict"));
            }
            change(state, &mut current);
            Ok(state.write(current))
        })
        .await
    }
}

impl Records for FakeStore {
    async fn hold(&self, rig: &Rig, held: bool) -> Result<Rig> {
        self.update(rig, |state, rig| {
            if !held && state.machines.contains_key(&id_of(rig)) {
                state.violate(format!("{} was released while its machine exists", rig.name_any()));
            }
            rig.metadata.finalizers = held.then(|| vec![MACHINE_FINALIZER.to_owned()]);
        })
        .await
    }

    async fn write_status(&self, rig: &Rig, status: &RigStatus) -> Result<Rig> {
        self.update(rig, |state, rig| {
            let reason = rig.status.as_ref().and_then(|status| status.close_reason);
            if phase_of(rig).is_final() && status.phase != phase_of(rig)
                || reason.is_some() && reason != status.close_reason
            {
                state.violate(format!("the end of {} was taken back", rig.name_any()));
            }
            if status.phase.is_final() && state.machines.contains_key(&id_of(rig)) {
                state.violate(format!("{} is said to be gone while its machine exists", rig.name_any()));
            }
            rig.status = Some(status.clone());
        })
        .await
    }

    async fn publish(&self, _: &Rig, _: &DomainEvent) -> Result<()> {
        self.request(|_| Ok(())).await
    }

    async fn host(&self) -> Result<RigHostSpec> {
        self.request(|_| Ok(())).await.map(|()| self.0.host())
    }

    async fn conversation(&self, _: &str, _: &str, create: bool) -> Result<Option<String>> {
        self.request(|state| {
            if create && state.conversation.is_none() {
                state.conversation = Some(format!("{:?}", state.now()));
            }
            Ok(state.conversation.clone())
        })
        .await
    }

    async fn snapshot(&self, _: &str, _: &str) -> Result<Option<RigSnapshot>> {
        self.request(|_| Ok(None)).await
    }

    async fn image(&self, _: &Rig) -> Result<crate::image::Choice> {
        Ok(Default::default())
    }

    async fn workspace_is_gone(&self, _: &str) -> Result<bool> {
        self.request(|_| Ok(false)).await
    }

    async fn token_uid(&self, _: &str, _: &str) -> Result<Option<String>> {
        self.request(|_| Ok(None)).await
    }

    async fn rig_ids(&self) -> Result<HashSet<Id>> {
        self.request(|state| Ok(state.rigs().values().map(|rig| id_of(&**rig)).collect())).await
    }
}
