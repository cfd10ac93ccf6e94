//! The guests' architecture, which follows the host's, and the machine that QEMU makes for it.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::sync::LazyLock;

/// Names a guest agent to use in place of the embedded one. Guests then have that program's architecture.
pub const GUEST_AGENT: &str = "RIG_GUEST_AGENT";

/// Shown as Debian and registries spell it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Arch {
    Amd64,
    Arm64,
}

impl fmt::Display for Arch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        })
    }
}

impl Arch {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    /// An agent that cannot be read is reported by whoever boots it.
    pub fn of_guests() -> Self {
        static ASKED_FOR: LazyLock<Option<Arch>> =
            LazyLock::new(|| Arch::of_program(File::open(std::env::var_os(GUEST_AGENT)?).ok()?));
        ASKED_FOR.unwrap_or(Self::HOST)
    }

    /// By its ELF header.
    pub fn of_program(mut program: impl Read) -> Option<Self> {
        let mut header = [0; 20];
        program.read_exact(&mut header).ok()?;
        match header {
            [0x7f, b'E', b'L', b'F', .., 62, 0] => Some(Self::Amd64),
            [0x7f, b'E', b'L', b'F', .., 183, 0] => Some(Self::Arm64),
            _ => None,
        }
    }

    pub fn machine(self) -> &'static str {
        match self {
            // Debian's kernels find virtio-mmio devices only through ACPI. Without option ROMs only qboot starts such a
            // kernel, and the default is often SeaBIOS.
            Self::Amd64 => "microvm,acpi=on,rtc=on,isa-serial=on,x-option-roms=off,firmware=qboot.rom",
            // The default GIC ends at eight CPUs, and many hosts lack it. Only PCI devices use an ITS.
            Self::Arm64 => "virt,gic-version=max,its=off",
        }
    }

    pub fn emulated_cpu(self) -> &'static str {
        match self {
            // Enough for the browsers. It also lacks fast `rep movsb`, which programs would prefer and QEMU emulates
            // bytewise. Without `arat` Linux cannot stop its tick, and an idle guest takes 7% of a core. With `rdrand`
            // Linux is seeded at once, so it patches the code that waits for that while only one CPU runs.
            Self::Amd64 => "Nehalem-v1,+arat,+rdrand",
            // It has atomic instructions, and no pointer authentication or SVE, which are slow to emulate.
            Self::Arm64 => "neoverse-n1",
        }
    }

    /// A word that the kernel does not know would become the agent's first argument.
    pub fn kernel_options(self, emulated: bool) -> String {
        const X86: &str = "console=ttyS0 reboot=t no_timer_check i8042.noaux i8042.nomux i8042.nopnp pci=off";
        match self {
            // It boots on one CPU, and must not patch itself again for the second.
            Self::Amd64 if emulated => format!("{X86} noreplace-smp"),
            Self::Amd64 => X86.to_owned(),
            Self::Arm64 => "console=ttyAMA0".to_owned(),
        }
    }

    /// An emulated x86 guest counts time with an x86 host's own counter, and misjudges its rate if the host is busy.
    pub fn emulated_clock_options(self) -> String {
        #[cfg(target_arch = "x86_64")]
        if self == Self::Amd64 {
            return format!("tsc=reliable tsc_early_khz={:.0}", counter_kilohertz());
        }
        String::new()
    }
}

#[cfg(target_arch = "x86_64")]
fn counter_kilohertz() -> f64 {
    use std::time::{Duration, Instant};

    // SAFETY: every x86-64 processor has this instruction.
    let counter = || unsafe { std::arch::x86_64::_rdtsc() };
    // Of several readings, the quickest is the one that nothing interrupted.
    let reading = || {
        let readings = std::array::from_fn::<_, 16, _>(|_| (counter(), Instant::now(), counter()));
        readings.into_iter().min_by_key(|(before, _, after)| after.wrapping_sub(*before)).expect("sixteen readings")
    };
    let (first_count, first_time, _) = reading();
    std::thread::sleep(Duration::from_millis(10));
    let (last_count, last_time, _) = reading();
    last_count.wrapping_sub(first_count) as f64 / (last_time - first_time).as_secs_f64() / 1000.0
}
