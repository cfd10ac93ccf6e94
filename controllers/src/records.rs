//! The reads and writes that the loops make. Every write fails if the record has changed since it was read.

use std::collections::HashSet;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Event, EventSource, Namespace};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::core::DeserializeGuard;
use kube::{Api, Client, Resource, ResourceExt, Result};
use rigs_crds::{
    Conversation, ConversationSpec, MACHINE_FINALIZER, Rig, RigHost, RigHostSpec, RigSnapshot, RigStatus, RigToken,
};
use rigs_driver::Id;
use serde::Serialize;
use serde_json::json;

use crate::id_of;
use crate::image::Choice;
use crate::mirror::Record;
use crate::rig::DomainEvent;

/// The part of [`Cluster`] that the simulation stands in for. Reads are fresh, not from a cache.
pub trait Records: Send + Sync {
    fn hold(&self, rig: &Rig, held: bool) -> impl Future<Output = Result<Rig>> + Send;

    fn write_status(&self, rig: &Rig, status: &RigStatus) -> impl Future<Output = Result<Rig>> + Send;

    /// Publishing the same event again does nothing.
    fn publish(&self, rig: &Rig, event: &DomainEvent) -> impl Future<Output = Result<()>> + Send;

    fn host(&self) -> impl Future<Output = Result<RigHostSpec>> + Send;

    /// The uid of the conversation, unless it has ended.
    fn conversation(
        &self,
        workspace: &str,
        name: &str,
        create: bool,
    ) -> impl Future<Output = Result<Option<String>>> + Send;

    fn snapshot(&self, workspace: &str, name: &str) -> impl Future<Output = Result<Option<RigSnapshot>>> + Send;

    fn image(&self, rig: &Rig) -> impl Future<Output = Result<Choice>> + Send;

    fn workspace_is_gone(&self, workspace: &str) -> impl Future<Output = Result<bool>> + Send;

    fn token_uid(&self, workspace: &str, name: &str) -> impl Future<Output = Result<Option<String>>> + Send;

    /// Of every Rig of this host, readable or not.
    fn rig_ids(&self) -> impl Future<Output = Result<HashSet<Id>>> + Send;
}

pub struct Cluster {
    client: Client,
    host_name: String,
    /// Whether other hosts have rigs too.
    is_shared: bool,
}

pub trait Namespaced: Record + Resource<Scope = NamespaceResourceScope> {}
impl<K: Record + Resource<Scope = NamespaceResourceScope>> Namespaced for K {}

impl Cluster {
    pub fn new(client: Client, host_name: &str, is_shared: bool) -> Self {
        Self { client, host_name: host_name.to_owned(), is_shared }
    }

    pub fn beside<K: Namespaced>(&self, record: &impl Resource) -> Api<K> {
        Api::namespaced(self.client.clone(), record.meta().namespace.as_deref().unwrap_or_default())
    }

    pub async fn set_finalizer<K: Namespaced>(&self, record: &K, finalizer: &str, held: bool) -> Result<K> {
        let mut finalizers = record.finalizers().to_vec();
        if !held {
            finalizers.retain(|other| other != finalizer);
        } else if !holds(record, finalizer) {
            finalizers.push(finalizer.to_owned());
        }
        let patch = json!({"metadata": {"resourceVersion": record.resource_version(), "finalizers": finalizers}});
        self.beside(record).patch(&record.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await
    }

    pub async fn set_status<K: Namespaced>(&self, record: &K, status: &impl Serialize) -> Result<K> {
        patch_status(self.beside(record), record, status).await
    }

    pub async fn set_host_status(&self, host: &RigHost, status: &impl Serialize) -> Result<RigHost> {
        patch_status(Api::all(self.client.clone()), host, status).await
    }

    pub async fn ids<K: Record>(&self, selection: &ListParams) -> Result<HashSet<Id>> {
        let all = Api::<DeserializeGuard<K>>::all(self.client.clone()).list(selection).await?;
        Ok(all.iter().map(id_of).collect())
    }
}

async fn patch_status<K: Record>(api: Api<K>, record: &K, status: &impl Serialize) -> Result<K> {
    let patch = json!({"metadata": {"resourceVersion": record.resource_version()}, "status": status});
    api.patch_status(&record.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await
}

/// A field selector for rigs.
pub fn placed_on(host: &str) -> String {
    format!("status.host={host}")
}

pub fn holds(record: &impl Resource, finalizer: &str) -> bool {
    record.finalizers().iter().any(|other| other == finalizer)
}

pub fn is_deleted(record: &impl Resource) -> bool {
    record.meta().deletion_timestamp.is_some()
}

/// For a create that somebody else made first, or that a terminating workspace refuses.
pub fn ignoring_refusal<T>(created: Result<T>) -> Result<Option<T>> {
    match created {
        Err(kube::Error::Api(status))
            if status.is_already_exists() || status.is_forbidden() || status.is_not_found() =>
        {
            Ok(None)
        }
        created => created.map(Some),
    }
}

impl Records for Cluster {
    async fn hold(&self, rig: &Rig, held: bool) -> Result<Rig> {
        self.set_finalizer(rig, MACHINE_FINALIZER, held).await
    }

    async fn write_status(&self, rig: &Rig, status: &RigStatus) -> Result<Rig> {
        self.set_status(rig, status).await
    }

    async fn publish(&self, rig: &Rig, event: &DomainEvent) -> Result<()> {
        let now = Some(Time(Timestamp::now()));
        let record = Event {
            metadata: ObjectMeta {
                name: Some(format!("{}.{}.{}", rig.name_any(), id_of(rig), event.key)),
                ..ObjectMeta::default()
            },
            involved_object: rig.object_ref(&()),
            type_: Some(if event.is_warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(event.reason.to_owned()),
            message: Some(event.message.clone()),
            source: Some(EventSource { component: Some("rigs".to_owned()), host: Some(self.host_name.clone()) }),
            count: Some(1),
            first_timestamp: now.clone(),
            last_timestamp: now,
            ..Event::default()
        };
        ignoring_refusal(self.beside::<Event>(rig).create(&PostParams::default(), &record).await).map(drop)
    }

    async fn host(&self) -> Result<RigHostSpec> {
        let host = Api::<RigHost>::all(self.client.clone()).get_opt(&self.host_name).await?;
        Ok(host.map(|host| host.spec).unwrap_or_default())
    }

    async fn conversation(&self, workspace: &str, name: &str, create: bool) -> Result<Option<String>> {
        let api = Api::<Conversation>::namespaced(self.client.clone(), workspace);
        let mut found = api.get_opt(name).await?;
        if found.is_none() && create {
            ignoring_refusal(
                api.create(&PostParams::default(), &Conversation::new(name, ConversationSpec::default())).await,
            )?;
            found = api.get_opt(name).await?;
        }
        Ok(found.filter(|conversation| !is_deleted(conversation)).and_then(|conversation| conversation.metadata.uid))
    }

    async fn snapshot(&self, workspace: &str, name: &str) -> Result<Option<RigSnapshot>> {
        Api::namespaced(self.client.clone(), workspace).get_opt(name).await
    }

    async fn image(&self, rig: &Rig) -> Result<Choice> {
        crate::image::choose(self, rig).await
    }

    async fn workspace_is_gone(&self, workspace: &str) -> Result<bool> {
        Ok(Api::<Namespace>::all(self.client.clone()).get_opt(workspace).await?.is_none_or(|it| is_deleted(&it)))
    }

    async fn token_uid(&self, workspace: &str, name: &str) -> Result<Option<String>> {
        let token = Api::<RigToken>::namespaced(self.client.clone(), workspace).get_opt(name).await?;
        Ok(token.filter(|token| !is_deleted(token)).and_then(|token| token.metadata.uid))
    }

    async fn rig_ids(&self) -> Result<HashSet<Id>> {
        let field_selector = self.is_shared.then(|| placed_on(&self.host_name));
        self.ids::<Rig>(&ListParams { field_selector, ..ListParams::default() }).await
    }
}
