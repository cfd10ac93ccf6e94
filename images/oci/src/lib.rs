//! OCI images: pulling them from a [`Registry`], and flattening their layers into a [`Tree`].
//!
//! Registries and layers are hostile. No path in a layer ever reaches the host's file system. Everything here blocks.

mod auth;
mod digest;
mod download;
mod manifest;
mod reference;
mod registry;
mod tree;

pub use auth::Credentials;
pub use digest::Digest;
pub use manifest::{Blob, Config, Manifest};
pub use reference::Reference;
pub use registry::{Registry, client};
pub use tree::Tree;

/// Of an image's layers together, both as they are pulled and unpacked.
const MAX_BYTES: u64 = 64 << 30;
