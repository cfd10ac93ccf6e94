//! A file or a folder as a stream of bytes, for copies into, out of and between rigs.
//!
//! The stream is a depth-first walk in which every name is a single path component, and the top entry has no name at
//! all: the receiver chooses it. So a hostile sender has no way to name a place outside the destination.

mod pack;
#[cfg(test)]
mod tests;
mod unpack;

use std::ffi::OsStr;
use std::io;
use std::path::Path;

pub use pack::pack;
use serde::{Deserialize, Serialize};
pub use unpack::unpack;

/// The deepest nesting of folders that is copied.
pub const MAX_DEPTH: usize = 200;

#[derive(Serialize, Deserialize)]
enum Entry<'a> {
    /// Followed by `size` bytes.
    File {
        name: &'a [u8],
        mode: u16,
        modified: (i64, u32),
        size: u64,
    },
    Link {
        name: &'a [u8],
        target: &'a [u8],
    },
    /// Followed by its entries, then by `EndOfFolder`.
    Folder {
        name: &'a [u8],
        mode: u16,
    },
    EndOfFolder,
}

/// The name that a copy of `source` gets inside a folder. `FOLDER/.` stands for what is in the folder.
pub fn name_of_copy(source: &Path) -> &OsStr {
    let only_contents = source.as_os_str().as_encoded_bytes().ends_with(b"/.") || source == "~";
    source.file_name().filter(|_| !only_contents).unwrap_or(".".as_ref())
}

fn at(path: &Path, error: impl Into<io::Error>) -> io::Error {
    let error = error.into();
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn too_deep() -> io::Error {
    io::Error::other(format!("folders are nested more than {MAX_DEPTH} deep"))
}
