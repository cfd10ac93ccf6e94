//! The worktree as it is now: its repositories, the files that go, and those that stay.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rigs_worktree::delivery::Kind;
use rigs_worktree::records;
use rustix::fs::FileType;
use serde_bytes::Bytes;

use crate::repository::Repository;
use crate::secrets::{self, LARGEST_KEY, Suspicion};
use crate::tree::{Tree, kind_of, stamp_of};
use crate::work::Manifest;
use crate::{Project, Work};

const MAX_REPOSITORIES: usize = 256;
const MAX_FILES: usize = 2_000_000;

pub struct Found {
    pub path: Vec<u8>,
    pub kind: Kind,
    pub size: u64,
    pub modified: (u64, u32),
    pub stamp: Option<u64>,
}

#[derive(Default)]
pub struct Scan {
    /// Each comes before those inside it.
    pub repositories: Vec<Repository>,
    pub files: Vec<Found>,
    pub secrets: BTreeSet<Vec<u8>>,
}

impl Scan {
    /// What the top repository would track, each with a NUL: its own files, and the repositories in it that have a commit.
    pub fn entries_of_the_top(&self) -> Vec<u8> {
        let inner = &self.repositories[1..];
        let is_own = |path: &&[u8]| !inner.iter().any(|it| path.starts_with(it.folder.as_bytes()));
        let modules =
            inner.iter().filter(|it| it.git.head().1.is_some()).map(|it| it.folder.trim_end_matches('/').as_bytes());
        let paths = self.files.iter().map(|file| &*file.path).chain(modules).filter(is_own);
        paths.flat_map(|path| [path, b"\0"]).collect::<Vec<_>>().concat()
    }
}

pub struct Scanner<'a> {
    pub work: &'a Work,
    pub project: &'a Project,
    /// Folders of the daemon's own, which may lie inside the worktree.
    pub private: &'a [PathBuf],
    pub started: SystemTime,
}

impl Scanner<'_> {
    /// `known` is asked for once git has listed the first repository, so it can be read meanwhile.
    pub fn scan<'m>(&self, known: impl Fn() -> &'m Manifest) -> Result<Scan> {
        let root = &self.project.root;
        let inside = |folder: &PathBuf| {
            Some([folder.canonicalize().ok()?.strip_prefix(root).ok()?.as_os_str().as_bytes(), b"/"].concat())
        };
        let private: Vec<_> = self.private.iter().filter_map(inside).collect();
        let (mut scan, mut tree, mut waiting) = (Scan::default(), Tree::at(root)?, vec![String::new()]);
        while let Some(folder) = waiting.pop() {
            let repository = Repository::of(self.work, self.project, &folder);
            let (listing, decrypted) = (repository.list()?, BTreeSet::from_iter(repository.decrypted_files()?));
            let mut names: Vec<_> = records(&listing).map(|name| name.trim_suffix(b"/")).collect();
            names.sort();
            names.dedup();
            ensure!(
                scan.files.len() + names.len() <= MAX_FILES,
                "it has over {MAX_FILES} files; ignore some, or name a smaller folder"
            );
            for name in names {
                let path = [folder.as_bytes(), name].concat();
                if !private.iter().any(|private| path.starts_with(private)) {
                    let is_decrypted = decrypted.contains(name);
                    let named = || format!("cannot read {}", root.join(OsStr::from_bytes(&path)).display());
                    waiting.extend(self.visit(&mut scan, &mut tree, known(), &path, is_decrypted).with_context(named)?);
                }
            }
            scan.repositories.push(repository);
            ensure!(
                scan.repositories.len() + waiting.len() <= MAX_REPOSITORIES,
                "it holds over {MAX_REPOSITORIES} repositories; name a smaller folder"
            );
        }
        Ok(scan)
    }

    /// Returns the folder, if the path is another repository.
    fn visit(
        &self,
        scan: &mut Scan,
        tree: &mut Tree,
        known: &Manifest,
        path: &[u8],
        is_decrypted: bool,
    ) -> Result<Option<String>> {
        let Some(stat) = tree.stat(path)? else { return Ok(None) };
        let Some(kind) = kind_of(&stat) else {
            let marker = [path, b"/.git"].concat();
            if FileType::from_raw_mode(stat.st_mode) != FileType::Directory || tree.stat(&marker)?.is_none() {
                return Ok(None);
            }
            if secrets::suspicion(&marker) == Suspicion::Secret {
                scan.secrets.insert(path.to_vec());
                return Ok(None);
            }
            return Ok(Some(format!("{}/", str::from_utf8(path).context("a repository's name must be UTF-8")?)));
        };
        let (stamp, size) = (stamp_of(&stat, self.started), stat.st_size as u64);
        let was_sent_like_this = stamp.is_some() && known.get(Bytes::new(path)).is_some_and(|sent| sent.stamp == stamp);
        let is_secret = kind != Kind::Link
            && !was_sent_like_this
            && match secrets::suspicion(path) {
                Suspicion::Secret => true,
                _ if is_decrypted => true,
                Suspicion::Content if size <= LARGEST_KEY => {
                    let mut content = Vec::with_capacity(size as usize + 1);
                    tree.open(path)?.take(LARGEST_KEY).read_to_end(&mut content)?;
                    secrets::holds_a_key(path, &content)
                }
                _ => false,
            };
        if is_secret {
            scan.secrets.insert(path.to_vec());
        } else {
            let modified = (stat.st_mtime.max(0) as u64, stat.st_mtime_nsec as u32);
            scan.files.push(Found { path: path.to_vec(), kind, size, modified, stamp });
        }
        Ok(None)
    }
}
