//! The QEMU that is installed on this host.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rigs_platform::confine::Confinement;
use rigs_platform::{Arch, programs};
use tokio::process::Command;

/// The first with `-netdev stream`.
const OLDEST: (u32, u32) = (7, 2);

#[derive(Clone, Debug)]
pub struct Hypervisor {
    pub program: PathBuf,
    pub version: String,
    pub confinement: Confinement,
    /// Its own part in the confinement.
    pub(crate) options: &'static str,
}

impl Hypervisor {
    pub async fn find() -> Result<Self> {
        let program = programs::qemu(Arch::of_guests()).find()?.canonicalize()?;
        let output = Command::new(&program).arg("--version").output().await?;
        let banner = String::from_utf8_lossy(&output.stdout);
        let version = banner.lines().next().and_then(|line| line.strip_prefix("QEMU emulator version "));
        let version = version.with_context(|| format!("{} does not run; install it again", program.display()))?;
        let mut numbers = version.split(['.', ' ']).map(|number| number.parse().unwrap_or(0));
        let release = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        ensure!(release >= OLDEST, "QEMU {version} is too old; install {}.{} or later", OLDEST.0, OLDEST.1);
        let confinement = Confinement::choose()?;
        Ok(Self { options: confinement.qemu_options(&program), program, version: version.to_owned(), confinement })
    }
}
