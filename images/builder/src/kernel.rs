//! The guest's kernel, from Debian's package: unpacked for a quick boot, with the modules that the agent loads.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rigs_platform::arch;
use tokio_util::io::SyncIoBridge;

use crate::bootstrap::{Bootstrap, SUITE};
use crate::{Cache, Entry, Report, initramfs};

/// The files in the kernel's cache entry.
pub const FILE: &str = "vmlinux";
pub const MODULES_FILE: &str = "modules.cpio";

/// What the agent needs to reach its disks and the host, and `fuse`, `loop` and `tun`, which tools expect to find.
const MODULES: [&str; 10] = [
    "virtio_mmio",
    "virtio_console",
    "virtio_blk",
    "virtio_net",
    "virtio_rng",
    "squashfs",
    "overlay",
    "fuse",
    "loop",
    "tun",
];

fn package() -> String {
    format!("linux-image-cloud-{}", arch::DEBIAN_NAME)
}

pub fn cache_name() -> String {
    format!("kernel-{}", crate::key(&[SUITE, &package(), &MODULES.join(",")].map(str::as_bytes)))
}

pub async fn kernel(cache: &Cache, report: &Report) -> Result<Entry> {
    let build = async |folder: PathBuf| {
        let (bootstrap, tar) = Bootstrap::start(&["--variant=extract".into(), format!("--include={}", package())])?;
        let tar = SyncIoBridge::new(tar);
        let reading = tokio::task::spawn_blocking(move || Package::read(tar));
        bootstrap.follow("fetching the kernel", report).await?;
        let package = reading.await??;
        tokio::task::spawn_blocking(move || package.write(&folder)).await?
    };
    cache.get_or_build(&cache_name(), report, build).await.context("cannot fetch the guest's kernel")
}

#[derive(Default)]
struct Package {
    image: Vec<u8>,
    /// Still compressed, by name.
    modules: BTreeMap<String, Vec<u8>>,
}

impl Package {
    fn read(tar: impl Read) -> Result<Self> {
        let (mut package, mut archive) =
            (Self::default(), tar::Archive::new(io::BufReader::with_capacity(1 << 16, tar)));
        for entry in archive.entries()? {
            let mut entry = entry?;
            let name = entry.path()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if let Some(module) = name.strip_suffix(".ko.xz") {
                entry.read_to_end(package.modules.entry(module.replace('-', "_")).or_default())?;
            } else if name.starts_with("vmlinuz-") {
                entry.read_to_end(&mut package.image)?;
            }
        }
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        Ok(package)
    }

    fn write(mut self, folder: &Path) -> Result<()> {
        let payload = arch::kernel_payload(&self.image)?;
        let mut unpacked = zstd::Decoder::with_buffer(payload)?;
        io::copy(&mut unpacked, &mut File::create(folder.join(FILE))?).context("unpacking the kernel")?;
        let mut ordered = Vec::new();
        for name in MODULES {
            self.take_module(name, &mut ordered)?;
        }
        fs::write(folder.join(MODULES_FILE), initramfs::modules(&ordered)?)?;
        Entry::record_digest(&folder.join(FILE))
    }

    /// Appends a module after those that it depends on. One that is not there is built in, or has been taken.
    fn take_module(&mut self, name: &str, ordered: &mut Vec<(String, Vec<u8>)>) -> Result<()> {
        let Some(compressed) = self.modules.remove(name) else { return Ok(()) };
        let module = liblzma::decode_all(&compressed[..]).with_context(|| format!("unpacking the module {name}"))?;
        let dependencies = module.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(b"depends="));
        for dependency in String::from_utf8_lossy(dependencies.unwrap_or_default()).split(',') {
            self.take_module(&dependency.replace('-', "_"), ordered)?;
        }
        ordered.push((name.to_owned(), module));
        Ok(())
    }
}
