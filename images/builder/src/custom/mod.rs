//! Custom images: an OCI image is pulled into a [`Draft`], changed, and packed like a default one.

pub mod baseline;
mod pull;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
pub use rigs_oci::Credentials;
use rigs_oci::{Config, Tree};
use rigs_platform::programs;
use rigs_protocol::image_file;
use tokio_util::sync::CancellationToken;

pub use self::pull::resolve;
use crate::progress::Meter;
use crate::{Entry, Report, recipe};

/// Raised when the agent needs something else of an image. Images are then built again, and old exports refused.
pub const FORMAT: u32 = 1;

const PROFILE: &str = "/etc/profile.d/00-rigs-path.sh";
/// Where a draft keeps the container's `USER`, `WORKDIR` and `ENV`.
pub(crate) const SETTINGS: [&str; 4] = [image_file::USER, image_file::FOLDER, image_file::ENV, PROFILE];
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const HOSTS: &str = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n";
/// sqfstar would take a quarter of the host's memory. Without times, the same files give the same image.
const PACKING: &str = "-mem 32M -exit-on-error -mkfs-time 0 -root-time 0";

/// An image's files, while they can still change.
pub struct Draft {
    pub(crate) tree: Tree,
    path: String,
}

/// Runs on a thread. The token is cancelled when the future is dropped.
async fn blocking<T: Send + 'static>(work: impl FnOnce(CancellationToken) -> Result<T> + Send + 'static) -> Result<T> {
    let token = CancellationToken::new();
    let _guard = token.clone().drop_guard();
    tokio::task::spawn_blocking(move || work(token)).await?
}

impl Draft {
    /// Adds what a container engine would supply, and what the agent reads.
    fn new(mut tree: Tree, config: Config) -> Result<Self> {
        let [user, folder] = [config.user, config.working_dir].map(|text| text.filter(|text| !text.is_empty()));
        let env = config.env.unwrap_or_default();
        let path = env.iter().rev().find_map(|variable| variable.strip_prefix("PATH=")).unwrap_or(USUAL_PATH);
        for folder in ["/dev", "/etc", "/proc", "/run", "/sys"].into_iter().chain(folder.as_deref()) {
            tree.make_folder(folder, 0o755).with_context(|| format!("the image cannot have the folder {folder}"))?;
        }
        tree.make_folder("/tmp", 0o1777)?;
        if tree.file_size("/etc/hosts").is_none_or(|size| size == 0) {
            tree.write_file("/etc/hosts", HOSTS.as_bytes())?;
        }
        tree.write_file(image_file::USER, user.as_deref().unwrap_or("0").as_bytes())?;
        tree.write_file(image_file::FOLDER, folder.unwrap_or_default().as_bytes())?;
        tree.write_file(image_file::ENV, env.join("\0").as_bytes())?;
        // Most images' /etc/profile would take it away from a login shell.
        let profile = format!("export PATH='{}'\n", path.replace('\'', r"'\''"));
        tree.write_file(PROFILE, profile.as_bytes())?;
        Self { tree, path: path.to_owned() }.with_shell()
    }

    fn with_shell(self) -> Result<Self> {
        let way_out = "use a variant that has one, such as a distroless image's `debug` tag";
        ensure!(self.has("/bin/sh"), "the image has no shell at /bin/sh, and a rig needs one; {way_out}");
        Ok(self)
    }

    /// A file by its path, or a program in the image's `PATH`.
    fn has(&self, name: &str) -> bool {
        let exists = |path: &str| self.tree.file_size(path).is_some();
        if name.starts_with('/') {
            exists(name)
        } else {
            self.path.split(':').any(|it| exists(&format!("{it}/{name}")))
        }
    }

    /// Applies one more layer.
    pub async fn change(mut self, layer: PathBuf) -> Result<Self> {
        blocking(move |_| self.tree.apply(File::open(layer)?).and_then(|()| self.with_shell())).await
    }

    /// Writes the image, as it is now, into a cache entry's folder.
    pub async fn pack(mut self, folder: &Path, report: &Report) -> Result<Self> {
        let (file, meter) = (folder.join(recipe::FILE), Meter::new("packing", self.tree.size(), report));
        let pack = move |cancelled| {
            let mut complaints = tempfile::tempfile_in(file.parent().unwrap_or(&file))?;
            // Machines may hold links to an earlier one.
            let _ = fs::remove_file(&file);
            let mut packer = Command::new(programs::SQFSTAR.find()?);
            packer.args(recipe::PACKING).args(PACKING.split(' ')).arg(&file).env_remove("SOURCE_DATE_EPOCH");
            let mut packer =
                packer.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(complaints.try_clone()?).spawn()?;
            let input = packer.stdin.take().context("sqfstar has no input")?;
            let written = self.tree.write_tar(Metered { inner: input, meter, cancelled });
            let status = packer.wait()?;
            io::Seek::rewind(&mut complaints)?;
            ensure!(status.success(), "sqfstar failed: {:.500}", io::read_to_string(complaints)?.trim());
            written?;
            Entry::record_digest(&file).map(|()| self)
        };
        blocking(pack).await
    }
}

/// A stream that reports what passes, and fails once nobody waits for it.
struct Metered<S> {
    inner: S,
    meter: Arc<Meter>,
    cancelled: CancellationToken,
}

impl<S> Metered<S> {
    fn count(&self, bytes: usize) -> io::Result<usize> {
        self.meter.advance(bytes as u64);
        if self.cancelled.is_cancelled() { Err(io::Error::other("cancelled")) } else { Ok(bytes) }
    }
}

impl<S: io::Read> io::Read for Metered<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).and_then(|bytes| self.count(bytes))
    }
}

impl<S: Write> Write for Metered<S> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.inner.write(buffer).and_then(|bytes| self.count(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
