//! Reads manifests, in YAML or JSON, into valid records. Every fault is reported, with its file, line and field.

mod diff;
mod document;
mod merge;
mod source;
mod step;
mod typing;
mod yaml;

use std::fmt;

pub use diff::declared_yaml;
pub use document::{Document, SERVER_METADATA};
pub use merge::{LAST_APPLIED, SOURCE, merge_patch};
pub use source::{Manifests, Source};
pub use step::{Action, Step, phase_of};

/// The stated limits on manifests.
pub mod limits {
    /// The size of one file, and of what its aliases expand to.
    pub const FILE_BYTES: usize = 16 << 20;
    /// The keys and values in one file, each of which costs more memory than its bytes.
    pub const FILE_VALUES: usize = 500_000;
    /// The size of one record as JSON. A copy of it must fit in the record's annotations.
    pub const RECORD_BYTES: usize = 240 << 10;
    /// How deeply a document may nest.
    pub const NESTING: usize = 32;
}

/// One thing wrong with a manifest, printed as `file:line: field: message`.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Fault {
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
}

/// All that is wrong with some manifests, in the order of the files.
#[derive(Debug, Default)]
pub struct Faults(pub Vec<Fault>);

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_SHOWN: usize = 200;
        let count = self.0.len();
        write!(f, "{count} {} in the manifests; nothing was changed", if count == 1 { "fault" } else { "faults" })?;
        self.0.iter().take(MOST_SHOWN).try_for_each(|fault| write!(f, "\n{fault}"))?;
        if count > MOST_SHOWN {
            write!(f, "\nand {} more", count - MOST_SHOWN)?;
        }
        Ok(())
    }
}

impl std::error::Error for Faults {}
