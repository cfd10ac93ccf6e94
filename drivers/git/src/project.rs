//! What a rig has been given of its worktree, apart from the files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rigs_worktree::delivery::Checkout;
use serde::{Deserialize, Serialize};

use crate::{Git, Remote};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    /// On the host, with no link in it.
    pub root: PathBuf,
    pub guest_folder: String,
    /// False in a rig that has the worktree only because its snapshot had.
    pub is_granted: bool,
    /// Whom commits are by, unless the rig is the daemon's owner's, whose own git settings say.
    pub author: Option<String>,
    /// The first delivery's report.
    pub summary: String,
    /// By folder: empty, or ending in a slash.
    pub(crate) repositories: BTreeMap<String, Delivered>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Delivered {
    pub checkout: Checkout,
    pub index_stamp: Option<u64>,
    pub refs: BTreeMap<String, String>,
    /// Paths that some version of a secret has had.
    pub withheld: BTreeSet<Vec<u8>>,
    pub is_partial: bool,
    pub remotes: Vec<Remote>,
}

/// A remote that the broker serves, with the host's repository whose settings apply to it.
#[derive(Clone)]
pub struct Served {
    pub remote: Remote,
    pub git: Git,
}

impl Project {
    /// `private` is the daemon's data directory.
    pub fn of(path: &Path, private: &Path, author: Option<String>) -> Result<Self> {
        let root = path.canonicalize().with_context(|| format!("cannot use the worktree {}", path.display()))?;
        ensure!(root.is_dir(), "the worktree {} is not a folder; name the folder that it is in", path.display());
        ensure!(!root.starts_with(private.canonicalize()?), "the data directory cannot be a worktree");
        ensure!(root.to_str().is_some(), "the worktree's real path, {}, is not UTF-8", root.display());
        Ok(Self { root, is_granted: true, author, ..Self::default() })
    }

    pub fn name(&self) -> String {
        self.root.file_name().map_or("work".into(), |name| name.to_string_lossy().into_owned())
    }

    pub fn remotes(&self) -> impl Iterator<Item = Served> {
        self.repositories.iter().filter(|_| self.is_granted).flat_map(|(folder, delivered)| {
            let git = Git::at(self.root.join(folder));
            delivered.remotes.iter().map(move |remote| Served { remote: remote.clone(), git: git.clone() })
        })
    }
}
