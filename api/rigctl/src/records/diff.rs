//! `rigctl diff`: the plan of an apply, as a unified diff.

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use clap::Args;
use console::Style;
use rigs_manifest::{LAST_APPLIED, SOURCE};
use serde_json::{Value, json};
use similar::TextDiff;

use super::{
    apply::{Action, Goals, Step, plan},
    target::Files,
    to_yaml,
};
use crate::{session::Global, terminal};

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    files: Files,
    /// Also show what apply --prune would delete
    #[arg(long)]
    prune: bool,
}

impl Diff {
    pub async fn run(self, global: &Global) -> Result<ExitCode> {
        let goals = Goals::read(global, &self.files.sources()?, self.prune, false)?;
        let steps = plan(&global.connect().await?, &goals).await?;
        let changes: Vec<_> = steps.iter().filter(|step| step.action != Action::Keep).collect();
        for step in &changes {
            terminal::print(unified(step)?)?;
        }
        Ok(if changes.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn unified(step: &Step) -> Result<String> {
    let (before, after, label) = (declared_part(&step.live)?, declared_part(&step.desired)?, step.label());
    let header = format!("--- {label} (live)\n+++ {label} (to be {})", step.outcome());
    let mut text = format!("{}\n", Style::new().bold().apply_to(header));
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&before, &after);
    for line in diff.unified_diff().to_string().lines() {
        let style = match line.chars().next() {
            Some('-') => Style::new().red(),
            Some('+') => Style::new().green(),
            Some('@') => Style::new().cyan(),
            _ => Style::new(),
        };
        text += &format!("{}\n", style.apply_to(terminal::printable(line)));
    }
    Ok(text)
}

/// The record without what the server, its controller or apply's own bookkeeping put there.
fn declared_part(record: &Value) -> Result<String> {
    let Some(mut record) = record.as_object().cloned() else { return Ok(String::new()) };
    record.remove("status");
    if let Some(Value::Object(metadata)) = record.get_mut("metadata") {
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|key, _| key != LAST_APPLIED && key != SOURCE);
        }
        metadata
            .retain(|field, value| !rigs_manifest::SERVER_METADATA.contains(&field.as_str()) && *value != json!({}));
    }
    to_yaml(&record.into())
}
