//! The guest's architecture, which follows the host's.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub const DEBIAN_NAME: &str = "amd64";
pub const QEMU: &str = "qemu-system-x86_64";
/// Debian's kernels find virtio-mmio devices only through ACPI.
pub const MACHINE: &str = "microvm,acpi=on,rtc=on,isa-serial=on,x-option-roms=off";
/// Enough for the browsers. It also lacks fast `rep movsb`, which programs would prefer and QEMU emulates bytewise.
/// Without `arat` Linux cannot stop its tick, and an idle guest takes 7% of a core.
/// With `rdrand` Linux is seeded at once, so it patches the code that waits for that while only one CPU runs.
pub const EMULATED_CPU: &str = "Nehalem-v1,+arat,+rdrand";
pub const KERNEL_OPTIONS: &str = "console=ttyS0 reboot=t no_timer_check i8042.noaux i8042.nomux i8042.nopnp pci=off";

/// An emulated guest counts time with the host's own counter, and misjudges its rate if the host is busy at boot.
pub fn emulated_clock_options() -> String {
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
    let kilohertz = last_count.wrapping_sub(first_count) as f64 / (last_time - first_time).as_secs_f64() / 1000.0;
    format!("tsc=reliable tsc_early_khz={kilohertz:.0}")
}

/// The compressed kernel inside a bzImage. Booting it unpacked saves the guest seconds of decompressing.
pub fn kernel_payload(image: &[u8]) -> Result<&[u8]> {
    let payload = || {
        // The offsets are those of the kernel's x86 boot protocol.
        let word = |at: usize| Some(u32::from_le_bytes(image.get(at..at + 4)?.try_into().ok()?) as usize);
        let setup_sectors = usize::from(*image.get(0x1f1)?);
        let start = (setup_sectors + 1) * 512 + word(0x248)?;
        // The last word is the unpacked size.
        image.get(start..start + word(0x24c)?.checked_sub(4)?)
    };
    payload().context("the kernel is not a bzImage")
}
