//! A worktree on its way into a guest, and the guest's work on its way back.
//!
//! The host does all that is costly, since a guest may be emulated: it sends finished packs and plain files, and the
//! [`guest`] only writes them down. The guest's own git runs only to follow new commits and to pack its work.

pub mod broker;
pub mod delivery;
mod git;
pub mod guest;
pub mod parcel;

pub use git::{Git, lines, records};
