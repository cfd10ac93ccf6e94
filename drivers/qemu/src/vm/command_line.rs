//! QEMU's arguments. Its disks, RAM and sockets reach it as descriptors, so it can be denied every path of the user's.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rigs_crds::{Backend, Surface};
use rigs_images::{initramfs, kernel, qcow2, recipe};
use rigs_keeper::{AGENT_LINE_FD, FIRST_PASSED_FD, LOG_FD};
use rigs_platform::confine::{RAM_PATH, READ_ONLY_RAM, REOPENS_DESCRIPTORS};
use rigs_platform::{Arch, files, socket};
use rigs_protocol::{PROBE, Port, RESCUE, disk};

use super::monitor;
use crate::Hypervisor;
use crate::folder::{Build, Folder, MEMORY, Shape, layer};
use crate::guest::{BELL_SOCKET, SESSION_SOCKET};

/// The name of the guest's RAM, on the command line and in saved state.
pub const RAM: &str = "ram";
/// The guest's frames go here. Until something connects, its link is down.
pub const NETWORK_SOCKET: &str = "network.sock";
/// A desktop's second monitor.
pub const INPUT_SOCKET: &str = "input.sock";

pub enum Start<'a> {
    /// With no disks, just far enough to run the agent.
    Probe,
    Boot,
    /// Beside the disk's files, and not on them.
    Rescue,
    /// With its RAM in this file, to become a template.
    BootInto(&'a File),
    /// Paused, waiting for saved state, with private copies of the pages of its template that it writes.
    Restore,
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split_whitespace().map(String::from)
}

/// The processor and the board. This is all that differs between backends.
fn board(backend: Backend, shape: Shape) -> Vec<String> {
    let processor = match backend {
        Backend::QemuKvm => "-accel kvm -cpu host".to_owned(),
        Backend::QemuHvf => "-accel hvf -cpu host".to_owned(),
        // The cache of translated code is resident, and would otherwise grow to a gigabyte. A browser that
        // overflows it spends its time on being translated again, so it grows with the guest.
        _ => format!(
            "-accel tcg,thread=multi,tb-size={} -cpu {}",
            (shape.memory >> 21).clamp(256, 1280) - 128,
            Arch::of_guests().emulated_cpu()
        ),
    };
    let (machine, cpus, mebibytes) = (Arch::of_guests().machine(), shape.cpus, shape.memory >> 20);
    words(&format!("{processor} -machine {machine},memory-backend={RAM} -smp {cpus} -m {mebibytes}")).collect()
}

/// Everything that saved state depends on. No device can be added later.
pub fn hardware(surface: Surface, backend: Backend, shape: Shape) -> Vec<String> {
    let ports = [("session", Port::Session), ("bell", Port::Bell), ("keeper", Port::Keeper)];
    let ports = ports.map(|(id, port)| format!("-device virtserialport,chardev={id},nr={}", port as u8)).join(" ");
    let (base, writable) = (disk::BASE, disk::WRITABLE);
    let devices = format!(
        "-global virtio-mmio.force-legacy=false
         -device virtio-serial-device,max_ports=4 {ports}
         -device virtio-blk-device,drive=base,serial={base}
         -device virtio-blk-device,id={writable},drive={TOP},serial={writable},werror=enospc
         -device virtio-net-device,netdev=gate,mac=52:54:00:72:69:67,host_mtu=65520
         -device virtio-rng-device,max-bytes=65536,period=1000"
    );
    let input =
        if surface == Surface::Computer { "-device virtio-keyboard-device -device virtio-tablet-device" } else { "" };
    board(backend, shape).into_iter().chain(words(&devices)).chain(words(input)).collect()
}

/// Stands in [`hardware`] for the node of the last layer.
const TOP: &str = "TOP";

pub fn node(index: usize) -> String {
    format!("disk{index}")
}

pub fn kernel_options(backend: Backend) -> String {
    let emulated = match backend {
        // A program at a new address must be translated anew. The rest protects a guest that emulation cannot protect.
        // Linux patches its own code as it boots, and a second emulated CPU may go on running a stale translation, which
        // panics. So the agent starts the other CPUs afterwards.
        Backend::QemuTcg => {
            "norandmaps mitigations=off init_on_alloc=0 randomize_kstack_offset=off \
             hardened_usercopy=off lsm=landlock,yama psi=0 preempt=none maxcpus=1"
        }
        _ => "",
    };
    // A panic restarts the guest, and a restart ends QEMU: that is how the keeper hears of it.
    let common = "quiet panic=-1 oops=panic cryptomgr.notests audit=0 nowatchdog transparent_hugepage=madvise";
    format!("{} {common} {emulated}", Arch::of_guests().kernel_options(backend == Backend::QemuTcg))
}

#[derive(Default)]
pub struct CommandLine {
    pub arguments: Vec<String>,
    pub descriptors: Vec<OwnedFd>,
    /// The files that it must open by path.
    pub readable: Vec<PathBuf>,
    /// For standard input.
    pub ram: Option<File>,
}

impl CommandLine {
    pub fn new(qemu: &Hypervisor, folder: &Folder, build: &Build, start: &Start) -> Result<Self> {
        let mut line = Self::default();
        line.add("-nodefaults -no-user-config -display none -no-reboot");
        line.add(qemu.options);
        line.add(&format!("-chardev socket,id=console,fd={LOG_FD} -serial chardev:console"));
        line.memory(folder, build, start)?;
        match start {
            Start::Restore => line.add("-S -incoming defer"),
            Start::Probe => line.kernel(folder, build.backend, &format!("-- {PROBE}"))?,
            Start::Rescue => line.kernel(folder, build.backend, &format!("-- {RESCUE}"))?,
            Start::Boot | Start::BootInto(_) => line.kernel(folder, build.backend, "")?,
        }
        if let Start::Probe = start {
            line.arguments.extend(board(build.backend, build.shape));
            return Ok(line);
        }
        line.sockets(folder)?;
        if build.surface == Surface::Computer {
            line.listen(folder, "input", INPUT_SOCKET)?;
            line.add("-qmp chardev:input");
        }
        line.disks(folder, build.layers)?;
        line.arguments.extend(build.arguments.iter().map(|argument| argument.replace(TOP, &node(build.layers - 1))));
        Ok(line)
    }

    fn add(&mut self, arguments: &str) {
        self.arguments.extend(words(arguments));
    }

    fn pass(&mut self, descriptor: impl Into<OwnedFd>) -> RawFd {
        self.descriptors.push(descriptor.into());
        FIRST_PASSED_FD + self.descriptors.len() as RawFd - 1
    }

    fn memory(&mut self, folder: &Folder, build: &Build, start: &Start) -> Result<()> {
        let (backend, ram) = match start {
            Start::BootInto(file) => (format!("file,mem-path={RAM_PATH},share=on"), Some(file.try_clone()?)),
            Start::Restore if build.has_memory => {
                (format!("file,mem-path={RAM_PATH},share=off{READ_ONLY_RAM}"), Some(open_frozen(&folder.file(MEMORY))?))
            }
            Start::Restore | Start::Boot | Start::Rescue | Start::Probe => ("ram".to_owned(), None),
        };
        self.ram = ram;
        // Merging equal pages would let one guest time what another holds.
        self.add(&format!("-object memory-backend-{backend},id={RAM},size={},merge=off", build.shape.memory));
        Ok(())
    }

    fn kernel(&mut self, folder: &Folder, backend: Backend, for_init: &str) -> Result<()> {
        let initramfs = initramfs::assemble(fs::read(folder.file(kernel::MODULES_FILE))?)?;
        for (option, content) in [("-kernel", fs::read(folder.file(kernel::FILE))?), ("-initrd", initramfs)] {
            let path = self.offer(&content, &folder.file(&format!("boot{option}")))?;
            self.arguments.extend([option.to_owned(), path]);
        }
        let clock =
            if backend == Backend::QemuTcg { Arch::of_guests().emulated_clock_options() } else { String::new() };
        self.arguments.extend(["-append".to_owned(), format!("{} {clock} {for_init}", kernel_options(backend))]);
        Ok(())
    }

    /// For a file that QEMU opens by path, several times. It is in memory where that works, and otherwise at `place`.
    fn offer(&mut self, content: &[u8], place: &Path) -> Result<String> {
        if REOPENS_DESCRIPTORS {
            let mut file = files::memory_file("boot")?;
            file.write_all(content)?;
            return Ok(files::descriptor_path(self.pass(file)));
        }
        fs::write(place, content)?;
        Ok(self.readable.push_mut(place.canonicalize()?).display().to_string())
    }

    /// QEMU listens, so that the next daemon can connect again.
    fn listen(&mut self, folder: &Folder, id: &str, name: &str) -> Result<()> {
        let fd = self.pass(socket::listen(&folder.file(name))?);
        self.add(&format!("-chardev socket,id={id},fd={fd},server=on,wait=off"));
        Ok(())
    }

    fn sockets(&mut self, folder: &Folder) -> Result<()> {
        for (id, name) in [("monitor", monitor::SOCKET), ("session", SESSION_SOCKET), ("bell", BELL_SOCKET)] {
            self.listen(folder, id, name)?;
        }
        let network = self.pass(socket::listen(&folder.file(NETWORK_SOCKET))?);
        self.add(&format!("-netdev stream,id=gate,server=on,addr.type=fd,addr.str={network}"));
        self.add(&format!("-chardev socket,id=keeper,fd={AGENT_LINE_FD} -qmp chardev:monitor"));
        Ok(())
    }

    fn disks(&mut self, folder: &Folder, layers: usize) -> Result<()> {
        // No guest can write to it, so its content can be trusted to name its format.
        let format = if qcow2::is_one(&open_frozen(&folder.file(recipe::FILE))?)? { "qcow2" } else { "raw" };
        self.disk(folder, recipe::FILE, &format!("driver={format},node-name=base"), false)?;
        for index in 0..layers {
            let format = match index {
                0 => "raw".to_owned(),
                _ => format!("qcow2,backing={}", node(index - 1)),
            };
            self.disk(
                folder,
                &layer(index),
                &format!("driver={format},node-name={}", node(index)),
                index == layers - 1,
            )?;
        }
        Ok(())
    }

    fn disk(&mut self, folder: &Folder, name: &str, options: &str, writable: bool) -> Result<()> {
        let path = folder.file(name);
        let fd =
            self.pass(if writable { File::options().read(true).write(true).open(path)? } else { open_frozen(&path)? });
        let read_only = if writable { "off" } else { "on" };
        let source = format!("file.driver=file,file.filename=/dev/fdset/{fd},file.locking=off");
        self.add(&format!("-add-fd fd={fd},set={fd} -blockdev {options},read-only={read_only},{source}"));
        Ok(())
    }
}

/// Without write permission, the descriptor cannot be opened again for writing either.
fn open_frozen(path: &Path) -> Result<File> {
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let mode = file.metadata()?.permissions().mode();
    if mode & 0o222 != 0 {
        file.set_permissions(fs::Permissions::from_mode(mode & 0o444))?;
    }
    Ok(file)
}
