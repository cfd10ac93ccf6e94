//! Decides what an apply does. It reads the live records and writes nothing.

use std::{collections::HashSet, path::Path};

use anyhow::{Result, bail};
use rigs_client::Query;
use rigs_crds::{Fault, Kind};
use rigs_manifest::{Action, Document, Faults, Manifests, SOURCE, Source, Step};
use serde_json::Value;

use crate::{
    records::target::usage,
    session::{Global, Session, name_of},
};

/// What the manifests ask for.
pub struct Goals {
    pub documents: Vec<Document>,
    /// The sources whose earlier records are deleted if they are no longer declared.
    pub pruned_sources: Vec<Source>,
    /// Under `--watch`, a rig that has ended stays so until its document changes.
    watching: bool,
}

impl Goals {
    pub fn read(global: &Global, sources: &[Source], prune: bool, watching: bool) -> Result<Self> {
        if (prune || watching) && sources.contains(&Source::StandardInput) {
            usage("--prune and --watch need files or folders, not standard input");
        }
        let Manifests { documents, empty_files } = Manifests::read(sources, global.workspace.as_deref())?;
        // A file is empty halfway through many a save, and that must not be taken for a wish to delete.
        if (prune || watching) && !empty_files.is_empty() {
            let message = "holds no record; finish it, or delete the file";
            let faults =
                empty_files.into_iter().map(|file| rigs_manifest::Fault { file, line: None, message: message.into() });
            return Err(Faults(faults.collect()).into());
        }
        if documents.is_empty() && !prune && !watching {
            bail!("found no records; in a folder, only files that end in .yaml, .yml or .json are read");
        }
        Ok(Self { documents, pruned_sources: if prune { sources.into() } else { Vec::new() }, watching })
    }
}

/// The steps, in order, or every fault that stands in their way.
pub async fn plan(session: &Session, goals: &Goals) -> Result<Vec<Step>> {
    let existing: Vec<Value> = session.records(Kind::namespace()).items(&Query::default()).await?;
    let declared = goals.documents.iter().filter(|document| document.kind == Kind::namespace());
    let workspaces: HashSet<_> = existing.iter().map(name_of).chain(declared.map(Document::name)).collect();

    let (mut steps, mut faults) = (Vec::new(), Vec::new());
    for document in &goals.documents {
        if let Some(missing) = document.workspace().filter(|workspace| !workspaces.contains(workspace)) {
            let message = format!("there is no workspace {missing:?}; run `rigctl workspace create {missing}` first");
            faults.push(document.locate(&Fault::invalid("metadata.namespace", message)));
            continue;
        }
        match plan_one(session, goals, document).await? {
            Ok(step) => steps.push(step),
            Err(Faults(found)) => faults.extend(found),
        }
    }
    if !faults.is_empty() {
        return Err(Faults(faults).into());
    }
    steps.extend(leftovers(session, goals).await?);
    Ok(steps)
}

pub async fn plan_one(session: &Session, goals: &Goals, document: &Document) -> Result<Result<Step, Faults>> {
    let live = session.client.records(document.kind, document.workspace()).find(document.name()).await?;
    Ok(document.step(live.unwrap_or_default(), &session.workspace, goals.watching))
}

/// What the pruned sources declared earlier, for this workspace, and no longer do. Workspaces and hosts are never
/// pruned, since more than this source's records would go with them.
async fn leftovers(session: &Session, goals: &Goals) -> Result<Vec<Step>> {
    let declared: HashSet<_> =
        goals.documents.iter().map(|each| (each.kind.name, each.workspace(), each.name())).collect();
    let mut steps = Vec::new();
    for kind in Kind::custom().filter(|kind| kind.namespaced && !goals.pruned_sources.is_empty()) {
        for live in session.client.records(kind, None).items::<Value>(&Query::default()).await? {
            let source = live["metadata"]["annotations"][SOURCE].as_str().and_then(|source| source.split_once(':'));
            let was_ours = source.is_some_and(|(workspace, file)| {
                workspace == session.workspace
                    && goals.pruned_sources.iter().any(|source| source.covers(Path::new(file)))
            });
            if was_ours && !declared.contains(&(kind.name, live["metadata"]["namespace"].as_str(), name_of(&live))) {
                steps.push(Step { kind, action: Action::Prune, live, desired: Value::Null });
            }
        }
    }
    Ok(steps)
}
