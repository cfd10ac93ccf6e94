//! Following the host's refs, HEAD and index, wherever that loses nothing of the rig's.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::delivery::{Follow, Receipt, RefChange};
use crate::{Git, records};

/// Adds to `committed` the files whose every change in the rig is in the host's new commit.
pub fn follow(root: &Path, moved: &Follow, receipt: &mut Receipt, committed: &mut HashSet<Vec<u8>>) -> Result<()> {
    let (Follow { repository, old, new, .. }, git) = (moved, super::git_in(&root.join(&moved.repository)));
    let (Ok(refs), (branch, commit)) = (git.refs(&[]), git.head()) else {
        receipt.has_no_git = true;
        return Ok(());
    };
    let may_move = |now: Option<&String>, old: &Option<String>, new: &Option<String>| {
        now == old.as_ref() || now == new.as_ref() || contains(&git, new.as_ref(), now)
    };
    let may_take = |name: &String| match moved.refs.iter().find(|change| change.name == *name) {
        Some(change) => may_move(refs.get(name), &change.old, &change.new),
        None => refs.get(name) == new.commit.as_ref(),
    };
    let is_in_step = branch == old.branch
        && may_move(commit.as_ref(), &old.commit, &new.commit)
        && new.branch.as_ref().is_none_or(may_take);
    let follows = is_in_step && take_index(&git, moved, commit.as_ref(), committed).is_ok();

    let mut updates = String::new();
    for RefChange { name, old, new } in &moved.refs {
        let now = refs.get(name);
        let is_free = (follows || branch.as_ref() != Some(name)) && may_move(now, old, new);
        match (new, name.strip_prefix("refs/heads/")) {
            _ if now == new.as_ref() => {}
            (None, _) if is_free => _ = git.run("update-ref -d", &[name]),
            (Some(new), _) if is_free => updates += &format!("update {name} {new}\n"),
            (Some(new), Some(short)) if !contains(&git, now, Some(new)) => {
                updates += &format!("update refs/remotes/host/{short} {new}\n");
                receipt.diverged.push((repository.clone(), short.to_owned()));
            }
            _ => {}
        }
    }
    git.feed("update-ref --stdin -m", &["sync from the host"], updates.as_bytes())?;
    match (&new.branch, &new.commit) {
        (Some(name), _) if follows && new.branch != branch => git.run("symbolic-ref HEAD", &[name]).map(drop),
        (None, Some(commit)) if follows => git.run("update-ref --no-deref HEAD", &[commit]).map(drop),
        _ => Ok(()),
    }
}

fn contains(git: &Git, later: Option<&String>, earlier: Option<&String>) -> bool {
    later.zip(earlier).is_some_and(|(later, earlier)| git.run("merge-base --is-ancestor", &[earlier, later]).is_ok())
}

/// Fails, and changes nothing, if the rig has staged a file of its own that the host has changed too.
fn take_index(git: &Git, moved: &Follow, commit: Option<&String>, committed: &mut HashSet<Vec<u8>>) -> Result<()> {
    let own_commit = commit.filter(|_| commit != moved.old.commit.as_ref());
    let mut settled = Vec::new();
    if own_commit.is_some() {
        let (tracked, changed) = (git.run("ls-files -z", &[])?, git.run("diff --name-only --no-renames -z HEAD", &[])?);
        let changed: HashSet<_> = records(&changed).collect();
        let unchanged = records(&tracked).filter(|path| !changed.contains(path));
        settled.extend(unchanged.map(|path| [moved.repository.as_bytes(), path].concat()));
    }
    // As git's own lock, with the index in it, the steps below are one.
    let (index, lock) = (git.folder.join(".git/index"), git.folder.join(".git/index.lock"));
    if index.exists() {
        fs::hard_link(&index, &lock)?;
    }
    let git = git.with("GIT_INDEX_FILE", &lock);
    let merge = || {
        // These go first, or git would go looking for their blobs.
        let entries = moved
            .left_out
            .iter()
            .map(|it| [format!("{:o} {}\t", it.mode, it.object).as_bytes(), &it.path, b"\0"].concat());
        let paths = moved.left_out.iter().map(|it| [&it.path[..], b"\0"].concat());
        git.feed("update-index --replace -z --index-info", &[], &entries.flatten().collect::<Vec<_>>())?;
        git.feed("update-index --skip-worktree -z --stdin", &[], &paths.flatten().collect::<Vec<_>>())?;
        // A sparse checkout would take back the mark of a file that is about to be removed.
        git.run(
            "-c core.sparseCheckout=false read-tree -m -i",
            &[own_commit.unwrap_or(&moved.old.staged), &moved.new.staged],
        )?;
        Ok(fs::rename(&lock, &index)?)
    };
    let merged = merge().map(|()| committed.extend(settled));
    let _ = fs::remove_file(&lock);
    merged
}
