//! `rigctl delete`.

use anyhow::Result;
use clap::{ArgGroup, Args};
use rigs_client::{Client, Query};
use rigs_crds::{Kind, Span};
use rigs_manifest::Manifests;
use serde_json::Value;

use super::{
    target::{Files, Target, TargetParser, label, usage},
    wait::{self, Goal},
};
use crate::{
    session::{Global, Session, name_of},
    terminal,
};

#[derive(Args)]
#[command(mut_arg("files", |files| files.required(false)))]
#[command(group(ArgGroup::new("what").args(["target", "files"]).required(true)))]
pub struct Delete {
    /// A kind, or KIND/NAME
    #[arg(value_name = "KIND", value_parser = TargetParser)]
    target: Option<Target>,
    /// The records to delete
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    files: Files,
    /// Delete the records with these labels
    #[arg(short = 'l', long, conflicts_with_all = ["names", "files", "all"], value_parser = not_blank)]
    selector: Option<String>,
    /// Delete every record of the kind in the workspace
    #[arg(long, conflicts_with_all = ["names", "files"])]
    all: bool,
    /// Do not count a record that is already gone as a failure
    #[arg(long)]
    ignore_not_found: bool,
    /// Say what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Return once the deletion has started
    #[arg(long)]
    no_wait: bool,
    /// Stop waiting after this long
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
}

/// An unset shell variable must not select everything.
fn not_blank(selector: &str) -> Result<String, &'static str> {
    if selector.trim().is_empty() { Err("it is empty; to delete them all, say --all") } else { Ok(selector.into()) }
}

impl Delete {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (session, mut failure, mut started) = (global.connect().await?, None, Vec::new());
        for (kind, workspace, name) in self.chosen(global, &session).await? {
            let session = Session { workspace, ..session.clone() };
            let error = match session.records(kind).dry_run(self.dry_run).delete(&name, None).await {
                Ok(held) => {
                    started.push((kind, name, held));
                    continue;
                }
                Err(error) if error.is_not_found() && self.ignore_not_found => continue,
                Err(error) if error.is_not_found() => session.not_found(kind, &name).await,
                Err(error) => error.into(),
            };
            // One that cannot be deleted does not spare the rest. The last failure is the command's.
            failure.replace(error).as_ref().map(terminal::report);
        }
        for (kind, name, held) in started {
            let outcome = match held {
                _ if self.dry_run => "deleted (dry run)",
                Some(_) if self.no_wait => "is being deleted",
                Some(held) => {
                    wait::until(&session.client, kind, held, Goal::Deleted, self.timeout).await.map(|_| "deleted")?
                }
                None => "deleted",
            };
            terminal::announce(format_args!("{} {outcome}", label(kind, &name)));
        }
        failure.map_or(Ok(()), Err)
    }

    /// The kind, workspace and name of each record to delete.
    async fn chosen(&self, global: &Global, session: &Session) -> Result<Vec<(&'static Kind, String, String)>> {
        let Some(Target { kind, name }) = &self.target else {
            let manifests = Manifests::read(&self.files.sources()?, global.workspace.as_deref())?;
            // Backwards, so that a workspace goes after what is in it.
            let documents = manifests.documents.iter().rev();
            return Ok(documents
                .map(|each| (each.kind, each.workspace().unwrap_or_default().into(), each.name().into()))
                .collect());
        };
        let mut names: Vec<_> = name.iter().chain(&self.names).cloned().collect();
        match (names.is_empty(), self.all || self.selector.is_some()) {
            (true, true) => {
                let query = Query { labels: self.selector.clone(), ..Query::default() };
                names =
                    session.records(kind).items(&query).await?.iter().map(|record| name_of(record).into()).collect();
            }
            (false, false) => {}
            _ => usage(format_args!("say which {} to delete: by name, with -l, or with --all", kind.plural)),
        }
        Ok(names.into_iter().map(|name| (*kind, session.workspace.clone(), name)).collect())
    }
}

/// Deletes this very record, not a later one of its name, and returns when it is gone.
pub async fn delete_and_wait(client: &Client, kind: &Kind, record: &Value, timeout: Option<Span>) -> Result<()> {
    let metadata = &record["metadata"];
    match client.records(kind, metadata["namespace"].as_str()).delete(name_of(record), metadata["uid"].as_str()).await {
        Ok(Some(held)) => wait::until(client, kind, held, Goal::Deleted, timeout).await.map(drop),
        Err(error) if !error.is_not_found() => Err(error.into()),
        _ => Ok(()),
    }
}
