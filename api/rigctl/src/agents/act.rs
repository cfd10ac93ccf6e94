//! `rigctl act`. Whatever goes wrong with the action, the answer is JSON on standard output.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use rigs_client::rig_path;
use serde_json::Value;

use crate::session::Global;
use crate::terminal;

#[derive(Args)]
pub struct Act {
    rig: String,
    /// Such as '{"action": "exec", "command": "ls"}', an array of those, or - for standard input
    #[arg(value_name = "JSON")]
    action: String,
    /// Save the last picture in this file, and print none
    #[arg(long, value_name = "PICTURE")]
    out: Option<PathBuf>,
}

impl Act {
    pub async fn run(self, global: &Global) -> Result<ExitCode> {
        let action = match &*self.action {
            "-" => std::io::read_to_string(std::io::stdin()).context("cannot read the action")?,
            _ => self.action,
        };
        // Some editors save a byte-order mark.
        let action = action.trim_start_matches('\u{feff}').to_owned();
        let (session, asked) = (global.connect().await?, serde_json::from_str::<Value>(&action).ok());
        let mut answer = session.client.act(&rig_path(&session.workspace, &self.rig, "actions"), action.into()).await?;
        if let Some(path) = &self.out {
            let results = match &mut answer {
                Value::Array(batch) => batch,
                one => std::slice::from_mut(one),
            };
            let mut pictured = results.iter_mut().filter(|result| result["image"].is_string());
            pictured.try_for_each(|result| super::screenshot::save(result, path))?;
        }
        let results = answer.as_array().map_or(std::slice::from_ref(&answer), Vec::as_slice);
        let all_ran = asked.as_ref().and_then(Value::as_array).is_none_or(|batch| batch.len() == results.len());
        terminal::print(format_args!("{}\n", terminal::printable_json(&answer.to_string())))?;
        Ok(ExitCode::from(u8::from(!all_ran || results.iter().any(|result| result["ok"] != true))))
    }
}
