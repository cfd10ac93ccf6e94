//! A repository of the worktree: its own, a submodule, or a stand-in for a folder that has none.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rigs_worktree::{Git, lines, records};

use crate::{Project, Work};

pub struct Repository {
    /// In the worktree: empty, or ending in a slash.
    pub folder: String,
    pub git: Git,
    pub is_stand_in: bool,
}

/// Where its parts are. In a linked worktree they are in two git folders.
pub struct Layout {
    pub objects: PathBuf,
    pub index: PathBuf,
    pub shallow: PathBuf,
    pub common: PathBuf,
    pub is_sha256: bool,
}

/// The top of the repository that a folder is in.
pub fn enclosing_repository(folder: &Path) -> Option<PathBuf> {
    Git::at(folder).line("rev-parse --show-toplevel", &[]).ok().map(PathBuf::from)
}

impl Repository {
    pub fn of(work: &Work, project: &Project, folder: &str) -> Self {
        let place = project.root.join(folder);
        let is_stand_in = folder.is_empty() && work.stand_in().exists();
        let git = match is_stand_in {
            true => Git::at(&place).with("GIT_DIR", work.stand_in()).with("GIT_WORK_TREE", &place),
            // Git finds it by itself, which refuses another user's, and looks no further up.
            false => Git::at(&place).with("GIT_CEILING_DIRECTORIES", place.parent().unwrap_or(&place)),
        };
        Self { folder: folder.to_owned(), git, is_stand_in }
    }

    pub fn make_stand_in(work: &Work) -> Result<()> {
        let git = Git::at(&work.0).with("GIT_DIR", work.stand_in());
        git.run("init -q --bare --template= --initial-branch=main --object-format=sha1", &[]).map(drop)
    }

    /// Gives a stand-in its one commit, so that the rig's work is a difference.
    pub fn commit_files(&self, paths: &[u8]) -> Result<()> {
        // With this threshold the files go into one pack.
        self.git.feed(
            "-c core.bigFileThreshold=0 -c core.compression=1 -c core.autocrlf=false update-index --add -z --stdin",
            &[],
            paths,
        )?;
        let commit =
            self.git.line("commit-tree -m", &["The folder as it was copied in", &self.git.line("write-tree", &[])?])?;
        self.git.run("update-ref HEAD", &[&commit]).map(drop)
    }

    /// Tracked files, and those that git does not ignore. A repository inside it is one entry.
    pub fn list(&self) -> Result<Vec<u8>> {
        let (words, outer) = ("ls-files -z --cached --others --exclude-standard", Git::at(&self.git.folder));
        // A folder inside a repository keeps that one's rules, unless they ignore the folder itself.
        let has_outer_rules =
            self.is_stand_in && Git::output(outer.command("check-ignore -q .", &[]), b"")?.status.code() == Some(1);
        if has_outer_rules { outer.run(words, &[]) } else { self.git.run(words, &[]) }
    }

    /// Files that are encrypted in the history lie decrypted in the folder.
    pub fn decrypted_files(&self) -> Result<Vec<Vec<u8>>> {
        let filters =
            self.git.run("config --name-only --get-regexp", &[r"^filter\..*crypt.*\.smudge$"]).unwrap_or_default();
        let names =
            lines(&filters).flat_map(str::from_utf8).filter_map(|key| key.strip_circumfix("filter.", ".smudge"));
        let mut paths = Vec::new();
        for name in names {
            paths.extend(
                records(&self.git.run("ls-files -z --cached --others", &[&format!(":(attr:filter={name})")])?)
                    .map(Vec::from),
            );
        }
        Ok(paths)
    }

    pub fn layout(&self) -> Result<Layout> {
        let words = "rev-parse --path-format=absolute --git-path objects --git-path index --git-path shallow --git-common-dir --show-object-format";
        let answer = self.git.run(words, &[])?;
        let parts: Vec<_> = lines(&answer).map(|line| PathBuf::from(OsStr::from_bytes(line))).collect();
        let [objects, index, shallow, common, format] = parts.try_into().ok().context("git 2.31 or later is needed")?;
        Ok(Layout { objects, index, shallow, common, is_sha256: format.as_os_str() == "sha256" })
    }

    /// A git whose new objects go to `folder`, and not into the repository.
    pub fn writing_to(&self, folder: &Path, layout: &Layout) -> Result<Git> {
        ["info", "pack"].iter().try_for_each(|name| std::fs::create_dir_all(folder.join(name)))?;
        std::fs::write(folder.join("info/alternates"), layout.objects.as_os_str().as_bytes())?;
        Ok(self.git.with("GIT_OBJECT_DIRECTORY", folder))
    }
}
