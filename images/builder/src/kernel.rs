//! The guest's kernel, from Debian's package: unpacked for a quick boot, with the modules that the agent loads.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rigs_crds::Surface;
use rigs_platform::Arch;
use tokio_util::io::SyncIoBridge;

use crate::bootstrap::{Bootstrap, SUITE};
use crate::mirror::Mirror;
use crate::{Base, Cache, Entry, Report, initramfs};

/// The files in the kernel's cache entry.
pub const FILE: &str = "vmlinux";
pub const MODULES_FILE: &str = "modules.cpio";

const FETCHING: &str = "fetching the kernel";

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

/// What the generic kernel does not have built in, and the input devices.
const DESKTOP_MODULES: [&str; 4] = ["crc32c_generic", "ext4", "evdev", "virtio_input"];

#[derive(Clone, Copy)]
pub enum Kernel {
    Cloud,
    /// Larger, and slower to boot. Only this one has a driver for the hypervisor's keyboard and tablet.
    Generic,
}

impl Kernel {
    pub fn of(surface: Surface) -> Self {
        if surface == Surface::Computer { Self::Generic } else { Self::Cloud }
    }

    fn package(self) -> String {
        format!("linux-image-{}{}", if let Self::Cloud = self { "cloud-" } else { "" }, Arch::of_guests())
    }

    fn modules(self) -> Vec<&'static str> {
        [&MODULES[..], if let Self::Cloud = self { &[] } else { &DESKTOP_MODULES }].concat()
    }

    pub fn cache_name(self) -> String {
        format!("kernel-{}", crate::key(&[SUITE, &self.package(), &self.modules().join(",")].map(str::as_bytes)))
    }

    pub async fn entry(self, cache: &Cache, report: &Report) -> Result<Entry> {
        let build = async |folder: PathBuf| {
            let package = match Base::of_host() {
                Some(base) => self.download(base.mirror(cache, &folder, report).await?, report).await?,
                None => self.extract(report).await?,
            };
            tokio::task::spawn_blocking(move || package.write(&self.modules(), &folder)).await?
        };
        cache.get_or_build(&self.cache_name(), report, build).await.context("cannot fetch the guest's kernel")
    }

    async fn extract(self, report: &Report) -> Result<Package> {
        let (bootstrap, tar) =
            Bootstrap::start(&["--variant=extract".into(), format!("--include={}", self.package())])?;
        let tar = SyncIoBridge::new(tar);
        let reading = tokio::task::spawn_blocking(move || Package::read(tar));
        bootstrap.follow(FETCHING, report).await?;
        reading.await?
    }

    async fn download(self, mirror: Mirror, report: &Report) -> Result<Package> {
        report(FETCHING.into());
        let fetch = move || Package::read(mirror.kernel(&self.package()).context("the Debian mirror is of no use")?);
        tokio::task::spawn_blocking(fetch).await?
    }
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

    fn write(mut self, modules: &[&str], folder: &Path) -> Result<()> {
        fs::write(folder.join(FILE), unpack(std::mem::take(&mut self.image)).context("unpacking the kernel")?)?;
        let mut ordered = Vec::new();
        for name in modules {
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

/// Booting it unpacked saves the guest seconds of decompressing. The offsets are those of Linux's boot protocols.
fn unpack(image: Vec<u8>) -> Result<Vec<u8>> {
    if Arch::of_guests() == Arch::Arm64 {
        ensure!(image.get(0x38..0x3c) == Some(b"ARM\x64"), "it is not a plain arm64 Image");
        return Ok(image);
    }
    let payload = || {
        let word = |at: usize| Some(u32::from_le_bytes(image.get(at..at + 4)?.try_into().ok()?) as usize);
        let setup_sectors = usize::from(*image.get(0x1f1)?);
        let start = (setup_sectors + 1) * 512 + word(0x248)?;
        // The last word is the unpacked size.
        image.get(start..start + word(0x24c)?.checked_sub(4)?)
    };
    Ok(zstd::decode_all(payload().context("it is not a bzImage")?)?)
}
