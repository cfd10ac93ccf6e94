//! Virtual machines on QEMU.
//!
//! An image is booted once into a [`template`]. Machines are restored from it, usually ahead of time as [`spares`].
//! Each machine is a [`folder`] that holds all that it needs, a [`vm`] while it runs, and one task that owns both.

mod ballast;
mod browser;
mod desktop;
mod driver;
mod folder;
mod guest;
mod history;
mod hypervisor;
mod images;
mod machine;
mod probe;
mod saved;
mod snapshots;
mod spares;
mod template;
mod vm;
mod workshop;

pub use driver::Qemu;
pub use guest::{ExecSlot, ExecStream};
pub use history::History;
pub use hypervisor::Hypervisor;
pub use images::build_default_image;
pub use machine::Lease;
pub use probe::{Effort, boot as test_boot, probe};

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> anyhow::Result<T> + Send + 'static) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
