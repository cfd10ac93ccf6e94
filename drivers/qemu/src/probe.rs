//! Finding out whether the host's accelerator works, by booting a guest on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use rigs_crds::{Backend, Surface};
use rigs_driver::Capability;
use rigs_images::{Cache, Report, kernel};
use rigs_platform::{accelerator, host};
use rigs_protocol::PROBE;

use crate::folder::{Build, Scratch, Shape};
use crate::{Hypervisor, vm};

const ACCELERATED: Backend = if cfg!(target_os = "macos") { Backend::QemuHvf } else { Backend::QemuKvm };
/// An accelerated guest needs well under a second; on some nested hosts it never gets anywhere.
const PATIENCE: Duration = Duration::from_secs(10);
/// Empty if the guest booted, and otherwise why not.
const VERDICT: &str = "verdict";

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    /// Boot nothing.
    Recall,
    BootUnlessKnown,
    BootAgain,
}

/// `workshop` is where the guest's folder goes.
pub async fn probe(
    qemu: &Hypervisor,
    cache: &Cache,
    workshop: &Path,
    effort: Effort,
    report: &Report,
) -> Result<Capability> {
    if let Err(reason) = accelerator::check_access() {
        return Ok(Capability::EmulationOnly(reason));
    }
    let inputs = [qemu.version.clone(), qemu.confinement.to_string(), host::boot_id()];
    let name = format!("probe-{}", rigs_images::key(&inputs.each_ref().map(|input| input.as_bytes())));
    match effort {
        Effort::Recall if cache.get(&name).is_none() => return Ok(Capability::Untested),
        Effort::BootAgain => _ = cache.evict(&name),
        _ => {}
    }
    let build = async |folder: PathBuf| {
        let verdict = boot(qemu, ACCELERATED, cache, workshop, report).await?;
        Ok(fs::write(folder.join(VERDICT), verdict.unwrap_or_default())?)
    };
    let verdict = fs::read_to_string(cache.get_or_build(&name, report, build).await?.path().join(VERDICT))?;
    Ok(if verdict.is_empty() { Capability::Accelerated(ACCELERATED) } else { Capability::EmulationOnly(verdict) })
}

/// Emulation only where no accelerator works, and only with consent.
pub fn backend(capability: Capability, allow_emulation: bool) -> Result<Backend> {
    match capability {
        Capability::Accelerated(backend) => Ok(backend),
        Capability::EmulationOnly(_) if allow_emulation => Ok(Backend::QemuTcg),
        Capability::EmulationOnly(reason) | Capability::Unable(reason) => bail!(
            "no accelerator works here: {reason}. To emulate the CPU in software, which is slower and is not a \
             security boundary, pass --allow-emulation or set RIG_ALLOW_EMULATION=1"
        ),
        Capability::Untested => bail!("the accelerator could not be tested"),
    }
}

/// Returns why the guest did not boot, if it did not.
pub async fn boot(
    qemu: &Hypervisor,
    backend: Backend,
    cache: &Cache,
    workshop: &Path,
    report: &Report,
) -> Result<Option<String>> {
    let kernel = kernel::Kernel::Cloud.entry(cache, report).await?;
    report("testing the accelerator".into());
    let scratch = Scratch::new(workshop, SystemTime::now() + PATIENCE)?;
    scratch.pin(kernel.path(), &[kernel::FILE, kernel::MODULES_FILE]).await?;
    let build = Build::new(Surface::Terminal, backend, Shape { memory: 256 << 20, cpus: 1, disk: 0 });
    let keeper = vm::launch(qemu, &scratch, &build, vm::Start::Probe).await?;
    let ended = tokio::time::timeout(PATIENCE, keeper.gone()).await;
    let last_words = rigs_keeper::last_lines(scratch.path(), 3);
    scratch.discard().await;
    Ok(match ended {
        _ if last_words.lines().any(|line| line == PROBE) => None,
        Ok(()) if !last_words.is_empty() => Some(format!("a test guest failed on {backend}: {last_words}")),
        _ => Some(format!("{} opens, but a test guest did not boot on it", accelerator::NAME)),
    })
}
