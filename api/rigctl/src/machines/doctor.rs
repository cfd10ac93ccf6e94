//! `rigctl doctor`. It needs no daemon, since it is what people run when that does not work.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use console::style;
use rigs_client::Home;
use rigs_crds::{Backend, Surface};
use rigs_driver::Capability;
use rigs_images::{Base, Cache, Report, initramfs, kernel, recipe};
use rigs_platform::{host, programs};
use rigs_qemu::{Effort, Hypervisor};
use serde::Serialize;

use super::image::with_progress;
use crate::daemon::StatusFormat;
use crate::terminal;

/// An image takes this much while it is built.
const DISK_TO_BUILD: u64 = 2 << 30;

#[derive(Args)]
pub struct Doctor {
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<StatusFormat>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Verdict {
    Ok,
    Warning,
    Missing,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    verdict: Verdict,
    detail: String,
}

#[derive(Default, Serialize)]
struct Examination {
    /// Whether a guest has just booted on the hardware accelerator.
    accelerated: bool,
    checks: Vec<Check>,
}

impl Doctor {
    pub async fn run(self) -> Result<ExitCode> {
        let (home, mut examination) = (Home::from_env()?, Examination::default());
        with_progress(async |report| examination.examine(&home, report).await).await?;
        let usable = examination.checks.iter().all(|check| check.verdict != Verdict::Missing);
        match self.output {
            Some(StatusFormat::Json) => terminal::print(format_args!("{:#}\n", serde_json::to_value(&examination)?))?,
            None => examination.print(usable)?,
        }
        Ok(ExitCode::from(u8::from(!usable)))
    }
}

impl Examination {
    fn add(&mut self, name: &'static str, verdict: Verdict, detail: impl ToString) {
        self.checks.push(Check { name, verdict, detail: detail.to_string() });
    }

    async fn examine(&mut self, home: &Home, report: &Report) -> Result<()> {
        let cache = Cache::new(&home.cache);
        let has_kernel = cache.get(&kernel::Kernel::Cloud.cache_name()).is_some();
        let has_image = has_kernel && cache.get(&recipe::TERMINAL.cache_name()).is_some();
        let lacking = rigs_images::check_prerequisites();
        if let Err(error) = initramfs::agent() {
            self.add("Agent", Verdict::Missing, format_args!("{error:#}"));
            return Ok(());
        }
        match Hypervisor::find().await {
            Ok(qemu) => {
                self.add("QEMU", Verdict::Ok, format_args!("{} at {}", qemu.version, qemu.program.display()));
                self.add("Confinement", Verdict::Ok, qemu.confinement);
                self.boot_guests(&qemu, &cache, has_kernel, report).await?;
            }
            Err(error) => self.add("QEMU", Verdict::Missing, format_args!("{error:#}")),
        }
        match programs::MKE2FS.find() {
            Ok(path) => self.add("Disks", Verdict::Ok, path.display()),
            Err(error) => self.add("Disks", Verdict::Missing, error),
        }
        if lacking.is_empty() {
            let from =
                Base::of_host().map_or("mmdebstrap".into(), |base| format!("a VM over {}, gpgv", base.reference));
            self.add("Builder", Verdict::Ok, format_args!("{from} and sqfstar"));
        }
        for lack in lacking {
            self.add("Builder", if has_image { Verdict::Warning } else { Verdict::Missing }, lack);
        }
        let state = if has_image { "is built" } else { "is built on first use, or by `rigctl image build terminal`" };
        self.add("Image", Verdict::Ok, format_args!("terminal {state}"));
        for (name, surface) in [("Android", Surface::Android), ("iOS", Surface::Ios)] {
            match rigs_mobile::readiness(surface).await {
                Ok(found) => {
                    self.add(name, Verdict::Ok, format_args!("{found}; its rigs are not isolated from this host"))
                }
                Err(lack) => self.add(name, Verdict::Warning, format_args!("{lack:#}")),
            }
        }
        for (name, folder) in [("Data", &home.data), ("Cache", &home.cache)] {
            let free = folder.ancestors().find_map(|existing| host::free_disk_bytes(existing).ok()).unwrap_or(0);
            let verdict = if free < DISK_TO_BUILD { Verdict::Warning } else { Verdict::Ok };
            self.add(name, verdict, format_args!("{}, {:.1} GB free", folder.display(), free as f64 / 1e9));
        }
        Ok(())
    }

    async fn boot_guests(&mut self, qemu: &Hypervisor, cache: &Cache, has_kernel: bool, report: &Report) -> Result<()> {
        let workshop = tempfile::tempdir()?;
        match rigs_qemu::probe(qemu, cache, workshop.path(), Effort::BootAgain, report).await {
            Ok(Capability::Accelerated(backend)) => {
                self.accelerated = true;
                self.add("Accelerator", Verdict::Ok, format_args!("a test guest booted on {backend}"));
            }
            Ok(Capability::EmulationOnly(why) | Capability::Unable(why)) => {
                self.add("Accelerator", Verdict::Warning, why)
            }
            Ok(Capability::Untested) => {}
            Err(error) => self.add("Accelerator", Verdict::Warning, format_args!("not tested: {error:#}")),
        }
        if !self.accelerated && has_kernel {
            match rigs_qemu::test_boot(qemu, Backend::QemuTcg, cache, workshop.path(), report).await? {
                None => self.add("Emulation", Verdict::Ok, format_args!("a test guest booted on {}", Backend::QemuTcg)),
                Some(why) => self.add("Emulation", Verdict::Missing, why),
            }
        }
        Ok(())
    }

    fn print(&self, usable: bool) -> Result<()> {
        for Check { name, verdict, detail } in &self.checks {
            let mark = match verdict {
                Verdict::Ok => style("✓").green(),
                Verdict::Warning => style("!").yellow(),
                Verdict::Missing => style("✗").red(),
            };
            terminal::print(format_args!("{mark} {name:12} {}\n", terminal::printable(detail)))?;
        }
        terminal::print(match (usable, self.accelerated) {
            (false, _) => "\nThis host cannot run rigs until what is marked ✗ is mended.\n",
            (true, true) => "\nThis host can run rigs.\n",
            (true, false) => {
                "\nThis host can run rigs only emulated, which is slower and is not a security boundary.\n\
                 Unless you have already, agree to that once with --allow-emulation or RIG_ALLOW_EMULATION=1.\n"
            }
        })
    }
}
