//! The controllers' way to the records: the same API as everyone's, called as a function.

use anyhow::{Context, Result};
use axum::Router;
use kube::{
    Api, Client,
    api::{Patch, PatchParams, PostParams},
};
use rigs_crds::{DEFAULT_WORKSPACE, Kind, LOCAL_HOST, RigHost};
use serde_json::{Value, json};

pub(crate) fn client(records: Router) -> Client {
    Client::new(records.with_state::<()>(()), DEFAULT_WORKSPACE)
}

/// Makes the default workspace and this host's record, unless they exist.
pub(crate) async fn create_built_in_records(client: &Client, allow_emulation: bool) -> Result<()> {
    for (kind, name) in [(Kind::namespace(), DEFAULT_WORKSPACE), (Kind::of::<RigHost>(), LOCAL_HOST)] {
        let record = json!({"metadata": {"name": name}}).to_string().into_bytes();
        let request = kube::core::Request::new(kind.collection_path(None)).create(&PostParams::default(), record)?;
        match client.request::<Value>(request).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {}
            created => drop(created.with_context(|| format!("cannot create the {} {name}", kind.name))?),
        }
    }
    if allow_emulation {
        let consent = Patch::Merge(json!({"spec": {"allowEmulation": true}}));
        Api::<RigHost>::all(client.clone()).patch(LOCAL_HOST, &PatchParams::default(), &consent).await?;
    }
    Ok(())
}
