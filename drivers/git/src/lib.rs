//! The host's end of a worktree. All of it blocks, and it talks to the guest through any stream.
//!
//! A rig's [`Work`] folder remembers what was delivered. A [`delivery`] compares a [`scan`] of the files and the
//! [`history`] with that, and sends the difference without the [`secrets`]. The guest's work comes back as a parcel,
//! which is stored unread and checked only at its [`homecoming`].

mod delivery;
mod history;
mod homecoming;
mod project;
mod remote;
mod report;
mod repository;
mod scan;
mod secrets;
mod sender;
mod settings;
mod tree;
mod work;

pub use homecoming::Arrival;
pub use project::{Project, Served};
pub use remote::{Remote, Scheme};
pub use report::Report;
pub use repository::enclosing_repository;
pub use rigs_worktree::Git;
pub use work::Work;
