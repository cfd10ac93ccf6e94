//! The last step of a custom image's build: all that has changed since the boot, as an OCI layer.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rigs_protocol::disk;
use rustix::mount::MountFlags;
use rustix::process::{Pid, Signal};
use tar::{Builder, EntryType, Header};

use crate::{network, storage};

const DISK: &str = "/run/rigs/writable";
const UPPER: &str = "/run/rigs/writable/upper";
const CAPABILITY: &str = "security.capability";

struct Layer {
    archive: Builder<BufWriter<File>>,
    /// The first path of each file that has several, by device and inode.
    written: HashMap<(u64, u64), PathBuf>,
}

/// `furnished` alternates the paths and the contents of the host's files, which must not stay in an image.
pub fn write(furnished: &[&str], out: File) -> Result<()> {
    // To the kernel this group is every other process but the agent. None may write while its files are read.
    let _ = rustix::process::kill_process_group(Pid::INIT, Signal::KILL);
    network::unfurnish(furnished.as_chunks().0)?;
    fs::create_dir(DISK)?;
    rustix::mount::mount(storage::device(disk::WRITABLE)?, DISK, "ext4", MountFlags::NOATIME, None)?;
    let mut layer = Layer { archive: Builder::new(BufWriter::with_capacity(1 << 17, out)), written: HashMap::new() };
    layer.folder(UPPER.as_ref(), "".as_ref())?;
    Ok(layer.archive.into_inner()?.flush()?)
}

fn attribute(path: &Path, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; libc::PATH_MAX as usize];
    rustix::fs::lgetxattr(path, name, &mut value).ok().map(|length| value[..length].to_vec())
}

impl Layer {
    fn folder(&mut self, root: &Path, folder: &Path) -> Result<()> {
        for entry in fs::read_dir(root.join(folder))? {
            let entry = entry?;
            let (source, path, found) = (entry.path(), folder.join(entry.file_name()), entry.metadata()?);
            if found.file_type().is_char_device() && found.rdev() == 0 {
                self.marker(&folder.join(std::ffi::OsString::from_iter([".wh.".into(), entry.file_name()])))?;
            } else if !found.file_type().is_socket() {
                self.member(&source, &path, &found).with_context(|| format!("/{}", path.display()))?;
            }
            if found.is_dir() {
                // What a renamed folder holds is still in the image under its old name, so it is read through the overlay.
                let is_renamed = attribute(&source, "trusted.overlay.redirect").is_some();
                if is_renamed || attribute(&source, "trusted.overlay.opaque").is_some() {
                    self.marker(&path.join(".wh..wh..opq"))?;
                }
                self.folder(if is_renamed { "/".as_ref() } else { root }, &path)?;
            }
        }
        Ok(())
    }

    fn marker(&mut self, path: &Path) -> io::Result<()> {
        let mut header = Header::new_gnu();
        header.set_size(0);
        self.archive.append_data(&mut header, path, io::empty())
    }

    fn member(&mut self, source: &Path, path: &Path, found: &Metadata) -> io::Result<()> {
        let mut header = Header::new_gnu();
        header.set_metadata(found);
        if found.is_symlink() {
            return self.archive.append_link(&mut header, path, fs::read_link(source)?);
        }
        if !found.is_file() {
            header.set_device_major(rustix::fs::major(found.rdev()))?;
            header.set_device_minor(rustix::fs::minor(found.rdev()))?;
            return self.archive.append_data(&mut header, path, io::empty());
        }
        if found.nlink() > 1 {
            let first = self.written.entry((found.dev(), found.ino())).or_insert_with(|| path.to_owned());
            if first != path {
                header.set_entry_type(EntryType::Link);
                header.set_size(0);
                return self.archive.append_link(&mut header, path, first);
            }
        }
        if let Some(capability) = attribute(source, CAPABILITY) {
            self.archive.append_pax_extensions([(&*format!("SCHILY.xattr.{CAPABILITY}"), &*capability)])?;
        }
        self.archive.append_data(&mut header, path, File::open(source)?)
    }
}
