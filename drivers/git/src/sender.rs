//! Turning the difference between two deliveries into changes for the guest.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};

use anyhow::{Context, Result, ensure};
use rigs_protocol::exec::CHUNK;
use rigs_protocol::frame::{Frame, encode};
use rigs_worktree::delivery::{
    Change, FileState, Follow, IndexEntry, Kind, LARGEST_MESSAGE, Over, Receipt, RefChange, Version,
};
use serde_bytes::{ByteBuf, Bytes};

use crate::history::{History, News};
use crate::project::Delivered;
use crate::scan::{Found, Scan};
use crate::tree::Tree;
use crate::work::{Manifest, Sent};
use crate::{Project, Report};

pub struct Sender<'a, G: Write> {
    out: BufWriter<G>,
    tree: Tree,
    before: &'a Manifest,
    after: Manifest,
    pub report: Report,
}

impl<'a, G: Read + Write> Sender<'a, G> {
    pub fn new(guest: G, tree: Tree, before: &'a Manifest, report: Report) -> Self {
        Self {
            out: BufWriter::with_capacity(CHUNK, guest),
            tree,
            before,
            after: Manifest::with_capacity(before.len()),
            report,
        }
    }

    fn send(&mut self, change: &Change) -> io::Result<()> {
        self.out.write_all(&encode(change))
    }

    fn put(&mut self, path: &[u8], kind: Kind, size: u64, over: Over, content: impl Read) -> Result<Version> {
        self.send(&Change::Put { path, kind, size, over })?;
        let (version, length) = Version::of_stream(kind, content.take(size), &mut self.out)?;
        ensure!(length == size, "it changed while it was being copied; try again");
        Ok(version)
    }

    pub fn files(&mut self, scan: &Scan) -> Result<()> {
        let (before, present) = (self.before, scan.files.iter().map(|file| &*file.path).collect::<HashSet<_>>());
        for (path, sent) in before.iter().filter(|(path, _)| !present.contains(&path[..]) && !is_in_a_git_folder(path))
        {
            self.send(&Change::Remove { path, was: sent.version })?;
            self.report.removed += 1;
        }
        scan.files.iter().try_for_each(|file| {
            self.file(file).with_context(|| format!("cannot send {}", String::from_utf8_lossy(&file.path)))
        })
    }

    fn file(&mut self, file: &Found) -> Result<()> {
        let Found { ref path, kind, size, modified, stamp } = *file;
        let known = self.before.get(Bytes::new(path));
        let content = |tree: &mut Tree| -> io::Result<(Box<dyn Read>, u64)> {
            match kind {
                Kind::Link => tree
                    .link_target(path)
                    .map(|target| (target.len() as u64, target))
                    .map(|(size, target)| (Box::new(io::Cursor::new(target)) as _, size)),
                _ => Ok((Box::new(tree.open(path)?), size)),
            }
        };
        let version = match known {
            Some(sent) if stamp.is_some() && sent.stamp == stamp => sent.version,
            Some(sent) if Version::of_stream(kind, content(&mut self.tree)?.0, io::sink())?.0 == sent.version => {
                sent.version
            }
            _ => {
                let over = if self.report.is_first {
                    Over::Untouched(modified.0, modified.1)
                } else {
                    Over::Delivered(known.map(|sent| sent.version))
                };
                let (content, size) = content(&mut self.tree)?;
                self.report.sent += 1;
                self.put(path, kind, size, over, content)?
            }
        };
        self.after.insert(ByteBuf::from(path.clone()), Sent { stamp, version });
        Ok(())
    }

    /// A file of our own making. It is sent when it has changed, and replaces only what we sent before.
    fn generated(&mut self, path: String, content: &[u8]) -> Result<()> {
        let (version, known) =
            (Version::of(Kind::File, content), self.before.get(Bytes::new(path.as_bytes())).map(|sent| sent.version));
        if known != Some(version) {
            self.put(path.as_bytes(), Kind::File, content.len() as u64, Over::Delivered(known), content)?;
        }
        self.after.insert(ByteBuf::from(path), Sent { stamp: None, version });
        Ok(())
    }

    pub fn history(
        &mut self,
        folder: &str,
        history: &History,
        known: Option<&Delivered>,
        scan: &Scan,
        settings: &[(&str, Vec<u8>)],
    ) -> Result<()> {
        settings.iter().try_for_each(|(name, content)| self.generated(format!("{folder}.git/{name}"), content))?;
        let (now, Some(news)) = (&history.now, &history.news) else { return Ok(()) };
        for pack in &news.packs {
            let path = format!("{folder}.git/objects/pack/{}", pack.file_name().unwrap_or_default().display());
            if let Some(stem) = path.strip_suffix(".pack").filter(|_| now.is_partial) {
                self.put(format!("{stem}.promisor").as_bytes(), Kind::File, 0, Over::Anything, io::empty())?;
            }
            self.put(path.as_bytes(), Kind::File, fs::metadata(pack)?.len(), Over::Anything, File::open(pack)?)?;
        }
        let newly_withheld =
            now.withheld.iter().filter(|path| known.is_none_or(|known| !known.withheld.contains(*path)));
        let newly_withheld: Vec<_> = newly_withheld.map(|path| [folder.as_bytes(), path].concat()).collect();
        self.report.has_tracked_secrets |= !newly_withheld.is_empty();
        self.report.secrets.extend(newly_withheld);
        match known {
            None => self.new_repository(folder, now, news, scan),
            Some(known) => {
                let names = known.refs.keys().chain(now.refs.keys().filter(|name| !known.refs.contains_key(*name)));
                let change = |name: &String| RefChange {
                    name: name.clone(),
                    old: known.refs.get(name).cloned(),
                    new: now.refs.get(name).cloned(),
                };
                let refs: Vec<_> = names.map(change).filter(|change| change.old != change.new).collect();
                self.report.moved_refs += refs.len();
                let left_out = news.index.iter().filter(|entry| news.left_out.contains(&entry.path)).cloned().collect();
                let (old, new) = (known.checkout.clone(), now.checkout.clone());
                Ok(self.send(&Change::Follow(Follow { repository: folder.to_owned(), refs, old, new, left_out }))?)
            }
        }
    }

    fn new_repository(&mut self, folder: &str, now: &Delivered, news: &News, scan: &Scan) -> Result<()> {
        let head = now.checkout.branch.as_ref().map(|branch| format!("ref: {branch}")).or(now.checkout.commit.clone());
        let refs: String = now.refs.iter().map(|(name, object)| format!("{object} {name}\n")).collect();
        for (name, content) in [("packed-refs", refs), ("HEAD", head.context("the repository has no HEAD")? + "\n")] {
            let path = format!("{folder}.git/{name}");
            self.put(path.as_bytes(), Kind::File, content.len() as u64, Over::Delivered(None), content.as_bytes())?;
        }
        // A later repository's files come after its index, and may meet files of the rig's.
        let found: HashMap<_, _> =
            scan.files.iter().filter_map(|file| Some((file.path.strip_prefix(folder.as_bytes())?, file))).collect();
        for entry in &news.index {
            let file = match found.get(&*entry.path) {
                Some(file) if self.report.is_first && file.stamp.is_some() && !news.changed.contains(&entry.path) => {
                    FileState::Unchanged
                }
                None if news.left_out.contains(&entry.path) => FileState::LeftOut,
                _ => FileState::Unknown,
            };
            self.send(&Change::Entry(IndexEntry {
                path: &entry.path,
                mode: entry.mode,
                object: &hex::decode(&entry.object)?,
                file,
            }))?;
        }
        Ok(self.send(&Change::Index { repository: folder })?)
    }

    /// Of the guest's answer, only names that the host knows are believed.
    pub fn finish(mut self, project: &Project) -> Result<(Report, Manifest)> {
        self.send(&Change::End)?;
        self.out.flush()?;
        let Receipt { kept, diverged, has_no_git } = Frame::read(self.out.get_mut(), LARGEST_MESSAGE)?.parse()?;
        for path in kept.into_iter().map(ByteBuf::from) {
            // The next delivery compares with the same version again, and so says it again.
            let sent = match self.before.get(&path) {
                Some(before) if self.after.contains_key(&path) => {
                    self.after.insert(path.clone(), Sent { stamp: None, ..*before })
                }
                _ => self.after.remove(&path),
            };
            if (sent.is_some() || self.before.contains_key(&path)) && !is_in_a_git_folder(&path) {
                let count = if sent.is_some() { &mut self.report.sent } else { &mut self.report.removed };
                *count = count.saturating_sub(1);
                self.report.kept.insert(path.into_vec());
            }
        }
        for (folder, branch) in diverged {
            if project.repositories.get(&folder).is_some_and(|it| it.refs.contains_key(&format!("refs/heads/{branch}")))
            {
                self.report.moved_refs = self.report.moved_refs.saturating_sub(1);
                self.report.diverged.insert(format!("{folder}{branch}").into());
            }
        }
        if has_no_git {
            (self.report.has_no_git, self.report.moved_refs) = (true, 0);
        }
        Ok((self.report, self.after))
    }
}

fn is_in_a_git_folder(path: &[u8]) -> bool {
    path.split(|byte| *byte == b'/').any(|part| part == b".git")
}
