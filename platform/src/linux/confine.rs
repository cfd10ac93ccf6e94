//! What a hypervisor is left with if a guest breaks into it: its open descriptors, and the system's libraries to read.
//!
//! Files are hidden by Landlock or, where the kernel lacks it, by an empty mount namespace. In both cases a seccomp
//! filter takes away sockets and every way to reach another process, and root is given up.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use rustix::process::{self, Gid, Pid, Signal, Uid};
use rustix::thread;
use serde::{Deserialize, Serialize};

use super::{accelerator, landlock, namespaces, syscalls};
use crate::host;

/// What to give a confined QEMU as the path of its RAM file. It gets its standard input.
pub const RAM_PATH: &str = "/standard-input";
/// What else QEMU needs to map a template that is open only for reading. The seccomp filter sees to that.
pub const READ_ONLY_RAM: &str = "";
/// Whether each `open` of a descriptor's path reads from the file's start.
pub const REOPENS_DESCRIPTORS: bool = true;

const NOBODY: u32 = 65_534;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Confinement {
    Landlock,
    Namespaces,
}

impl fmt::Display for Confinement {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Landlock => "landlock+seccomp",
            Self::Namespaces => "namespaces+seccomp",
        })
    }
}

impl Confinement {
    /// The one that `RIG_CONFINEMENT` names, or else the best that the kernel has. There is no "none".
    pub fn choose() -> Result<Self> {
        match std::env::var("RIG_CONFINEMENT").ok().as_deref() {
            None if landlock::is_supported() => Ok(Self::Landlock),
            Some("landlock") => Ok(Self::Landlock),
            None | Some("namespaces") => Ok(Self::Namespaces),
            Some(other) => bail!("RIG_CONFINEMENT is {other:?}; it can be landlock or namespaces"),
        }
    }

    /// What this QEMU does for its own confinement.
    pub fn qemu_options(self, _program: &Path) -> &'static str {
        "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"
    }

    /// Its child must [`enter`](Self::enter). Every file reaches QEMU as a descriptor, so none is made readable.
    pub fn command(self, program: &Path, _readable: &[PathBuf]) -> Command {
        Command::new(program)
    }

    /// Confines this process, which must have one thread and be about to run `program`. It dies with `parent`.
    pub fn enter(self, program: &Path, accelerated: bool, parent: Pid) -> Result<()> {
        // When memory runs out, a VM should go before the user's own programs. Not every container allows saying so.
        let _ = std::fs::write("/proc/self/oom_score_adj", "800");
        host::forbid_core_dumps()?;
        if !accelerated {
            // Huge pages would round each sparsely used buffer of the emulator up to 2 MiB.
            thread::disable_transparent_huge_pages(true)?;
        }
        let reach = Reach::of(program, accelerated);
        give_up_root(accelerated).context("giving up root")?;
        match self {
            Self::Landlock => landlock::enter(&reach).context("entering a Landlock domain")?,
            Self::Namespaces => namespaces::enter(&reach).context("entering empty namespaces")?,
        }
        // A change of user clears this, so it comes late.
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        anyhow::ensure!(process::getppid() == Some(parent), "the keeper is gone");
        syscalls::answer_plain_open_with_stdin()
            .and_then(|()| syscalls::restrict())
            .context("installing the seccomp filter")
    }
}

/// The paths that stay in reach.
pub(super) struct Reach {
    pub readable: Vec<PathBuf>,
    pub devices: Vec<PathBuf>,
}

impl Reach {
    fn of(program: &Path, accelerated: bool) -> Self {
        // Never the whole prefix: that of ~/.local/bin holds the user's data.
        let prefixes = [Path::new("/usr"), program.ancestors().nth(2).unwrap_or(Path::new("/usr"))];
        let installed = ["lib", "lib64", "share/qemu", "share/seabios"].map(|part| prefixes.map(|it| it.join(part)));
        let system = ["/lib", "/lib64", "/etc/ld.so.cache"].map(PathBuf::from);
        let mut readable: Vec<_> = installed.into_iter().flatten().chain(system).chain([program.to_owned()]).collect();
        readable.sort();
        readable.dedup();
        readable.retain(|path| path.exists());
        let devices = ["/dev/null", "/dev/urandom"].into_iter().chain(accelerated.then_some(accelerator::NAME));
        Self { readable, devices: devices.map(PathBuf::from).collect() }
    }
}

fn give_up_root(accelerated: bool) -> Result<()> {
    if process::geteuid().is_root() {
        thread::set_thread_groups(accelerator::group().filter(|_| accelerated).map(Gid::from_raw).as_slice())?;
        thread::set_thread_gid(Gid::from_raw(NOBODY))?;
        thread::set_thread_uid(Uid::from_raw(NOBODY))?;
    }
    Ok(())
}
