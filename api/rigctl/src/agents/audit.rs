//! `rigctl audit`.

use anyhow::Result;
use clap::Args;
use http::Request;
use http_body_util::BodyExt;
use rigs_client::{empty, rig_path};
use serde_json::Value;

use crate::daemon::StatusFormat;
use crate::session::Global;
use crate::terminal::{self, Table};

#[derive(Args)]
pub struct Audit {
    /// A name or a status.id; the rig may be long gone
    rig: String,
    /// The form of the output; json is one object a line
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<StatusFormat>,
    /// Go on printing rows as they are written
    #[arg(short, long)]
    follow: bool,
}

impl Audit {
    pub async fn run(self, global: &Global) -> Result<()> {
        let session = global.connect().await?;
        let path = format!("{}?follow={}", rig_path(&session.workspace, &self.rig, "audit"), self.follow);
        let mut body = session.client.stream(Request::get(path).body(empty())?).await?.into_body();
        let (mut table, mut unread) =
            (Table::new(["seq", "time", "principal", "action", "outcome", "detail"]), Vec::new());
        while let Some(frame) = body.frame().await {
            unread.extend(frame.map_err(rigs_client::Error::from)?.into_data().unwrap_or_default());
            let whole = unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            let lines = String::from_utf8(unread.drain(..whole).collect())?;
            if self.output.is_some() {
                terminal::print(terminal::printable_json(&lines))?;
                continue;
            }
            for line in lines.lines() {
                table.push(cells(&serde_json::from_str(line)?));
            }
            if self.follow {
                terminal::print(table.render())?;
            }
        }
        if table.is_empty() { Ok(()) } else { terminal::print(table.render()) }
    }
}

fn cells(row: &Value) -> [String; 6] {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let mut fields: Vec<_> = row["detail"].as_object().into_iter().flatten().collect();
    // What was done comes first, and without its label.
    let is_main = |name: &str| ["command", "path", "request"].contains(&name);
    fields.sort_by_key(|(name, _)| !is_main(name));
    let detail: Vec<_> = fields
        .iter()
        .map(|(name, value)| if is_main(name) { text(value) } else { format!("{name}={}", text(value)) })
        .collect();
    let [seq, time, principal, action, outcome] =
        ["seq", "time", "principal", "action", "outcome"].map(|field| text(&row[field]));
    [seq, time, principal, action, outcome, detail.join("  ")]
}
