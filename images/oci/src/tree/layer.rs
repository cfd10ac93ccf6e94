//! Applying one layer: a tar stream of changes, plain or compressed.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use tar::{Archive, Entry, EntryType, Header};

use super::pax::Records;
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
        let headers = RefCell::new(Some(Vec::new()));
        let mut archive = Archive::new(Recorded(BufReader::with_capacity(1 << 17, stream), &headers));
        self.layer += 1;
        for entry in archive.entries()? {
            let mut entry = entry.context("it is not a tar archive, plain or compressed with gzip or zstd")?;
            let records = Records::among(&headers.take().unwrap_or_default())?;
            let path = records.get("path").map_or_else(|| entry.path_bytes().into_owned(), Vec::from);
            let taken = self.take(&path, &records, &mut entry).and_then(|()| skip_content(entry));
            taken.with_context(|| format!("{:.200}", path.escape_ascii().to_string()))?;
            headers.replace(Some(Vec::new()));
        }
        Ok(())
    }

    fn take(&mut self, path: &[u8], records: &Records, entry: &mut Entry<impl Read>) -> Result<()> {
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
        let target =
            records.get("linkpath").map_or_else(|| entry.link_name_bytes().unwrap_or_default().into_owned(), Vec::from);
        ensure!(target.len() <= LONGEST_PATH && !target.contains(&0), "no link can have that target");
        let attributes = attributes(entry.header(), records)?;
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

/// So that it is not taken for the next member's headers.
fn skip_content(entry: Entry<impl Read>) -> Result<()> {
    let skipped = io::copy(&mut entry.take(LONGEST_HEADERS), &mut io::sink())?;
    ensure!(skipped < LONGEST_HEADERS, "it is no file, and has 1 MiB of content");
    Ok(())
}

fn attributes(header: &Header, records: &Records) -> Result<Attributes> {
    // The other namespaces belong to the building host, or would steer the guest's overlay.
    let is_kept = |key: &&str| key.starts_with("SCHILY.xattr.user.") || *key == "SCHILY.xattr.security.capability";
    let extended =
        records.all().filter_map(|(key, value)| Some((str::from_utf8(key).ok().filter(is_kept)?.into(), value.into())));
    let id = |key: &str, field: io::Result<u64>| {
        let recorded = records.get(key).and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        // Some writers leave a field empty for zero.
        u32::try_from(recorded.or(field.ok()).unwrap_or(0)).context("its owner's id is too large")
    };
    let (uid, gid) = (id("uid", header.uid())?, id("gid", header.gid())?);
    let mtime = header.mtime().ok().and_then(|time| time.try_into().ok()).unwrap_or(0);
    Ok(Attributes { mode: header.mode()? & 0o7777, uid, gid, mtime, extended: extended.collect() })
}

/// Adds what is read to the cell's bytes, while it has any.
struct Recorded<'a, R>(R, &'a RefCell<Option<Vec<u8>>>);

impl<R: Read> Read for Recorded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        if let Some(headers) = &mut *self.1.borrow_mut() {
            headers.extend_from_slice(&buffer[..count]);
            if headers.len() as u64 > LONGEST_HEADERS {
                return Err(io::Error::other("a member's headers are over the limit of 1 MiB"));
            }
        }
        Ok(count)
    }
}
