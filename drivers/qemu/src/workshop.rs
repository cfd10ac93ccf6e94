//! The machine in which a custom image's packages are installed and its commands run. It is as hostile as any guest.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rigs_crds::{Backend, RigImageSpec, Surface};
use rigs_driver::egress::policy_of_build;
use rigs_gate::Gate;
use rigs_images::custom::baseline::INSTALL_SCRIPT;
use rigs_images::{Cache, Report, kernel, recipe};
use rigs_protocol::AGENT_PATH;
use rigs_protocol::exec::{Ending, Exec, Output};
use tokio::task::JoinSet;

use crate::Hypervisor;
use crate::folder::{Build, Folder, Scratch, Shape, layer};
use crate::guest::{self, Guest};
use crate::saved::{furnish, identify, new_identity};
use crate::template::{format_disk, survey};
use crate::vm::{self, NETWORK_SOCKET, Start, Vm};

/// By number, since an image need not have accounts.
const ROOT: Option<&str> = Some("0:0");
const TIME_LIMIT: Duration = Duration::from_secs(2 * 3600);
const MEMORY: u64 = 2 << 30;
const DISK: u64 = 32 << 30;
const MAX_CPUS: u32 = 4;
/// Of a command's output, the end that is kept to explain a failure.
const KEPT_BYTES: usize = 2048;
const QUOTED_LINES: usize = 12;

/// All that it takes to boot a machine.
#[derive(Clone)]
pub struct Site {
    pub qemu: Hypervisor,
    pub backend: Backend,
    pub cache: Cache,
    pub machines: Folder,
}

/// Dropping it destroys the machine.
pub struct Workshop<'a> {
    spec: &'a RigImageSpec,
    report: &'a Report,
    scratch: Scratch,
    guest: Guest,
    gate: Gate,
    _link: JoinSet<()>,
    _vm: Vm,
}

impl<'a> Workshop<'a> {
    /// `image` is the folder of the image to boot.
    pub async fn open(site: &Site, spec: &'a RigImageSpec, image: &Path, report: &'a Report) -> Result<Self> {
        let Site { qemu, backend, cache, machines } = site;
        let kernel = kernel::Kernel::Cloud.entry(cache, report).await?;
        report("booting a machine to build in".into());
        let scratch = Scratch::new(machines.path(), SystemTime::now() + TIME_LIMIT)?;
        scratch.pin(kernel.path(), &[kernel::FILE, kernel::MODULES_FILE]).await?;
        scratch.pin(image, &[recipe::FILE]).await?;
        format_disk(&scratch.file(&layer(0)), DISK).await?;
        let shape = Shape { memory: MEMORY, cpus: MAX_CPUS.min(rigs_platform::host::cpus()), disk: DISK };
        let mut build = Build::new(Surface::Terminal, *backend, shape);

        let mut vm = Vm::boot(qemu, &scratch, &build, Start::Boot).await?;
        let (gate, socket, mut link) = (Gate::new(scratch.file("names")), scratch.file(NETWORK_SOCKET), JoinSet::new());
        link.spawn(gate.serve(move || guest::connect(&socket)));
        let guest = vm.resume(&scratch).await?;
        identify(&guest, new_identity("localhost")).await?;
        build.survey = survey(&guest, ROOT).await?;
        furnish(&guest, &build).await;
        let workshop = Self { spec, report, scratch, guest, gate, _link: link, _vm: vm };
        workshop.admit(&build.survey).await;
        Ok(workshop)
    }

    async fn admit(&self, image: &rigs_packages::ImageSurvey) {
        let host = rigs_packages::host_setup().await;
        let registries: Vec<_> = image.registries.iter().chain(&host.registries).cloned().collect();
        self.gate.enforce(policy_of_build(self.spec, &registries));
    }

    pub async fn install(&mut self, packages: &[String]) -> Result<()> {
        let argv = ["/bin/sh", "-c", INSTALL_SCRIPT, "install"].into_iter().chain(packages.iter().map(String::as_str));
        self.step("installing packages", Exec::new(argv), None).await?;
        if !self.spec.run.is_empty() {
            // The packages may have brought another package manager.
            self.admit(&survey(&self.guest, ROOT).await?).await;
        }
        Ok(())
    }

    pub async fn run(&mut self, commands: &[String]) -> Result<()> {
        for command in commands {
            let title = format!("running `{:.60}`", command.lines().next().unwrap_or_default());
            self.step(&title, Exec::new(["/bin/sh", "-c", command]), None).await?;
        }
        Ok(())
    }

    /// A layer of all that has changed. The file goes with the workshop.
    pub async fn changes(&mut self) -> Result<PathBuf> {
        let (path, host) = (self.scratch.file("changes.tar"), rigs_packages::host_setup().await);
        let furnished = host.guest_files.iter().flat_map(|(path, content)| [&**path, content]);
        let exec =
            Exec { cwd: Some("/".to_owned()), ..Exec::new([AGENT_PATH, "changes"].into_iter().chain(furnished)) };
        self.step("saving the changes", exec, Some(File::create(&path)?)).await.map(|()| path)
    }

    pub async fn close(self) {
        self.scratch.discard().await;
    }

    /// Runs a command as root, and shows its last line meanwhile. With `file`, its standard output goes there.
    async fn step(&mut self, title: &str, exec: Exec, mut file: Option<File>) -> Result<()> {
        (self.report)(title.into());
        let (mark, mut said) = (self.gate.refusals().mark(), Vec::new());
        let mut stream = self.guest.exec(Exec { user: ROOT.map(String::from), ..exec }).await?;
        let follow = async {
            loop {
                let frame = stream.output.next().await.map_err(|_| anyhow!(vm::obituary(&self.scratch)))?;
                match (frame.parse()?, &mut file) {
                    (Output::Ended(ending), _) => return Ok(ending),
                    (Output::Stdout(bytes), Some(file)) => {
                        file.write_all(bytes)?;
                        ensure!(io::Seek::stream_position(file)? <= DISK, "they are larger than the machine's disk");
                    }
                    (Output::Stdout(bytes) | Output::Stderr(bytes), _) => {
                        said.extend(bytes);
                        said.drain(..said.len().saturating_sub(KEPT_BYTES));
                        last_lines(&said, 1)
                            .iter()
                            .for_each(|it| (self.report)((*format!("{title}: {it:.80}")).into()));
                    }
                    _ => {}
                }
            }
        };
        let ending = tokio::select! { ending = follow => ending, full = self.disk_is_full() => Err(full) };
        let outcome = match ending.with_context(|| format!("{title} failed"))? {
            Ending::Exited(0) => return Ok(()),
            ending => ending.complaint().map_or(format!("status {}", ending.exit_code()), |it| format!("{it:.200}")),
        };
        let mut lines = last_lines(&said, QUOTED_LINES);
        lines.extend(self.gate.refusals().since(mark).iter().map(|refusal| {
            format!("the gate refused {}:{}; the image's `allow` can admit it", refusal.host, refusal.port)
        }));
        bail!("{title} failed ({outcome}){}", lines.iter().map(|line| format!("\n  {line}")).collect::<String>())
    }

    /// QEMU would pause the guest until its deadline.
    async fn disk_is_full(&self) -> anyhow::Error {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if let Err(error) = self.scratch.check_free_space() {
                return error;
            }
        }
    }
}

fn last_lines(output: &[u8], count: usize) -> Vec<String> {
    let text = String::from_utf8_lossy(output);
    let lines = text.rsplit(['\n', '\r']).filter(|line| !line.trim().is_empty()).take(count);
    let mut lines: Vec<_> = lines.map(|line| line.replace(char::is_control, " ")).collect();
    lines.reverse();
    lines
}
