//! Decides what an apply does. It reads the live records and writes nothing.

use std::{collections::HashSet, path::Path};

use anyhow::{Result, bail};
use rigs_client::Query;
use rigs_crds::{DesiredState, Fault, Kind, Phase, Rig};
use rigs_manifest::{Document, Faults, Manifests, SOURCE, Source, merge_patch};
use serde_json::Value;

use crate::{
    records::{
        target::{label, usage},
        wait::phase_of,
    },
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
        let Manifests { mut documents, empty_files } = Manifests::read(sources, global.workspace.as_deref())?;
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
        // A rig's set-up starts within milliseconds, and needs its rules and its image by then.
        let is_needed = |kind: &Kind| ["EgressAllowlist", "RigImage", "RigPolicy"].contains(&kind.name);
        let first_rig = documents.iter().position(|it| it.kind == Kind::of::<Rig>()).unwrap_or(documents.len());
        documents[first_rig..].sort_by_key(|it| (it.kind != Kind::namespace(), !is_needed(it.kind)));
        Ok(Self { documents, pruned_sources: if prune { sources.into() } else { Vec::new() }, watching })
    }
}

pub struct Step {
    pub kind: &'static Kind,
    pub action: Action,
    /// Null if there is none.
    pub live: Value,
    /// Null if there is to be none.
    pub desired: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Create,
    Update,
    /// At most the note of what was applied changes.
    Keep,
    /// Delete a record that has ended, and create it anew.
    Replace,
    Prune,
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
    let step = decide(document, live.unwrap_or_default(), &session.workspace, goals.watching);
    Ok(step.map_err(|faults| Faults(faults.iter().map(|fault| document.locate(fault)).collect())))
}

fn decide(document: &Document, live: Value, workspace: &str, watching: bool) -> Result<Step, Vec<Fault>> {
    let kind = document.kind;
    let is_going = live["metadata"]["deletionTimestamp"].is_string();
    let has_ended = phase_of(&live).is_some_and(|phase| phase.is_final() || phase == Phase::Closing)
        || state_of(&live) == DesiredState::Closed;
    // With another spec it is built again anyway, and keeps its digest.
    let is_failed_image = has_failed_to_build(&live) && document.merged_into(&live)["spec"] == live["spec"];
    let revives = has_ended && state_of(&document.record) != DesiredState::Closed || is_failed_image;
    if revives && !is_going && watching && !document.differs_from_last_applied(&live) {
        return Ok(Step { kind, action: Action::Keep, desired: live.clone(), live });
    }
    let starts_afresh = live.is_null() || is_going || revives;
    let mut desired = document.merged_into(if starts_afresh { &Value::Null } else { &live });
    let action = match starts_afresh {
        true if live.is_null() => Action::Create,
        true => Action::Replace,
        false if desired == live => Action::Keep,
        false => Action::Update,
    };
    // An export that changes nothing does not take the record over from the file that declared it.
    if action != Action::Keep || !document.exported {
        document.sign(&mut desired, workspace);
    }
    let mut faults = kind.check(&mut desired);
    if !starts_afresh {
        faults.extend(kind.check_change(&live, &desired));
    }
    if faults.is_empty() { Ok(Step { kind, action, live, desired }) } else { Err(faults) }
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

fn has_failed_to_build(record: &Value) -> bool {
    record["kind"] == "RigImage"
        && <rigs_crds::RigImage as serde::Deserialize>::deserialize(record).is_ok_and(|it| it.failure().is_some())
}

fn state_of(rig: &Value) -> DesiredState {
    rig["spec"]["state"].as_str().and_then(|state| state.parse().ok()).unwrap_or_default()
}

impl Step {
    fn record(&self) -> &Value {
        if self.desired.is_null() { &self.live } else { &self.desired }
    }

    pub fn workspace(&self) -> Option<&str> {
        self.record()["metadata"]["namespace"].as_str()
    }

    pub fn label(&self) -> String {
        label(self.kind, name_of(self.record()))
    }

    pub fn outcome(&self) -> &'static str {
        match (self.action, phase_of(&self.live)) {
            (Action::Create, _) => "created",
            (Action::Update, _) => "configured",
            (Action::Keep, _) => "unchanged",
            (Action::Prune, _) => "pruned",
            (Action::Replace, Some(Phase::Failed)) => "replaced, since it had failed",
            (Action::Replace, _) if has_failed_to_build(&self.live) => "replaced, since it had failed",
            (Action::Replace, _) if self.kind == Kind::of::<Rig>() => "replaced, since it was closed",
            (Action::Replace, _) => "replaced, since it was being deleted",
        }
    }

    /// Names only what changes, so that it does not conflict with a controller's writes.
    pub fn patch(&self) -> Value {
        let mut patch = merge_patch(&self.live, &self.desired);
        // A list is replaced whole, so a finalizer that was added meanwhile would be lost.
        let guard = if patch["metadata"].get("finalizers").is_some() { "resourceVersion" } else { "uid" };
        patch["metadata"][guard] = self.live["metadata"][guard].clone();
        patch
    }

    /// `None` for the kinds that no controller acts on yet. The others but Rig have no state, and become `ready`.
    pub fn phase_to_wait_for(&self) -> Option<Phase> {
        let is_reconciled =
            ["Rig", "RigImage", "RigSnapshot", "Conversation", "EgressAllowlist", "PortForward", "DevDomain"]
                .contains(&self.kind.name);
        if !is_reconciled || self.action == Action::Prune {
            return None;
        }
        // A rig that idleness put to sleep wakes when it is used, and one that has ended is not waited for in vain.
        let resting =
            phase_of(&self.live).filter(|phase| matches!(phase, Phase::Parked | Phase::Hibernated) || phase.is_final());
        let stays =
            matches!(self.action, Action::Keep | Action::Update) && state_of(&self.live) == state_of(&self.desired);
        Some(match state_of(&self.desired) {
            DesiredState::Running => resting.filter(|_| stays).unwrap_or(Phase::Ready),
            DesiredState::Parked => Phase::Parked,
            DesiredState::Hibernated => Phase::Hibernated,
            DesiredState::Closed => resting.filter(|phase| phase.is_final()).unwrap_or(Phase::Closed),
        })
    }
}
