//! `rigctl apply`: plan, have the server check the plan, carry it out, and wait.

mod follow;
mod plan;

use anyhow::Result;
use clap::Args;
use http::StatusCode;
use plan::plan_one;
pub use plan::{Goals, plan};
use rigs_client::Client;
use rigs_crds::{Kind, Span};
use rigs_manifest::{Action, Step};
use serde_json::Value;

use super::{delete::delete_and_wait, target::Files, wait};
use crate::{
    session::{Global, Session, name_of},
    terminal,
};

/// How often to plan a step again when someone else changes its record meanwhile.
const RETRIES: usize = 3;

#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    files: Files,
    /// Return when every rig is in the state that its spec asks for, and every other record is ready
    #[arg(long)]
    wait: bool,
    /// Stop waiting for a rig after this long
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// Check everything and say what would change, but change nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Delete what these files or folders declared earlier and no longer do
    #[arg(long)]
    prune: bool,
    /// Keep running, and apply again whenever a manifest is saved
    #[arg(long)]
    watch: bool,
}

/// A step that was carried out, and the record that it left.
type Done = (Step, Value);

impl Apply {
    pub async fn run(self, global: &Global) -> Result<()> {
        let sources = self.files.sources()?;
        if self.watch {
            return follow::follow(&self, global, &sources).await;
        }
        let goals = Goals::read(global, &sources, self.prune, false)?;
        let session = global.connect().await?;
        let done = self.converge(&session, &goals, true).await?;
        self.wait_for(&session, done).await
    }

    async fn converge(&self, session: &Session, goals: &Goals, list_unchanged: bool) -> Result<Vec<Done>> {
        let steps = plan(session, goals).await?;
        // A single write is all or nothing by itself.
        if self.dry_run || steps.iter().filter(|step| step.action != Action::Keep).count() > 1 {
            rehearse(&session.client, &steps).await?;
        }
        let mut done = Vec::new();
        // The steps for the documents come first, in their order.
        for (index, mut step) in steps.into_iter().enumerate() {
            let mut retries = 0..RETRIES;
            let record = loop {
                match (self.carry_out(&session.client, &step).await, goals.documents.get(index)) {
                    (Err(error), Some(document))
                        if error.downcast_ref().is_some_and(is_race) && retries.next().is_some() =>
                    {
                        step = plan_one(session, goals, document).await??;
                    }
                    (outcome, _) => break outcome?,
                }
            };
            if list_unchanged || step.action != Action::Keep {
                let remark = if self.dry_run { " (dry run)" } else { "" };
                terminal::announce(format_args!("{} {}{remark}", step.label(), step.outcome()));
            }
            done.push((step, record));
        }
        Ok(done)
    }

    async fn carry_out(&self, client: &Client, step: &Step) -> Result<Value> {
        if self.dry_run {
            return Ok(Value::Null);
        }
        if matches!(step.action, Action::Replace | Action::Prune) {
            delete_and_wait(client, step.kind, &step.live, self.timeout).await?;
        }
        Ok(write(client, step, false).await?)
    }

    async fn wait_for(&self, session: &Session, done: Vec<Done>) -> Result<()> {
        for (step, record) in done.into_iter().filter(|_| self.wait) {
            if let Some(phase) = step.phase_to_wait_for() {
                wait::until(&session.client, step.kind, record, wait::Goal::Phase(phase), self.timeout).await?;
                terminal::announce(format_args!("{} {phase}", step.label()));
            }
        }
        Ok(())
    }
}

fn is_race(error: &rigs_client::Error) -> bool {
    matches!(error.status(), Some(StatusCode::CONFLICT | StatusCode::NOT_FOUND))
}

/// Lets the server refuse any write before the first is made, but for those that an earlier step makes room for.
async fn rehearse(client: &Client, steps: &[Step]) -> Result<()> {
    let makes_workspace =
        |step: &&Step| step.kind == Kind::namespace() && matches!(step.action, Action::Create | Action::Replace);
    let new_workspaces: Vec<_> = steps.iter().filter(makes_workspace).map(|step| name_of(&step.desired)).collect();
    for step in steps.iter().filter(|step| matches!(step.action, Action::Create | Action::Update)) {
        if !step.workspace().is_some_and(|workspace| new_workspaces.contains(&workspace)) {
            write(client, step, true)
                .await
                .map(drop)
                .or_else(|error| if is_race(&error) { Ok(()) } else { Err(error) })?;
        }
    }
    Ok(())
}

async fn write(client: &Client, step: &Step, dry_run: bool) -> rigs_client::Result<Value> {
    let records = client.records(step.kind, step.workspace()).dry_run(dry_run);
    match step.action {
        Action::Create | Action::Replace => records.create(&step.desired).await,
        Action::Update | Action::Keep if step.desired != step.live => {
            records.patch(name_of(&step.live), &step.patch()).await
        }
        Action::Update | Action::Keep | Action::Prune => Ok(step.live.clone()),
    }
}
