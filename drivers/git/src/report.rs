//! What a delivery did, in one line for people and models.

use std::collections::BTreeSet;
use std::fmt;

const NAMED: usize = 5;
const LONGEST_NAME: usize = 80;

#[derive(Debug, Default)]
pub struct Report {
    pub is_first: bool,
    pub guest_folder: String,
    pub has_no_history: bool,
    pub sent: usize,
    pub removed: usize,
    pub moved_refs: usize,
    pub secrets: BTreeSet<Vec<u8>>,
    /// Whether any of them is in the history.
    pub has_tracked_secrets: bool,
    /// Files and folders.
    pub ignored: usize,
    /// Changed in the rig too, and left as they are there.
    pub kept: BTreeSet<Vec<u8>>,
    pub diverged: BTreeSet<Vec<u8>>,
    pub has_no_git: bool,
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A name that could pass for anything but a name is quoted.
fn list(names: &BTreeSet<Vec<u8>>) -> String {
    let show = |name: &Vec<u8>| {
        let name: String = String::from_utf8_lossy(name).chars().take(LONGEST_NAME).collect();
        if name.chars().all(|it| it.is_alphanumeric() || "./_-".contains(it)) { name } else { format!("{name:?}") }
    };
    let more = names.len().checked_sub(NAMED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    names.iter().take(NAMED).map(show).collect::<Vec<_>>().join(", ") + &more.unwrap_or_default()
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.is_first {
            let history = if self.has_no_history {
                " (not the top of a repository, so with no history)"
            } else {
                " and the history"
            };
            write!(out, "copied {}{history} to {}", count(self.sent, "file"), self.guest_folder)?;
        } else {
            let done =
                [("sent", self.sent, "file"), ("removed", self.removed, "file"), ("followed", self.moved_refs, "ref")];
            let done: Vec<_> = done
                .iter()
                .filter(|it| it.1 > 0)
                .map(|(verb, number, noun)| format!("{verb} {}", count(*number, noun)))
                .collect();
            out.write_str(&if done.is_empty() { "nothing to send".to_owned() } else { done.join(", ") })?;
        }
        if !self.kept.is_empty() {
            write!(out, "; changed on both sides, and kept as in the rig: {}", list(&self.kept))?;
        }
        if !self.diverged.is_empty() {
            write!(
                out,
                "; not moved, since the rig has work of its own there: {} (merge host/BRANCH)",
                list(&self.diverged)
            )?;
        }
        if self.has_no_git {
            out.write_str("; git does not work in the rig, so its branches did not follow")?;
        }
        let secrets = (!self.secrets.is_empty())
            .then(|| format!("{} ({})", count(self.secrets.len(), "secret"), list(&self.secrets)));
        let left_out: Vec<_> =
            secrets.into_iter().chain((self.ignored > 0).then(|| count(self.ignored, "ignored path"))).collect();
        if !left_out.is_empty() {
            write!(out, "; left out {}", left_out.join(" and "))?;
        }
        if self.has_tracked_secrets {
            out.write_str("; a secret that was already pushed can still be fetched from the forge")?;
        }
        Ok(())
    }
}
