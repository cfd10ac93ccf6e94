//! The tree as one tar stream, in which every path is plain and comes once, after its folder.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tar::{Builder, EntryType, Header};

use super::{Content, Node, ROOT, Tree};

struct Output<'a, W: Write> {
    tree: &'a Tree,
    archive: Builder<W>,
    /// How many names each node has.
    names: Vec<u32>,
    /// The first path of each file that has several.
    written: HashMap<usize, PathBuf>,
}

impl Tree {
    /// The bytes of all files that any layer had, which is at least what [`Self::write_tar`] writes of them.
    pub fn size(&self) -> u64 {
        self.stored
    }

    pub fn write_tar(&mut self, output: impl Write) -> io::Result<()> {
        self.contents.flush()?;
        let mut names = vec![0; self.nodes.len()];
        let folders = (0..self.nodes.len()).filter_map(|node| self.folder(node));
        folders.flat_map(|folder| folder.children.values()).for_each(|child| names[child.node] += 1);
        let archive = Builder::new(BufWriter::with_capacity(1 << 18, output));
        let mut output = Output { tree: self, archive, names, written: HashMap::new() };
        output.children(ROOT, Path::new(""))?;
        output.archive.into_inner()?.flush()?;
        self.contents.seek(SeekFrom::End(0)).map(drop)
    }
}

impl<W: Write> Output<'_, W> {
    fn children(&mut self, node: usize, path: &Path) -> io::Result<()> {
        for (name, child) in self.tree.folder(node).into_iter().flat_map(|folder| &folder.children) {
            let path = path.join(OsStr::from_bytes(name));
            self.member(child.node, &path)?;
            self.children(child.node, &path)?;
        }
        Ok(())
    }

    fn member(&mut self, node: usize, path: &Path) -> io::Result<()> {
        let (Node { attributes, content }, mut header) = (&self.tree.nodes[node], Header::new_gnu());
        header.set_mode(attributes.mode);
        header.set_uid(attributes.uid.into());
        header.set_gid(attributes.gid.into());
        header.set_mtime(attributes.mtime.into());
        header.set_size(0);
        if let Some(first) = self.written.get(&node) {
            header.set_entry_type(EntryType::Link);
            return self.archive.append_link(&mut header, path, first);
        }
        if self.names[node] > 1 {
            self.written.insert(node, path.to_owned());
        }
        self.archive.append_pax_extensions(attributes.extended.iter().map(|(key, value)| (&**key, &**value)))?;
        match *content {
            Content::File { offset, size } => {
                let mut contents = self.tree.contents.get_ref();
                contents.seek(SeekFrom::Start(offset))?;
                header.set_entry_type(EntryType::Regular);
                header.set_size(size);
                return self.archive.append_data(&mut header, path, contents.take(size));
            }
            Content::Symlink(ref target) => {
                header.set_entry_type(EntryType::Symlink);
                // `append_link` tidies a short target, and sqfstar strips a leading `../` from one in a PAX record.
                if header.set_link_name_literal(target).is_err() {
                    return self.archive.append_link(&mut header, path, OsStr::from_bytes(target));
                }
            }
            Content::Folder(_) => header.set_entry_type(EntryType::Directory),
            Content::Special { kind, major, minor } => {
                header.set_entry_type(kind);
                header.set_device_major(major)?;
                header.set_device_minor(minor)?;
            }
        }
        self.archive.append_data(&mut header, path, io::empty())
    }
}
