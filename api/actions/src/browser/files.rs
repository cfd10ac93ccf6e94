//! Files for a page, and from it. They come from the conversation's terminal or from the action, never from the host.

use std::path::Path;

use kube::ResourceExt;
use rigs_browser::DOWNLOADS;
use rigs_verbs::terminal::Terminal;
use rigs_verbs::{Content, Effect, Outcome, Verbs};
use serde_json::json;

use crate::Chokepoint;
use crate::chokepoint::Intent;
use crate::pass::Pass;
use crate::refusal::{Code, Refusal};
use crate::target::{InConversation, Named, Target};
use crate::terminal::files;
use crate::verbs::PATIENCE;

const MAX_FILES: usize = 64;
const SHOWN: usize = 32_000;

impl Chokepoint {
    /// Puts an upload's files into the browser's guest, and says where.
    pub(super) async fn stage(
        &self,
        pass: &Pass,
        paths: Option<Vec<String>>,
        name: Option<String>,
        text: Option<Content>,
    ) -> Result<Vec<String>, Refusal> {
        let place = |index: usize, path: &str| {
            let name =
                Path::new(path).file_name().and_then(|name| name.to_str()).filter(|it| !it.contains(char::is_control));
            let name =
                name.ok_or_else(|| Code::InvalidAction.because("a file needs a name, without control characters"))?;
            // A fork's sequence starts over, and its disk has its original's files.
            Ok::<_, Refusal>(format!("/tmp/upload-{}-{}-{index}/{name}", rigs_controllers::id_of(&pass.rig), pass.seq))
        };
        match (paths, name, text) {
            (None, Some(name), Some(text)) => {
                let path = place(0, &name)?;
                files::write(pass, &path, &text.0).await.map(|()| vec![path])
            }
            (Some(paths), None, None) if (1..=MAX_FILES).contains(&paths.len()) => {
                let (source, mut staged) = (self.terminal_beside(pass, &paths).await?, Vec::new());
                for (index, path) in paths.iter().enumerate() {
                    staged.push(place(index, path)?);
                    // Writing makes the folder, and reading refuses what is no plain file.
                    files::write(pass, &staged[index], "").await?;
                    files::read(&source, path, 0, 0).await?;
                    files::copy(files::start_packing(&source, path).await?, path, pass, &staged[index]).await?;
                }
                Ok(staged)
            }
            _ => Err(Code::InvalidAction.because(format!("give 1 to {MAX_FILES} `paths`, or else `name` and `text`"))),
        }
    }

    /// It is read like any other time, with a row in its own audit log.
    async fn terminal_beside(&self, pass: &Pass, paths: &[String]) -> Result<Pass, Refusal> {
        let none =
            || Code::NotFound.because("`paths` are in the terminal of this browser's conversation, and there is none");
        let conversation = pass.rig.spec.conversation.clone().ok_or_else(none)?;
        let place = InConversation { workspace: pass.rig.namespace().unwrap_or_default(), conversation };
        let terminal = self.locate(&pass.who, &Target::Reused(place, Default::default())).await?.ok_or_else(none)?;
        let redacted = json!({"paths": paths, "to": pass.rig.name_any()});
        let intent = Intent { redacted, ..Intent::plain("upload", Effect::Observes) };
        self.pass(&pass.who, &Target::Named(Named::of(&terminal)), &intent, PATIENCE).await
    }
}

pub async fn show_download(pass: &Pass, name: &str, outcome: &mut Outcome) -> Result<(), Refusal> {
    let (bytes, more) = files::read(pass, &format!("{DOWNLOADS}/{name}"), 0, SHOWN).await?;
    let way = format!("{} with this rig and copy_to_rig brings all of it from {DOWNLOADS}.", Terminal::TOOL);
    if bytes.contains(&0) {
        outcome.note(format!("It is not text. {way}"));
        return Ok(());
    }
    outcome.note(if more { format!("Its first {SHOWN} bytes. {way}") } else { "Its content:".to_owned() });
    outcome.show(String::from_utf8_lossy(&bytes));
    outcome.set("content", String::from_utf8_lossy(&bytes));
    Ok(())
}
