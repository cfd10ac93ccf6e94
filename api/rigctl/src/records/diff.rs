//! `rigctl diff`: the plan of an apply, as a unified diff.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use console::Style;
use rigs_manifest::{Action, Step};

use super::{
    apply::{Goals, plan},
    target::Files,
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
            terminal::print(unified(step))?;
        }
        Ok(if changes.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn unified(step: &Step) -> String {
    let label = step.label();
    let header = format!("--- {label} (live)\n+++ {label} (to be {})", step.outcome());
    let mut text = format!("{}\n", Style::new().bold().apply_to(header));
    for line in step.diff().lines() {
        let style = match line.chars().next() {
            Some('-') => Style::new().red(),
            Some('+') => Style::new().green(),
            Some('@') => Style::new().cyan(),
            _ => Style::new(),
        };
        text += &format!("{}\n", style.apply_to(terminal::printable(line)));
    }
    text
}
