//! Applying one layer: a tar stream of changes, plain or compressed.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use tar::{Archive, Entry, EntryType};

use super::{Attributes, Content, Folder, LONGEST_PATH, Node, Tree, names};

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..opq";
/// The tar reader holds all of a member's headers in memory.
const LONGEST_HEADERS: u64 = 1 << 20;

impl Tree {
    /// The first bytes say how it is compressed: media types are often wrong.
    pub fn apply(&mut self, layer: impl Read) -> Result<()> {
        let mut layer = BufReader::with_capacity(1 << 17, layer);
        let stream: Box<dyn Read> = match layer.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(layer)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Box::new(zstd::Decoder::with_buffer(layer)?)
            }
            _ => Box::new(layer),
        };
        let allowance = Cell::new(LONGEST_HEADERS);
        let mut archive = Archive::new(Rationed(BufReader::with_capacity(1 << 17, stream), &allowance));
        self.layer += 1;
        for entry in archive.entries()? {
            let mut entry = entry.context("it is not a tar archive, plain or compressed with gzip or zstd")?;
            let path = entry.path_bytes().into_owned();
            allowance.set(u64::MAX);
            self.take(&path, &mut entry).with_context(|| format!("{:.200}", path.escape_ascii().to_string()))?;
            allowance.set(LONGEST_HEADERS);
        }
        Ok(())
    }

    fn take(&mut self, path: &[u8], entry: &mut Entry<impl Read>) -> Result<()> {
        ensure!(path.len() <= LONGEST_PATH, "its path is too long");
        let (kind, is_slashed, path) = (entry.header().entry_type(), path.ends_with(b"/"), names(path));
        let Some((name, above)) = path.split_last().filter(|_| kind != EntryType::XGlobalHeader) else {
            return self.count(0);
        };
        if let Some(hidden) = name.strip_prefix(WHITEOUT) {
            match self.find(above) {
                Some(parent) if hidden == OPAQUE => self.make_opaque(parent),
                Some(parent) => self.hide(parent, hidden),
                None => {}
            }
            return self.count(0);
        }
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        ensure!(target.len() <= LONGEST_PATH && !target.contains(&0), "no link can have that target");
        let attributes = attributes(entry)?;
        self.text += target.len() + attributes.extended.iter().map(|it| 64 + it.0.len() + it.1.len()).sum::<usize>();
        let content = match kind {
            EntryType::Link => return self.hard_link(above, name, &names(&target)),
            EntryType::Symlink if !target.is_empty() => Content::Symlink(target.into()),
            EntryType::Directory => Content::Folder(Folder::default()),
            // So the oldest archives mark a folder.
            EntryType::Regular if is_slashed => Content::Folder(Folder::default()),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let (before, size) = (self.stored, entry.size());
                let content = self.store(entry)?;
                ensure!(self.stored - before == size, "the layer ends in the middle of it");
                content
            }
            EntryType::Fifo => Content::Special { kind, major: 0, minor: 0 },
            EntryType::Char | EntryType::Block => {
                let [major, minor] = [entry.header().device_major()?, entry.header().device_minor()?];
                Content::Special { kind, major: major.unwrap_or(0), minor: minor.unwrap_or(0) }
            }
            _ => anyhow::bail!("it is not a file, a folder, a link or a device"),
        };
        if matches!(content, Content::Folder(_)) {
            self.count(0)?;
        }
        self.put(&path, Node { attributes, content })
    }

    fn hard_link(&mut self, above: &[&[u8]], name: &[u8], target: &[&[u8]]) -> Result<()> {
        let original = target.split_last().and_then(|(name, above)| self.child(self.find(above)?, name));
        let original = original.filter(|node| self.folder(*node).is_none());
        let original = original.context("it is a hard link to something that is no file of the image")?;
        self.count(name.len())?;
        let parent = self.enter(above, 0o755)?;
        self.link(parent, name, original)
    }
}

fn attributes(entry: &mut Entry<impl Read>) -> Result<Attributes> {
    // The other namespaces belong to the building host, or would steer the guest's overlay.
    let is_kept = |key: &&str| key.starts_with("SCHILY.xattr.user.") || *key == "SCHILY.xattr.security.capability";
    let records = entry.pax_extensions()?.into_iter().flatten().map_while(Result::ok);
    let extended = records.filter_map(|it| Some((it.key().ok().filter(is_kept)?.to_owned(), it.value_bytes().into())));
    let (extended, header) = (extended.collect(), entry.header());
    // Some writers leave a field empty for zero.
    let id = |field: io::Result<u64>| u32::try_from(field.unwrap_or(0)).context("its owner's id is too large");
    let mtime = header.mtime().ok().and_then(|time| time.try_into().ok()).unwrap_or(0);
    Ok(Attributes { mode: header.mode()? & 0o7777, uid: id(header.uid())?, gid: id(header.gid())?, mtime, extended })
}

/// Fails once it has given as many bytes as the cell allowed.
struct Rationed<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        let left = self.1.get().checked_sub(count as u64);
        self.1.set(left.ok_or_else(|| io::Error::other("a member's headers are over the limit of 1 MiB"))?);
        Ok(count)
    }
}
