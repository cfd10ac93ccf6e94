//! A rig's work on its way into the host's repositories. All of it is hostile: objects are checked in quarantine, and
//! the only names that are written are our own, below `refs/rigs/ID/`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rigs_protocol::frame::{FROM_GUEST, Frame, encode};
use rigs_worktree::parcel::{Piece, Tip, Wanted, large_file_path};
use rigs_worktree::{Git, lines};
use ring::digest;
use rustix::process::{Resource, Rlimit, setrlimit};
use tempfile::{NamedTempFile, TempDir};

use crate::history::pack_files;
use crate::repository::{Layout, Repository};
use crate::{Project, Work};

const LARGEST_PARCEL: u64 = 4 << 30;
const MAX_TIPS: usize = 10_000;
/// The names of the tips that are no branch.
const RESERVED: [&str; 3] = ["detached", "stash", "uncommitted"];
/// For the git that unpacks a guest's objects: bytes of memory, and seconds of CPU time.
const ALLOWANCE: [(Resource, u64); 2] = [(Resource::Data, 4 << 30), (Resource::Cpu, 600)];

/// What has reached one repository.
#[derive(Debug)]
pub struct Arrival {
    /// The repository's folder, or for a worktree that has none, its stand-in in the data directory.
    pub repository: PathBuf,
    pub is_stand_in: bool,
    /// Full names, and commits.
    pub refs: BTreeMap<String, String>,
}

impl Work {
    /// Stores the guest's parcel unread, so that a rescue needs nothing of the host's repository. `guest` leads to its
    /// `collect`.
    pub fn collect(&self, id: &str, target: &Path, mut guest: impl Read + Write) -> Result<()> {
        let project = self.project()?.context("the rig has no worktree")?;
        let wanted = project.repositories.iter().map(|(folder, delivered)| {
            let fetched =
                Repository::of(self, &project, folder).git.refs(&[&format!("refs/rigs/{id}")]).unwrap_or_default();
            let known = delivered.refs.values().chain(&delivered.checkout.commit).cloned().chain(fetched.into_values());
            Wanted { repository: folder.clone(), known: known.collect() }
        });
        guest.write_all(&encode(&wanted.collect::<Vec<_>>()))?;
        let mut guest = BufReader::new(guest).take(LARGEST_PARCEL);
        self.put(target, |file| {
            Self::write_format(file)?;
            let mut file = BufWriter::new(file);
            loop {
                let frame = Frame::read(&mut guest, FROM_GUEST);
                ensure!(
                    guest.limit() > 0,
                    "the rig's new work is over {} GiB; have git ignore what is large",
                    LARGEST_PARCEL >> 30
                );
                let (frame, mut is_last) = (frame?, false);
                file.write_all(&encode(&frame.parse().inspect(|piece| is_last = matches!(piece, Piece::End))?))?;
                if is_last {
                    return Ok(file.flush()?);
                }
            }
        })
    }

    pub fn fetch(&self, id: &str, guest: impl Read + Write) -> Result<Vec<Arrival>> {
        let scratch = self.scratch()?;
        let parcel = scratch.path().join("parcel");
        self.collect(id, &parcel, guest).and_then(|()| self.bring_home(id, &parcel))
    }

    pub fn bring_home(&self, id: &str, parcel: &Path) -> Result<Vec<Arrival>> {
        let (_turn, mut parcel, mut format) = (self.lock()?, BufReader::new(File::open(parcel)?), [0; 4]);
        let project = self.project()?.context("the rig has no worktree")?;
        parcel.read_exact(&mut format)?;
        crate::work::check_format(u32::from_be_bytes(format))?;
        let (mut arrivals, mut current, mut seen) = (Vec::new(), None::<Incoming>, Vec::new());
        loop {
            let frame = Frame::read(&mut parcel, FROM_GUEST)?;
            match (frame.parse()?, &mut current) {
                (piece @ (Piece::Repository(_) | Piece::End), _) => {
                    arrivals.extend(current.take().map(|incoming| incoming.admit(id)).transpose()?);
                    let Piece::Repository(folder) = piece else { return Ok(arrivals) };
                    ensure!(
                        project.repositories.contains_key(folder) && !seen.contains(&folder.to_owned()),
                        "the rig sent a repository that it was not asked for"
                    );
                    seen.push(folder.to_owned());
                    current = Some(Incoming::new(self, &project, folder)?);
                }
                (piece, Some(incoming)) => incoming.take(piece)?,
                (_, None) => bail!("the rig sent a malformed parcel"),
            }
        }
    }
}

/// One repository's part of a parcel.
struct Incoming {
    repository: Repository,
    layout: Layout,
    delivered: BTreeMap<String, String>,
    /// Where git itself keeps what it has yet to check, and where `git gc` clears up after a crash.
    quarantine: TempDir,
    /// By the name below `refs/rigs/ID/`: the commit, and whether it comes even if the host has the same.
    tips: BTreeMap<String, (String, bool)>,
    pack: Option<NamedTempFile>,
    large_file: Option<(PathBuf, NamedTempFile, digest::Context)>,
}

/// `None` for a name that is not fit for a ref (see git-check-ref-format), or for a terminal.
fn name_of(tip: Tip) -> Option<String> {
    let branch = match tip {
        Tip::Branch(name) | Tip::CheckedOut(name) => name,
        Tip::Detached => return Some("detached".to_owned()),
        Tip::Stash(number) => return Some(format!("stash/{number}")),
        Tip::Uncommitted => return Some("uncommitted".to_owned()),
    };
    let is_fit = |part: &str| {
        let has_fit_ends =
            !part.is_empty() && !part.starts_with('.') && !part.ends_with('.') && !part.ends_with(".lock");
        has_fit_ends
            && part.len() <= 200
            && !part.contains("..")
            && part.chars().all(|it| it.is_alphanumeric() || "._-+@#=,".contains(it))
    };
    let is_reserved = RESERVED.contains(&branch.split('/').next()?.trim_end_matches('_'));
    let (first, rest) = branch.split_at(branch.find('/').unwrap_or(branch.len()));
    (branch.len() <= 1000 && branch.split('/').all(is_fit))
        .then(|| format!("{first}{}{rest}", if is_reserved { "_" } else { "" }))
}

impl Incoming {
    fn new(work: &Work, project: &Project, folder: &str) -> Result<Self> {
        let repository = Repository::of(work, project, folder);
        let place = repository.git.folder.display();
        let layout =
            repository.layout().with_context(|| format!("the repository {place} must be there to take the work"))?;
        let (delivered, quarantine) =
            (project.repositories[folder].refs.clone(), TempDir::with_prefix_in("tmp_objdir-rigs-", &layout.objects)?);
        Ok(Self { repository, layout, delivered, quarantine, tips: BTreeMap::new(), pack: None, large_file: None })
    }

    fn take(&mut self, piece: Piece) -> Result<()> {
        match piece {
            Piece::Tip(tip, commit) => {
                let is_id = commit.len() == if self.layout.is_sha256 { 64 } else { 40 }
                    && commit.bytes().all(|it| it.is_ascii_hexdigit());
                ensure!(is_id, "the rig sent a malformed commit id");
                ensure!(self.tips.len() < MAX_TIPS, "the rig has over {MAX_TIPS} branches; delete some there");
                let is_news = !matches!(tip, Tip::Branch(name) if self.delivered.get(&format!("refs/heads/{name}")).is_some_and(|it| it == commit));
                match name_of(tip) {
                    Some(name) => _ = self.tips.insert(name, (commit.to_owned(), is_news)),
                    // Its commits are work all the same.
                    None if is_news => {
                        _ = self.tips.insert(format!("renamed-{}", &commit[..12]), (commit.to_owned(), true))
                    }
                    None => {}
                }
            }
            Piece::Pack => self.pack = Some(NamedTempFile::new_in(&self.quarantine)?),
            Piece::LargeFile(hash) => {
                self.store_large_file()?;
                let path = self.layout.common.join(large_file_path(hash).context("the rig sent a malformed hash")?);
                self.large_file =
                    Some((path, NamedTempFile::new_in(&self.quarantine)?, digest::Context::new(&digest::SHA256)));
            }
            Piece::Bytes(bytes) => match (&mut self.large_file, &mut self.pack) {
                (Some((_, file, hash)), _) => file.write_all(bytes).map(|()| hash.update(bytes))?,
                (None, Some(pack)) => pack.write_all(bytes)?,
                (None, None) => bail!("the rig sent a malformed parcel"),
            },
            Piece::Repository(_) | Piece::End => {}
        }
        Ok(())
    }

    fn store_large_file(&mut self) -> Result<()> {
        let Some((path, file, hash)) = self.large_file.take().filter(|(path, ..)| !path.exists()) else {
            return Ok(());
        };
        ensure!(
            path.ends_with(hex::encode(hash.finish())),
            "the rig sent a Git LFS object that does not match its hash"
        );
        fs::create_dir_all(path.parent().context("it has a folder")?)?;
        Ok(file.persist(path).map(drop)?)
    }

    fn admit(mut self, id: &str) -> Result<Arrival> {
        self.store_large_file()?;
        self.check().context("the rig's commits were refused, and nothing has changed")?;
        let packs = pack_files(&self.quarantine.path().join("pack"))?;
        fs::create_dir_all(self.layout.objects.join("pack"))?;
        for file in packs {
            fs::rename(&file, self.layout.objects.join("pack").join(file.file_name().unwrap_or_default()))?;
        }

        let (git, home) = (&self.repository.git, format!("refs/rigs/{id}/"));
        let earlier = git.refs(&[&home])?;
        let named =
            self.tips.iter().map(|(name, (commit, is_news))| (format!("{home}{name}"), commit.clone(), *is_news));
        let refs: BTreeMap<_, _> = named
            .filter(|(name, _, is_news)| *is_news || earlier.contains_key(name))
            .map(|(name, commit, _)| (name, commit))
            .collect();
        // A branch that the rig has deleted since stays, unless its name is in the way.
        let is_in_the_way = |old: &str| {
            old.match_indices('/').any(|(end, _)| refs.contains_key(&old[..end]))
                || refs.range(format!("{old}/")..).next().is_some_and(|(new, _)| new.starts_with(&format!("{old}/")))
        };
        let is_passing = |old: &str| RESERVED.contains(&old[home.len()..].split('/').next().unwrap_or_default());
        let stale = earlier.keys().filter(|old| !refs.contains_key(*old) && (is_passing(old) || is_in_the_way(old)));
        let deletions: String = stale.map(|name| format!("delete {name}\n")).collect();
        for updates in [deletions, refs.iter().map(|(name, commit)| format!("update {name} {commit}\n")).collect()] {
            git.feed("update-ref --no-deref --stdin", &[], updates.as_bytes())?;
        }
        let repository =
            if self.repository.is_stand_in { self.layout.common } else { git.folder.components().collect() };
        Ok(Arrival { repository, is_stand_in: self.repository.is_stand_in, refs })
    }

    /// Every object is well formed, every tip is a commit, and nothing that they lead to is missing.
    fn check(&self) -> Result<()> {
        let git = self.repository.writing_to(self.quarantine.path(), &self.layout)?;
        if let Some(pack) = &self.pack {
            let words = "index-pack --stdin --strict";
            let mut command = git.command(words, &[]);
            let limit = || {
                for (resource, most) in ALLOWANCE {
                    // It fails only where the limit is lower already.
                    let _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
                }
                Ok(())
            };
            // SAFETY: `limit` makes only system calls.
            unsafe { command.pre_exec(limit) }.stdin(pack.reopen()?);
            Git::succeeded(words, Git::output(command, b"")?)?;
        }
        let tips: String = self.tips.values().map(|(commit, _)| format!("{commit}\n")).collect();
        let kinds = git.feed("cat-file --batch-check=%(objecttype)", &[], tips.as_bytes())?;
        ensure!(
            lines(&kinds).all(|kind| kind == b"commit"),
            "a branch names something that is no commit, or that the host no longer has"
        );
        git.feed("rev-list --quiet --objects --missing=allow-promisor --stdin --not --all", &[], tips.as_bytes())
            .map(drop)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_name_that_passes_is_one_that_git_takes_and_none_of_ours(branch in "(uncommitted|stash|a|é|lock|[./@{_ \n-]){1,4}") {
            if let Some(name) = name_of(Tip::Branch(&branch)) {
                prop_assert!(Git::at("/").run("check-ref-format", &[&format!("refs/rigs/1/{name}")]).is_ok(), "{name}");
                prop_assert!(!["uncommitted", "stash"].contains(&name.split('/').next().unwrap()));
            }
        }
    }
}
