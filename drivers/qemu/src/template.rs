//! Booting an image once, and saving it as the memory that every machine of its kind starts from.
//!
//! Where QEMU cannot save or restore that memory, a template is only the prepared disk, and its machines boot cold.

use std::fs::File;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use rigs_crds::{Backend, Engine, RigSpec, Surface};
use rigs_images::{Entry, Image, Report, initramfs, kernel, recipe};
use rigs_keeper::{Keeper, Stop};
use rigs_packages::{ImageSurvey, SURVEY_SCRIPT};
use rigs_platform::{files, host, programs};
use rigs_protocol::exec::{Ending, Exec};
use tokio::process::Command;
use tokio::sync::Semaphore;

use crate::folder::{self, BUILD, Build, FORMAT, Folder, MEMORY, STATE, Scratch, Shape, layer};
use crate::guest::Guest;
use crate::saved::{Saved, Unclaimed, identify, new_identity};
use crate::vm::ram;
use crate::vm::{self, Start, Vm};
use crate::workshop::Site;
use crate::{Hypervisor, blocking, browser, desktop};

/// A larger disk is this one, grown after the restore.
const LARGEST_DISK: u64 = 20 << 30;
const TIME_TO_BUILD: Duration = Duration::from_secs(10 * 60);
/// Whatever this reads is in the page cache that all clones share.
const WARM_UP: &str = "cat /dev/null; env true; ls -l / | head -1 | grep . ; bash -lic 'echo' 2>/dev/null; true";

/// Browsers and desktops that start on too few cores take longer together than one after the other.
static LARGE_ONES: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(host::cpus().div_ceil(2) as usize));

/// Machines of one kind share a template.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Kind {
    pub image: Image,
    surface: Surface,
    engine: Option<Engine>,
    pub backend: Backend,
    shape: Shape,
}

impl Kind {
    pub fn of(image: Image, spec: &RigSpec, backend: Backend, shape: Shape) -> Self {
        let (surface, engine) = (spec.surface, spec.engine());
        Self { image, surface, engine, backend, shape: Shape { disk: shape.disk.min(LARGEST_DISK), ..shape } }
    }
}

/// The context of an error that a template without memory would not meet.
#[derive(Debug, thiserror::Error)]
#[error("its memory cannot be saved")]
struct Unsaved;

/// A template that is ready for use: pinned beside the machines.
pub struct Template {
    scratch: Scratch,
    pub build: Build,
    entries: [Entry; 3],
}

impl Template {
    pub async fn load(kind: &Kind, site: &Site, with_memory: bool, report: &Report) -> Result<Self> {
        match Self::find_or_make(kind, site, with_memory, report).await {
            Err(error) if error.is::<Unsaved>() => {
                tracing::warn!("rigs of this kind will boot cold: {error:#}");
                Self::find_or_make(kind, site, false, report).await
            }
            loaded => loaded,
        }
    }

    async fn find_or_make(kind: &Kind, site: &Site, has_memory: bool, report: &Report) -> Result<Self> {
        let (Site { qemu, cache, machines, .. }, agent) = (site, initramfs::agent()?);
        let kernel = kernel::Kernel::of(kind.surface).entry(cache, report).await?;
        let image = match &kind.image {
            Image::BuiltIn(recipe) => site.default_image(recipe, report).await?,
            Image::Custom(images, id) => images.get(id).context("its image has just changed or gone; open it again")?,
        };
        let scratch = Scratch::new(machines.path(), SystemTime::now())?;
        scratch.pin(kernel.path(), &[kernel::FILE, kernel::MODULES_FILE]).await?;
        scratch.pin(image.path(), &[recipe::FILE]).await?;

        let build = Build { engine: kind.engine, has_memory, ..Build::new(kind.surface, kind.backend, kind.shape) };
        let installed = match kind.surface {
            Surface::Computer => format!("{:?}", rigs_desktop::files()),
            _ => kind.engine.map(browser::fingerprint).unwrap_or_default(),
        };
        let recipe = format!("{FORMAT} {build:?} {} {WARM_UP} {SURVEY_SCRIPT}", vm::kernel_options(kind.backend));
        let inputs =
            [recipe, installed, qemu.version.clone(), host::cpu_description(), kernel.digest()?, image.digest()?];
        let inputs: Vec<_> = inputs.iter().map(String::as_bytes).chain([&*agent]).collect();
        let make = async |target: PathBuf| {
            let _turn = if kind.surface == Surface::Terminal { None } else { Some(LARGE_ONES.acquire().await?) };
            report("booting the image once, to make its template".into());
            let attempt = || make(qemu, machines, &scratch, build.clone(), Folder::at(target.clone()));
            let made = match attempt().await {
                // Now and then an emulated kernel panics as it starts, on an image that is sound.
                Err(error) if kind.backend == Backend::QemuTcg && error.to_string().contains("Fatal exception") => {
                    tracing::warn!("booting the image again: {error:#}");
                    attempt().await
                }
                made => made,
            };
            made.context("cannot make the memory template")
        };
        let entry = cache.get_or_build(&format!("template-{}", rigs_images::key(&inputs)), report, make).await?;

        scratch.pin(entry.path(), &[BUILD, &layer(0)]).await?;
        if has_memory {
            scratch.pin(entry.path(), &[MEMORY, STATE]).await?;
        }
        let build = scratch.read(BUILD)?;
        Ok(Self { scratch, build, entries: [kernel, image, entry] })
    }

    /// False once one of its parts has been rebuilt or deleted.
    pub fn is_current(&self) -> bool {
        self.entries.iter().all(Entry::exists)
    }

    /// Takes a template that does not load out of the cache, so that the next rig makes a new one.
    pub fn condemn(&self) {
        let _ = std::fs::remove_dir_all(self.entries[2].path());
    }

    pub async fn start(&self, qemu: &Hypervisor, machines: &Folder, host_name: &str) -> Result<Unclaimed> {
        match self.build.has_memory {
            true => self.saved().restore(qemu, machines, host_name).await,
            false => self.saved().boot(qemu, machines, host_name).await,
        }
    }

    pub fn saved(&self) -> Saved<'_> {
        Saved { folder: &self.scratch, build: &self.build }
    }
}

async fn make(qemu: &Hypervisor, machines: &Folder, image: &Folder, mut build: Build, target: Folder) -> Result<()> {
    let scratch = Scratch::new(machines.path(), SystemTime::now() + TIME_TO_BUILD)?;
    scratch.pin(image.path(), &[kernel::FILE, kernel::MODULES_FILE, recipe::FILE]).await?;
    let disk = scratch.file(&layer(0));
    format_disk(&disk, build.shape.disk).await?;
    let ram = files::memory_file("template")?;
    ram.set_len(build.shape.memory)?;

    let start = if build.has_memory { Start::BootInto(&ram) } else { Start::Boot };
    let mut vm = Vm::boot(qemu, &scratch, &build, start).await?;
    let guest = vm.resume(&scratch).await?;
    identify(&guest, new_identity("template")).await?;
    if build.surface == Surface::Computer {
        desktop::check_image(&guest).await?;
    }
    build.survey = survey(&guest, None).await?;
    let ending = guest.run(Exec::new(["/bin/sh", "-c", WARM_UP])).await?;
    let why = ending.complaint().map_or(format!("status {}", ending.exit_code()), |it| format!("{it:.200}"));
    ensure!(ending == Ending::Exited(0), "the image cannot run its shell: {why}");
    let install = async {
        match build.engine {
            Some(engine) => browser::install(&guest, engine, &build.survey).await,
            None if build.surface == Surface::Computer => desktop::install(&guest, &scratch).await,
            None => Ok(()),
        }
    };
    install.await.map_err(|error| anyhow!(vm::with_last_lines(format!("{error:#}"), &scratch)))?;
    vm.pause().await?;
    if build.has_memory {
        vm.save(&target.file(STATE), |_, _| Ok(true)).await.context(Unsaved)?;
    }
    Keeper::stop_in(scratch.path(), Stop::Now).await?;

    target.write(BUILD, &build)?;
    let write = move || {
        if build.has_memory {
            ram::write_sparse(&ram, &File::create(target.file(MEMORY))?)?;
        }
        Ok(folder::copy(&disk, &target.file(&layer(0)))?)
    };
    blocking(write).await?;
    scratch.discard().await;
    Ok(())
}

pub async fn survey(guest: &Guest, user: Option<&str>) -> Result<ImageSurvey> {
    let exec = Exec { user: user.map(String::from), ..Exec::new(["/bin/sh", "-c", SURVEY_SCRIPT]) };
    Ok(ImageSurvey::parse(&guest.output(exec).await?.1))
}

pub async fn format_disk(path: &std::path::Path, size: u64) -> Result<()> {
    File::create(path)?.set_len(size)?;
    // The file is all holes, so nothing needs zeroing. The sizes are fixed because mke2fs shrinks them for small disks.
    let options = "-q -F -t ext4 -b 4096 -I 256 -i 8192 -m 0 -E lazy_itable_init=1,lazy_journal_init=1,nodiscard";
    let output = Command::new(programs::MKE2FS.find()?).args(options.split(' ')).arg(path).output().await?;
    ensure!(output.status.success(), "mke2fs failed: {}", String::from_utf8_lossy(output.stderr.trim_ascii()));
    Ok(())
}
