//! Builds and caches what a guest boots from: a kernel, an initramfs with the agent, and a read-only root image.

pub mod archive;
mod base;
mod bootstrap;
mod cache;
pub mod custom;
mod digest;
mod image;
pub mod initramfs;
pub mod kernel;
mod mirror;
mod progress;
pub mod qcow2;
pub mod recipe;

pub use base::Base;
pub use bootstrap::check_prerequisites;
pub use cache::{Cache, Entry, Usage};
pub use digest::key;
pub use image::Image;
pub use progress::{Progress, Report};
pub use rigs_oci::Digest;
