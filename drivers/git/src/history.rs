//! What a rig lacks of one repository: its refs, its index, and a pack of the objects that are no secret.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use rigs_worktree::delivery::{Checkout, TreeEntry};
use rigs_worktree::{Git, lines, records};

use crate::project::Delivered;
use crate::repository::{Layout, Repository};
use crate::secrets::{self, LARGEST_KEY, Suspicion};

const LINK: u32 = 0o120_000;
/// Keys are looked for in this many blobs at a time, which bounds the memory.
const BATCH: usize = 1000;

pub struct History {
    pub now: Delivered,
    pub layout: Layout,
    /// `None` if nothing has changed.
    pub news: Option<News>,
}

pub struct News {
    pub index: Vec<TreeEntry>,
    /// Of the index: the paths that the rig gets no file for.
    pub left_out: BTreeSet<Vec<u8>>,
    /// Tracked files that differ from the index, or may.
    pub changed: HashSet<Vec<u8>>,
    /// Finished packs and their indexes.
    pub packs: Vec<PathBuf>,
}

impl History {
    /// `is_withheld` says whether the working file at a path stays on the host.
    pub fn prepare(
        repository: &Repository,
        before: Option<&Delivered>,
        is_withheld: impl Fn(&[u8]) -> bool,
        scratch: &Path,
    ) -> Result<Self> {
        let (layout, mut now) = (repository.layout()?, before.cloned().unwrap_or_default());
        let (branch, commit) = repository.git.head();
        now.refs = repository.git.refs(&["refs/heads", "refs/remotes", "refs/tags"])?;
        now.index_stamp =
            rustix::fs::stat(&layout.index).ok().and_then(|stat| crate::tree::stamp_of(&stat, SystemTime::now()));
        let is_as_before = |before: &Delivered, now: &Delivered| {
            (&before.refs, &before.checkout.branch, &before.checkout.commit) == (&now.refs, &branch, &commit)
        };
        if before.is_some_and(|before| {
            is_as_before(before, &now) && now.index_stamp.is_some() && before.index_stamp == now.index_stamp
        }) {
            return Ok(Self { now, layout, news: None });
        }

        let git = repository.writing_to(&scratch.join("objects"), &layout)?;
        let staged = staged_tree(&git, &layout, commit.as_deref(), scratch)?;
        if before.is_some_and(|before| is_as_before(before, &now) && before.checkout.staged == staged) {
            return Ok(Self { now, layout, news: None });
        }
        now.checkout = Checkout { branch, commit, staged };
        let index: Vec<_> =
            records(&git.run("ls-tree -r -z --full-tree", &[&now.checkout.staged])?).filter_map(parse_entry).collect();
        let listing = git.feed(
            "rev-list --objects --ignore-missing --missing=print --stdin",
            &[],
            range(&now, before).as_bytes(),
        )?;
        let objects: Vec<_> = lines(&listing).filter(|line| !line.starts_with(b"?")).map(split_at_space).collect();
        let omitted = secret_blobs(&git, &objects, &index)?;

        let named = index.iter().map(|entry| (entry.object.as_bytes(), &*entry.path)).chain(objects.iter().copied());
        now.withheld.extend(named.filter(|(object, _)| omitted.contains(object)).map(|(_, path)| path.to_vec()));
        now.withheld.extend(index.iter().filter(|entry| is_withheld(&entry.path)).map(|entry| entry.path.clone()));
        now.is_partial |= !omitted.is_empty() || objects.len() < lines(&listing).count();
        let mut left_out: BTreeSet<_> = index
            .iter()
            .map(|entry| &entry.path)
            .filter(|path| {
                now.withheld.contains(*path) && (is_withheld(path) || secrets::suspicion(path) == Suspicion::Secret)
            })
            .cloned()
            .collect();
        // What a sparse checkout leaves out on the host.
        left_out.extend(
            records(&git.run("ls-files -z -t", &[])?).filter_map(|entry| entry.strip_prefix(b"S ")).map(Vec::from),
        );
        let changed =
            if before.is_some() { Vec::new() } else { git.run("diff-files --name-only --ignore-submodules -z", &[])? };

        let kept = objects.iter().filter(|(object, _)| !omitted.contains(object));
        let packs = pack(
            &git,
            &kept.flat_map(|(object, _)| [*object, b"\n"]).collect::<Vec<_>>().concat(),
            &scratch.join("packs"),
        )?;
        let news = News { index, left_out, changed: records(&changed).map(Vec::from).collect(), packs };
        Ok(Self { now, layout, news: Some(news) })
    }
}

/// `MODE TYPE OBJECT<tab>PATH`.
fn parse_entry(record: &[u8]) -> Option<TreeEntry> {
    let (fields, path) = record.split_at(record.iter().position(|byte| *byte == b'\t')?);
    let mut fields = str::from_utf8(fields).ok()?.split(' ');
    let (mode, object) = (u32::from_str_radix(fields.next()?, 8).ok()?, fields.nth(1)?.to_owned());
    Some(TreeEntry { path: path[1..].to_vec(), mode, object })
}

fn split_at_space(line: &[u8]) -> (&[u8], &[u8]) {
    line.iter().position(|byte| *byte == b' ').map_or((line, b""), |space| (&line[..space], &line[space + 1..]))
}

/// In the middle of a merge the index is no tree, and HEAD's stands for it.
fn staged_tree(git: &Git, layout: &Layout, head: Option<&str>, scratch: &Path) -> Result<String> {
    // Writing a tree also writes the index.
    let copy = scratch.join("index");
    if layout.index.exists() {
        fs::copy(&layout.index, &copy)?;
    }
    let written = git.with("GIT_INDEX_FILE", copy).line("write-tree --missing-ok", &[]);
    written.or_else(|error| git.line("rev-parse", &[&format!("{}^{{tree}}", head.ok_or(error)?)]))
}

fn range(now: &Delivered, before: Option<&Delivered>) -> String {
    let wanted =
        now.checkout.commit.iter().chain(now.refs.values()).chain([&now.checkout.staged]).map(|tip| format!("{tip}\n"));
    let had = before.iter().flat_map(|before| {
        let head =
            before.checkout.commit.iter().flat_map(|commit| [format!("^{commit}\n"), format!("^{commit}^{{tree}}\n")]);
        head.chain(before.refs.values().map(|tip| format!("^{tip}\n")))
    });
    wanted.chain(had).collect()
}

/// The history names each object once, so the index decides for those that it holds under any name.
fn secret_blobs<'a>(git: &Git, objects: &[(&'a [u8], &'a [u8])], index: &'a [TreeEntry]) -> Result<HashSet<&'a [u8]>> {
    let is_harmless = |entry: &&TreeEntry| entry.mode == LINK || secrets::suspicion(&entry.path) != Suspicion::Secret;
    let links: HashSet<_> =
        index.iter().filter(|entry| entry.mode == LINK).map(|entry| entry.object.as_bytes()).collect();
    let named = objects.iter().copied().chain(index.iter().map(|entry| (entry.object.as_bytes(), &*entry.path)));
    let mut seen = HashSet::new();
    let suspects: Vec<_> = named
        .filter(|(object, path)| !path.is_empty() && !links.contains(object))
        .map(|(object, path)| (object, path, secrets::suspicion(path)))
        .filter(|(object, _, suspicion)| {
            *suspicion != Suspicion::None && seen.insert((*object, *suspicion == Suspicion::Secret))
        })
        .collect();
    let ask = |words: &str, about: &[&(&[u8], &[u8], Suspicion)]| {
        git.feed(words, &[], &about.iter().flat_map(|(object, ..)| [*object, b"\n"]).collect::<Vec<_>>().concat())
    };

    let (mut secret, mut to_read) = (HashSet::new(), Vec::new());
    let kinds =
        ask("cat-file --buffer --batch-check=%(objecttype)%(objectsize)", &suspects.iter().collect::<Vec<_>>())?;
    for (suspect, kind) in suspects.iter().zip(lines(&kinds)) {
        match (suspect.2, kind.strip_prefix(b"blob").and_then(|size| str::from_utf8(size).ok()?.parse().ok())) {
            (Suspicion::Secret, Some(1..)) => _ = secret.insert(suspect.0),
            (Suspicion::Content, Some(1..=LARGEST_KEY)) => to_read.push(suspect),
            _ => {}
        }
    }
    if !secret.is_empty() {
        index.iter().filter(is_harmless).for_each(|entry| _ = secret.remove(entry.object.as_bytes()));
    }
    for batch in to_read.chunks(BATCH) {
        let contents = ask("cat-file --buffer --batch=%(objectsize)", batch)?;
        let mut contents = &contents[..];
        for (object, path, _) in batch {
            let (mut size, mut content) = (String::new(), Vec::new());
            contents.read_line(&mut size)?;
            contents
                .by_ref()
                .take(size.trim().parse::<u64>().context("git lost an object")? + 1)
                .read_to_end(&mut content)?;
            if secrets::holds_a_key(path, &content) {
                secret.insert(*object);
            }
        }
    }
    Ok(secret)
}

/// Deltas that the repository has are used again, and no others are looked for.
fn pack(git: &Git, objects: &[u8], folder: &Path) -> Result<Vec<PathBuf>> {
    fs::create_dir(folder)?;
    if !objects.is_empty() {
        let words = "-c pack.writeReverseIndex=false -c pack.indexVersion=2 pack-objects -q --window=0 --compression=1 --delta-base-offset";
        git.feed(words, &[&folder.join("pack").to_string_lossy()], objects)?;
    }
    pack_files(folder)
}

/// In the order to put them in place: git sees a pack once its index is there, so that goes last.
pub fn pack_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut packs = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    packs.sort_by(|a, b| b.cmp(a));
    Ok(packs)
}
