//! The JSON files in which drivers keep a machine's state. Each carries the version of its format.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

pub fn read<T: DeserializeOwned>(path: &Path, newest_format: u32) -> Result<T> {
    let parse = || {
        let bytes = fs::read(path)?;
        let Versioned::<IgnoredAny> { format, .. } = serde_json::from_slice(&bytes)?;
        ensure!(format <= newest_format, "a newer rigctl wrote it, in format {format}; upgrade this one");
        Ok(serde_json::from_slice::<Versioned<T>>(&bytes)?.content)
    };
    parse().with_context(|| format!("cannot read {}", path.display()))
}

/// Replaces the file in one step.
pub fn write(path: &Path, format: u32, content: &impl Serialize) -> Result<()> {
    let (partial, bytes) =
        (path.with_added_extension("new"), serde_json::to_vec_pretty(&Versioned { format, content })?);
    let written = File::create(&partial).and_then(|mut file| file.write_all(&bytes));
    written.and_then(|()| fs::rename(&partial, path)).with_context(|| format!("cannot write {}", path.display()))
}
