//! From the guest to the host: its refs, and the objects that the host lacks. The host trusts none of it.

use serde::{Deserialize, Serialize};

/// The host asks with a list of these.
#[derive(Deserialize, Serialize)]
pub struct Wanted {
    /// Empty, or a folder and a slash.
    pub repository: String,
    /// Commits that the host has.
    pub known: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub enum Piece<'a> {
    /// What follows is of this repository.
    Repository(&'a str),
    Tip(#[serde(borrow)] Tip<'a>, &'a str),
    /// The following bytes are a pack. It is never thin: a delta against a secret would let a guest test guesses at it.
    Pack,
    /// The following bytes are the Git LFS object with this hash.
    LargeFile(&'a str),
    Bytes(#[serde(with = "serde_bytes")] &'a [u8]),
    End,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Tip<'a> {
    Branch(&'a str),
    CheckedOut(&'a str),
    Detached,
    Stash(u32),
    Uncommitted,
}

/// Where Git LFS keeps an object, inside a git folder. `None` for anything but a SHA-256.
pub fn large_file_path(hash: &str) -> Option<String> {
    let is_hash = hash.len() == 64 && hash.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    is_hash.then(|| format!("lfs/objects/{}/{}/{hash}", &hash[..2], &hash[2..4]))
}
