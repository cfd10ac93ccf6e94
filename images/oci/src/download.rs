//! Downloading a layer into a file, from where an earlier try stopped.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ureq::http::StatusCode;

use crate::registry::Refusal;
use crate::{Blob, Digest, Registry};

/// In a row, with no byte gained.
const MAX_FAILURES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(200);

impl Registry {
    /// Returns when the file has the blob's digest. `progress` is told its length, and can end the download.
    pub fn download(&self, blob: Blob, path: &Path, progress: impl Fn(u64) -> Result<()>) -> Result<()> {
        let file = File::options().create(true).append(true).open(path)?;
        file.lock()?;
        loop {
            let is_resumed = file.metadata()?.len() > 0;
            self.complete(blob, &file, &progress)?;
            if Digest::of(File::open(path)?)? == blob.digest {
                return Ok(());
            }
            file.set_len(0)?;
            ensure!(is_resumed, "what the registry sent for the layer {} does not have that digest", blob.digest);
        }
    }

    fn complete(&self, blob: Blob, file: &File, progress: &impl Fn(u64) -> Result<()>) -> Result<()> {
        let (mut furthest, mut failures) = (0, 0);
        while let Some(interruption) = self.fetch_rest(blob, file, progress)? {
            let length = file.metadata()?.len();
            (furthest, failures) = if length > furthest { (length, 0) } else { (furthest, failures + 1) };
            if failures == MAX_FAILURES || interruption.is::<Refusal>() {
                return Err(interruption).with_context(|| format!("cannot download the layer {}", blob.digest));
            }
            std::thread::sleep(FIRST_PAUSE * (1 << failures));
        }
        Ok(())
    }

    /// An error of the network or the registry is returned as a value.
    fn fetch_rest(
        &self,
        blob: Blob,
        mut file: &File,
        progress: &impl Fn(u64) -> Result<()>,
    ) -> Result<Option<anyhow::Error>> {
        let mut length = file.metadata()?.len();
        progress(length)?;
        if length >= blob.size {
            return Ok(None);
        }
        let response = match self.get(&format!("blobs/{}", blob.digest), ("range", &format!("bytes={length}-"))) {
            Ok(response) => response,
            Err(error) => return Ok(Some(error)),
        };
        if response.status() != StatusCode::PARTIAL_CONTENT {
            file.set_len(0)?;
            length = 0;
        }
        let (mut body, mut chunk) = (response.into_body().into_reader().take(blob.size - length), vec![0; 1 << 17]);
        while length < blob.size {
            let count = match body.read(&mut chunk) {
                Ok(0) => return Ok(Some(anyhow::anyhow!("it ended after {length} of {} bytes", blob.size))),
                Ok(count) => count,
                Err(error) => return Ok(Some(error.into())),
            };
            if let Err(error) = file.write_all(&chunk[..count]) {
                bail!("cannot write a layer to the cache: {error}");
            }
            length += count as u64;
            progress(length)?;
        }
        Ok(None)
    }
}
