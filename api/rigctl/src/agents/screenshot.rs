//! `rigctl screenshot`, and saving the picture of any result.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use rigs_client::rig_path;
use serde_json::{Value, json};

use crate::session::Global;
use crate::terminal;

#[derive(Args)]
pub struct Screenshot {
    rig: String,
    /// [default: RIG.jpg, or RIG.png if that is what the rig gives]
    #[arg(short, long, value_name = "PICTURE")]
    out: Option<PathBuf>,
    /// The whole page, not only what is in view
    #[arg(long)]
    full_page: bool,
}

impl Screenshot {
    pub async fn run(self, global: &Global) -> Result<()> {
        let session = global.connect().await?;
        let action = json!({"action": "screenshot", "full_page": self.full_page.then_some(true)}).to_string();
        let mut result = session.client.act(&rig_path(&session.workspace, &self.rig, "actions"), action.into()).await?;
        match result["error"]["message"].as_str() {
            Some(_) if result["error"]["code"] == "invalidAction" => bail!("the rig {} has no screen", self.rig),
            Some(message) => bail!("{message}"),
            None => {}
        }
        let extension = if result["mimeType"] == "image/png" { "png" } else { "jpg" };
        let path = self.out.unwrap_or_else(|| format!("{}.{extension}", self.rig).into());
        save(&mut result, &path)?;
        terminal::print(format_args!("{}\n", path.display()))
    }
}

/// Moves the picture from the result into a file.
pub fn save(result: &mut Value, path: &Path) -> Result<()> {
    let image = result.as_object_mut().and_then(|fields| fields.remove("image")).unwrap_or_default();
    let picture = BASE64_STANDARD.decode(image.as_str().context("the result has no picture")?)?;
    std::fs::write(path, picture).with_context(|| format!("cannot write {}", path.display()))
}
