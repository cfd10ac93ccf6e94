//! `rigctl snapshot`, and `rigctl fork`, which is a snapshot that lasts only until its one copy is open.

use anyhow::{Result, bail};
use clap::Args;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use rigs_crds::{API_VERSION, HOST_ANNOTATION, Kind, Phase, Rig, RigSnapshot, RigSnapshotSpec, RigSpec};

use super::{lifecycle, open, random_hex};
use crate::records::wait::{self, Goal};
use crate::session::Session;
use crate::terminal;

#[derive(Args)]
pub struct Copy {
    rig: String,
    /// The copy's name [default: a new one]
    #[arg(long)]
    name: Option<String>,
}

impl Copy {
    fn name(&self) -> String {
        let stem: String = self.rig.chars().take(50).collect();
        self.name.clone().unwrap_or_else(|| format!("{}-{}", stem.trim_end_matches('.'), random_hex(5)))
    }

    pub async fn snapshot(self, session: &Session) -> Result<()> {
        lifecycle::live(session, &self.rig).await?;
        let (kind, name) = (Kind::of::<RigSnapshot>(), self.name());
        let created = session.records(kind).create(&RigSnapshot::new(&name, RigSnapshotSpec { rig: self.rig })).await?;
        wait::until(&session.client, kind, serde_json::to_value(created)?, Goal::Phase(Phase::Ready), None).await?;
        terminal::print(format_args!("{name}\n"))
    }

    pub async fn fork(self, session: &Session) -> Result<()> {
        let (original, name) = (lifecycle::live(session, &self.rig).await?, self.name());
        let snapshot_name = format!("{name}-fork-{}", random_hex(5));
        // The set-up has run already: its results are on the disk.
        let spec =
            RigSpec { from_snapshot: Some(snapshot_name.clone()), state: None, setup: Vec::new(), ..original.spec };
        let mut copy = Rig::new(&name, spec);
        copy.metadata.labels = original.metadata.labels;
        // In a fleet, its worktree is a folder of the original's host.
        let host = original.status.and_then(|status| status.host_uid.and(status.host));
        copy.metadata.annotations = host.map(|host| [(HOST_ANNOTATION.to_owned(), host)].into());
        let Ok(copy) = open::create(session, &copy).await? else {
            bail!("the rig {name} is already open; choose another --name")
        };

        // Should this command be killed, the snapshot goes with the copy's record.
        let uid = copy.metadata.uid.clone().unwrap_or_default();
        let owner = OwnerReference {
            api_version: API_VERSION.into(),
            kind: "Rig".into(),
            name: name.clone(),
            uid,
            ..Default::default()
        };
        let mut snapshot = RigSnapshot::new(&snapshot_name, RigSnapshotSpec { rig: self.rig });
        snapshot.metadata.owner_references = Some(vec![owner]);
        let snapshots = session.records(Kind::of::<RigSnapshot>());
        snapshots.create(&snapshot).await?;
        let opened = open::until_ready(session, &copy).await;
        let deleted = snapshots.delete(&snapshot_name, None).await;
        opened?;
        if let Some(held) = deleted? {
            wait::until(&session.client, Kind::of::<RigSnapshot>(), held, Goal::Deleted, None).await?;
        }
        terminal::print(format_args!("{name}\n"))
    }
}
