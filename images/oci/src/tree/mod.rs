//! The files that a container would see. Names and attributes are in memory, and contents in one nameless file.

mod layer;
mod output;
mod pax;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use tar::EntryType;

use crate::MAX_BYTES;

const ROOT: usize = 0;
/// With the next, this bounds the memory that an image can take.
const MAX_ENTRIES: usize = 2_000_000;
/// Of all names, link targets and extended attributes together.
const MAX_TEXT: usize = 256 << 20;
const MAX_DEPTH: usize = 128;
const LONGEST_READ: u64 = 16 << 20;
/// These three are Linux's own.
const MAX_LINKS: usize = 40;
const LONGEST_NAME: usize = 255;
const LONGEST_PATH: usize = 4095;

type Bytes = Box<[u8]>;

pub struct Tree {
    nodes: Vec<Node>,
    contents: BufWriter<File>,
    stored: u64,
    entries: usize,
    text: usize,
    /// The one being applied. Its whiteouts hide only what earlier ones made.
    layer: u32,
}

struct Node {
    attributes: Attributes,
    content: Content,
}

#[derive(Default)]
struct Attributes {
    mode: u32,
    uid: u32,
    gid: u32,
    mtime: u32,
    /// As PAX records.
    extended: Box<[(String, Bytes)]>,
}

enum Content {
    Folder(Folder),
    File { offset: u64, size: u64 },
    Symlink(Bytes),
    Special { kind: EntryType, major: u32, minor: u32 },
}

#[derive(Default)]
struct Folder {
    children: BTreeMap<Bytes, Child>,
    /// Nothing from before this layer is left in it.
    opaque_since: u32,
}

/// A file with hard links is the node of several.
#[derive(Clone, Copy)]
struct Child {
    node: usize,
    layer: u32,
}

impl Node {
    fn of_root(mode: u32, content: Content) -> Self {
        Self { attributes: Attributes { mode, ..Attributes::default() }, content }
    }

    fn folder(mode: u32) -> Self {
        Self::of_root(mode, Content::Folder(Folder::default()))
    }
}

/// The names in a path, with `..` resolved as text. Above the root there is only the root.
fn names(path: &[u8]) -> Vec<&[u8]> {
    let mut names = Vec::new();
    for name in path.split(|byte| *byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    names
}

impl Tree {
    /// The contents take space in `workshop` until the tree is dropped.
    pub fn new(workshop: &Path) -> io::Result<Self> {
        let contents = BufWriter::with_capacity(1 << 18, tempfile::tempfile_in(workshop)?);
        Ok(Self { nodes: vec![Node::folder(0o755)], contents, stored: 0, entries: 0, text: 0, layer: 0 })
    }

    /// The size of the file that the path leads to.
    pub fn file_size(&self, path: &str) -> Option<u64> {
        match self.nodes[self.find(&names(path.as_bytes()))?].content {
            Content::File { size, .. } => Some(size),
            _ => None,
        }
    }

    /// The content of the file that the path leads to, if there is one and it is small.
    pub fn read_file(&mut self, path: &str) -> Option<Vec<u8>> {
        let node = self.find(&names(path.as_bytes()))?;
        let Content::File { offset, size: size @ ..=LONGEST_READ } = self.nodes[node].content else { return None };
        let mut content = vec![0; size as usize];
        self.contents.flush().and_then(|()| self.contents.get_ref().read_exact_at(&mut content, offset)).ok()?;
        Some(content)
    }

    /// Makes the folder, and those above it, unless it is there.
    pub fn make_folder(&mut self, path: &str, mode: u32) -> Result<()> {
        self.enter(&names(path.as_bytes()), mode).map(drop)
    }

    /// Replaces whatever has that name, with a file of root's that all can read.
    pub fn write_file(&mut self, path: &str, content: &[u8]) -> Result<()> {
        let content = self.store(content)?;
        self.put(&names(path.as_bytes()), Node::of_root(0o644, content))
    }

    fn store(&mut self, content: impl Read) -> Result<Content> {
        let offset = self.stored;
        let size = io::copy(&mut content.take(MAX_BYTES + 1 - offset), &mut self.contents)?;
        self.stored += size;
        ensure!(self.stored <= MAX_BYTES, "unpacked, the image is over the limit of {} GiB", MAX_BYTES >> 30);
        Ok(Content::File { offset, size })
    }

    fn folder(&self, node: usize) -> Option<&Folder> {
        if let Content::Folder(folder) = &self.nodes[node].content { Some(folder) } else { None }
    }

    fn folder_mut(&mut self, node: usize) -> Option<&mut Folder> {
        if let Content::Folder(folder) = &mut self.nodes[node].content { Some(folder) } else { None }
    }

    fn child(&self, parent: usize, name: &[u8]) -> Option<usize> {
        Some(self.folder(parent)?.children.get(name)?.node)
    }

    /// The same place by a path without links, as if the tree were the root. The place need not exist.
    fn real_path(&self, path: &[&[u8]]) -> Result<Vec<(Bytes, Option<usize>)>> {
        let (mut ahead, mut links) = (path.iter().rev().copied().collect::<Vec<_>>(), 0);
        let mut trail: Vec<(Bytes, Option<usize>)> = Vec::new();
        while let Some(name) = ahead.pop() {
            let node = trail.last().map_or(Some(ROOT), |(_, node)| *node).and_then(|parent| self.child(parent, name));
            match (name, node.map(|node| &self.nodes[node].content)) {
                (b"" | b".", _) => {}
                (b"..", _) => drop(trail.pop()),
                (_, Some(Content::Symlink(target))) => {
                    links += 1;
                    ensure!(links <= MAX_LINKS, "its path goes through too many symbolic links");
                    trail.truncate(if target.starts_with(b"/") { 0 } else { trail.len() });
                    ahead.extend(target.split(|byte| *byte == b'/').rev());
                }
                _ => trail.push((name.into(), node)),
            }
        }
        ensure!(trail.len() < MAX_DEPTH, "it is more than {MAX_DEPTH} folders deep");
        let length: usize = trail.iter().map(|(name, _)| name.len() + 1).sum();
        ensure!(length + LONGEST_NAME < LONGEST_PATH, "its path is too long");
        Ok(trail)
    }

    fn find(&self, path: &[&[u8]]) -> Option<usize> {
        self.real_path(path).ok()?.last().map_or(Some(ROOT), |(_, node)| *node)
    }

    /// Makes the folders that are missing, and counts them all as part of this layer.
    fn enter(&mut self, path: &[&[u8]], mode: u32) -> Result<usize> {
        let mut parent = ROOT;
        for (name, node) in self.real_path(path)? {
            parent = match node {
                Some(node) if self.folder(node).is_none() => bail!("{} is not a folder", name.escape_ascii()),
                Some(node) => self.link(parent, &name, node).map(|()| node)?,
                None => self.add(parent, &name, Node::folder(mode))?,
            };
        }
        Ok(parent)
    }

    /// A folder over a folder keeps its children. Anything else replaces what was there.
    fn put(&mut self, path: &[&[u8]], node: Node) -> Result<()> {
        let Some((name, above)) = path.split_last() else { return Ok(()) };
        let parent = self.enter(above, 0o755)?;
        match (self.child(parent, name).filter(|old| self.folder(*old).is_some()), &node.content) {
            (Some(old), Content::Folder(_)) => {
                self.nodes[old].attributes = node.attributes;
                self.link(parent, name, old)
            }
            _ => self.add(parent, name, node).map(drop),
        }
    }

    fn add(&mut self, parent: usize, name: &[u8], node: Node) -> Result<usize> {
        self.count(name.len())?;
        self.nodes.push(node);
        self.link(parent, name, self.nodes.len() - 1).map(|()| self.nodes.len() - 1)
    }

    fn link(&mut self, parent: usize, name: &[u8], node: usize) -> Result<()> {
        ensure!(name.len() <= LONGEST_NAME && !name.contains(&0), "no file can have that name");
        let child = Child { node, layer: self.layer };
        self.folder_mut(parent).expect("it was entered").children.insert(name.into(), child);
        Ok(())
    }

    fn count(&mut self, text: usize) -> Result<()> {
        (self.entries, self.text) = (self.entries + 1, self.text + text);
        ensure!(self.entries <= MAX_ENTRIES, "the image has more than {MAX_ENTRIES} files");
        ensure!(self.text <= MAX_TEXT, "the image's names and attributes take more than {} MiB", MAX_TEXT >> 20);
        Ok(())
    }

    /// A whiteout: removes what earlier layers have put under this name.
    fn hide(&mut self, parent: usize, name: &[u8]) {
        let layer = self.layer;
        let Some(Folder { children, .. }) = self.folder_mut(parent) else { return };
        match children.get(name).copied() {
            Some(child) if child.layer == layer => self.make_opaque(child.node),
            _ => drop(children.remove(name)),
        }
    }

    fn make_opaque(&mut self, node: usize) {
        let layer = self.layer;
        let Some(folder) = self.folder_mut(node).filter(|folder| folder.opaque_since != layer) else { return };
        folder.opaque_since = layer;
        folder.children.retain(|_, child| child.layer == layer);
        for node in folder.children.values().map(|child| child.node).collect::<Vec<_>>() {
            self.make_opaque(node);
        }
    }
}
