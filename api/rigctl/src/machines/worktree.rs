//! `--worktree`, `rigctl sync` and `rigctl fetch`.

use std::path::Path;

use anyhow::{Context, Result, bail};
use rigs_client::rig_path;
use serde_json::{Value, json};

use crate::session::Session;
use crate::terminal::{self, Progress};

/// A folder that is there loses its links and its `..`. Whether another will do is the daemon's to say.
pub fn absolute(path: &Path) -> Result<String> {
    let absolute = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    absolute
        .to_str()
        .map(String::from)
        .with_context(|| format!("{} is not UTF-8; rename the folder", absolute.display()))
}

async fn act(session: &Session, rig: &str, action: &str, doing: &str) -> Result<Value> {
    let path = rig_path(&session.workspace, rig, "actions");
    let acting = session.client.act(&path, json!({"action": action}).to_string().into());
    let answer = Progress::start().during(format!("rig/{rig}: {doing}"), acting).await?;
    if let Some(message) = answer["error"]["message"].as_str() {
        bail!("{}", rigs_verbs::fence::for_a_person(message));
    }
    answer["notice"].as_str().into_iter().for_each(|notice| terminal::note(format_args!("note: {notice}")));
    Ok(answer)
}

pub async fn sync(session: &Session, rig: &str) -> Result<()> {
    let answer = act(session, rig, "sync", "syncing").await?;
    terminal::announce(format_args!(
        "rig/{rig}: {}",
        terminal::printable(answer["summary"].as_str().unwrap_or_default())
    ));
    Ok(())
}

/// Prints what `git show-ref` would, and names the repository where that is not obvious.
pub async fn fetch(session: &Session, rig: &str) -> Result<()> {
    let answer = act(session, rig, "fetch", "fetching").await?;
    let (refs, here) =
        (answer["refs"].as_array().map_or(&[][..], Vec::as_slice), std::env::current_dir().unwrap_or_default());
    if refs.is_empty() {
        terminal::note(format_args!("rig/{rig} has no commit and no file to fetch"));
    }
    for (number, group) in refs.chunk_by(|a, b| a["repository"] == b["repository"]).enumerate() {
        let repository = group[0]["repository"].as_str().unwrap_or_default();
        if group[0]["standIn"] == true {
            terminal::note(format_args!(
                "The worktree is not the top of a repository, so the work is in {repository}, until 7 days after the rig closes:"
            ));
        } else if number > 0 || !here.starts_with(repository) {
            terminal::note(format_args!("In {repository}:"));
        }
        for found in group {
            let [commit, name] = ["commit", "ref"].map(|field| found[field].as_str().unwrap_or_default());
            terminal::announce(format_args!("{commit:.12} {}", terminal::printable(name)));
        }
    }
    Ok(())
}
