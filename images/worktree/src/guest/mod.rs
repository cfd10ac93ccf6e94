//! The guest's end, which the agent runs as an ordinary program.

mod collect;
mod follow;
mod index;
mod receive;
mod ssh;

use std::path::Path;

pub use collect::collect;
pub use receive::receive;
pub use ssh::ssh;

use crate::Git;

/// Never a repository further up, should this one have been deleted.
fn git_in(folder: &Path) -> Git {
    Git::at(folder).with("GIT_DIR", folder.join(".git")).with("GIT_WORK_TREE", folder)
}
