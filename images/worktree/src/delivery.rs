//! From the host to the guest: a stream of [`Change`]s, answered by one [`Receipt`].

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

/// The largest message, which is a list of refs or of paths.
pub const LARGEST_MESSAGE: usize = 64 << 20;

/// Paths are relative to the worktree.
#[derive(Deserialize, Serialize)]
pub enum Change<'a> {
    /// Followed by `size` bytes: a file's content, or a link's target.
    Put {
        #[serde(with = "serde_bytes")]
        path: &'a [u8],
        kind: Kind,
        size: u64,
        over: Over,
    },
    /// Only if the rig still has this version.
    Remove {
        #[serde(with = "serde_bytes")]
        path: &'a [u8],
        was: Version,
    },
    /// The next entry of the index of a repository that is new to the rig.
    Entry(#[serde(borrow)] IndexEntry<'a>),
    /// Writes the entries so far.
    Index {
        repository: &'a str,
    },
    Follow(Follow),
    End,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Kind {
    File,
    Executable,
    Link,
}

/// What a file may replace.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Over {
    /// The rig has not run yet. The file gets this time of change, in seconds and nanoseconds.
    Untouched(u64, u32),
    /// What was delivered last, if anything was.
    Delivered(Option<Version>),
    Anything,
}

/// Tells contents apart. It need not resist forgery: a guest could only fool itself.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Version([u8; 16]);

impl Version {
    pub fn of(kind: Kind, content: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_128_with_seed(content, kind as u64).to_le_bytes())
    }

    /// Of all that is copied from `content` to `copy`, with its length.
    pub fn of_stream(kind: Kind, mut content: impl io::Read, copy: impl Write) -> io::Result<(Self, u64)> {
        let mut tee = Tee(Xxh3::with_seed(kind as u64), copy);
        let length = io::copy(&mut content, &mut tee)?;
        Ok((Self(tee.0.digest128().to_le_bytes()), length))
    }
}

struct Tee<W>(Xxh3, W);

impl<W: Write> Write for Tee<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        self.1.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

#[derive(Deserialize, Serialize)]
pub struct IndexEntry<'a> {
    /// Relative to its repository.
    #[serde(with = "serde_bytes")]
    pub path: &'a [u8],
    pub mode: u32,
    #[serde(with = "serde_bytes")]
    pub object: &'a [u8],
    pub file: FileState,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub enum FileState {
    Unchanged,
    Unknown,
    /// It was not sent, and git must not take it for deleted.
    LeftOut,
}

/// What has become of a repository on the host since the last delivery. Its new objects have been sent.
#[derive(Deserialize, Serialize)]
pub struct Follow {
    pub repository: String,
    pub refs: Vec<RefChange>,
    pub old: Checkout,
    pub new: Checkout,
    /// The entries of the new index that are [`FileState::LeftOut`].
    pub left_out: Vec<TreeEntry>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct TreeEntry {
    pub path: Vec<u8>,
    pub mode: u32,
    pub object: String,
}

#[derive(Deserialize, Serialize)]
pub struct RefChange {
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Checkout {
    /// A full name. `None` while HEAD is detached.
    pub branch: Option<String>,
    /// `None` before the first commit.
    pub commit: Option<String>,
    /// The index, as a tree.
    pub staged: String,
}

/// The changes that were not made, because they would have overwritten the rig's work.
#[derive(Default, Deserialize, Serialize)]
pub struct Receipt {
    pub kept: Vec<Vec<u8>>,
    /// Repositories and branches. The host's is at `host/NAME`.
    pub diverged: Vec<(String, String)>,
    /// The image lacks git, or the rig has broken a repository.
    pub has_no_git: bool,
}
