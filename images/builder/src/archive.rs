//! An image as one file: a tar of a label, the SHA-256 of each part, and the root file system.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rigs_oci::Digest;
use rigs_platform::Arch;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::custom::FORMAT;
use crate::{Cache, Entry, Report, qcow2, recipe};

const LABEL: &str = "image.json";
const SUMS: &str = "SHA256SUMS";
const LONGEST_LABEL: u64 = 8 << 20;
const NOT_AN_IMAGE: &str =
    "it is neither from `rigctl image export` nor a qcow2 disk; push other images to a registry, and name them there";

#[derive(Deserialize, Serialize)]
struct Label<T> {
    format: u32,
    /// Files without one are all amd64.
    architecture: Option<String>,
    image: T,
}

fn sums(label: &[u8], content: Digest) -> Result<String> {
    Ok(format!("{}  {LABEL}\n{}  {}\n", Digest::of(label)?.hex(), content.hex(), recipe::FILE))
}

/// Returns the whole file's digest. The file appears only when it is whole.
pub fn export(image: &Entry, about: &impl Serialize, target: &Path) -> Result<Digest> {
    let architecture = Some(Arch::of_guests().to_string());
    let label = serde_json::to_vec_pretty(&Label { format: FORMAT, architecture, image: about })?;
    let (sums, content) = (sums(&label, image.digest()?.parse()?)?, File::open(image.path().join(recipe::FILE))?);
    let folder = std::path::absolute(target)?.with_file_name("");
    // Less the umask, as for any file that a user asks for.
    let partial = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
    let mut archive = tar::Builder::new(BufWriter::with_capacity(1 << 20, partial.as_file()));
    let mut append = |name: &str, size: u64, content: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(size);
        archive.append_data(&mut header, name, content)
    };
    append(LABEL, label.len() as u64, &mut &label[..])?;
    append(SUMS, sums.len() as u64, &mut sums.as_bytes())?;
    append(recipe::FILE, content.metadata()?.len(), &mut &content)?;
    archive.into_inner()?.flush()?;
    partial.persist(target)?;
    Ok(Digest::of(File::open(target)?)?)
}

/// An exported image that has been checked against its sums.
pub struct Export<T> {
    pub about: T,
    /// Of the root file system.
    pub digest: Digest,
    content: io::Take<File>,
}

impl<T: DeserializeOwned> Export<T> {
    /// `expected` is the whole file's digest, from somewhere else than the file. A qcow2 disk has no label, and is
    /// described by `of_disk`.
    pub fn open(path: &Path, expected: Option<Digest>, of_disk: impl FnOnce(Digest) -> Result<T>) -> Result<Self> {
        let mut file = File::open(path)?;
        if let Some(expected) = expected {
            let found = Digest::of(&file)?;
            ensure!(found == expected, "its SHA-256 is {}, not {}; get the file again", found.hex(), expected.hex());
            file.rewind()?;
        }
        if qcow2::is_one(&file)? {
            let digest = expected.context("a qcow2 disk has no checksum of its own; pass its maker's with --sha256")?;
            qcow2::check_stands_alone(&file)?;
            return Ok(Self { about: of_disk(digest)?, digest, content: file.take(u64::MAX) });
        }
        let mut archive = tar::Archive::new(&file);
        let mut members = archive.entries()?.raw(true);
        let mut next = |name: &str| {
            let member = members.next().and_then(Result::ok);
            member.filter(|member| *member.path_bytes() == *name.as_bytes()).context(NOT_AN_IMAGE)
        };
        let label = io::read_to_string(next(LABEL)?.take(LONGEST_LABEL)).context(NOT_AN_IMAGE)?;
        let Label::<IgnoredAny> { format, architecture, .. } = serde_json::from_str(&label).context(NOT_AN_IMAGE)?;
        ensure!(format >= FORMAT, "it is too old for this version's guests; rebuild this image, and export it again");
        ensure!(format == FORMAT, "a newer rigctl exported it; upgrade this one");
        let (has, wanted) = (architecture.unwrap_or(Arch::Amd64.to_string()), Arch::of_guests().to_string());
        ensure!(
            has == wanted,
            "it is for {has:.20} guests, and this host's are {wanted}; build the image here instead"
        );

        let listed = io::read_to_string(next(SUMS)?.take(LONGEST_LABEL)).unwrap_or_default();
        let content = next(recipe::FILE)?;
        let (start, size, digest) = (content.raw_file_position(), content.size(), Digest::of(content)?);
        ensure!(
            listed == sums(label.as_bytes(), digest)?,
            "it is damaged: its SHA-256 sums differ; get the file again"
        );
        file.seek(SeekFrom::Start(start))?;
        Ok(Self { about: serde_json::from_str::<Label<T>>(&label)?.image, digest, content: file.take(size) })
    }

    pub async fn install(mut self, cache: &Cache, name: &str, report: &Report) -> Result<Entry> {
        let build = async |folder: PathBuf| {
            io::copy(&mut self.content, &mut File::create(folder.join(recipe::FILE))?)?;
            Ok(fs::write(folder.join(crate::cache::DIGEST), self.digest.to_string())?)
        };
        cache.get_or_build(name, report, build).await
    }
}
