//! `rigctl patch`.

use anyhow::Result;
use clap::Args;
use serde_json::Value;

use super::target::{Target, TargetParser, label};
use crate::{session::Global, terminal};

#[derive(Args)]
pub struct Patch {
    /// A kind, or KIND/NAME
    #[arg(value_name = "KIND", value_parser = TargetParser)]
    target: Target,
    /// The record to change
    name: Option<String>,
    /// A JSON merge patch, such as '{"spec":{"ttl":"4h"}}'; null removes a field
    #[arg(short, long, value_name = "MERGE_JSON", value_parser = merge_patch)]
    patch: Value,
    /// Check the patch, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn merge_patch(text: &str) -> Result<Value, String> {
    match serde_json::from_str(text) {
        Ok(patch @ Value::Object(_)) => Ok(patch),
        Ok(_) => Err(r#"it must be an object, such as '{"spec":{"ttl":"4h"}}'"#.into()),
        Err(cause) => Err(format!("it is not JSON: {cause}")),
    }
}

impl Patch {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (kind, name) = (self.target.kind, self.target.one_name(self.name)?);
        let session = global.connect().await?;
        let before: Value = session.get(kind, &name).await?;
        let after: Value = session.records(kind).dry_run(self.dry_run).patch(&name, &self.patch).await?;
        let outcome = if after == before { "unchanged" } else { "patched" };
        terminal::announce(format_args!(
            "{} {outcome}{}",
            label(kind, &name),
            if self.dry_run { " (dry run)" } else { "" }
        ));
        Ok(())
    }
}
