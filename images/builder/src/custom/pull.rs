//! Pulling an image. Layers are cache entries, so images share them, and a changed recipe downloads nothing again.

use std::cell::Cell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use rigs_oci::{Blob, Credentials, Manifest, Reference, Registry, Tree};
use rigs_platform::Arch;

use super::{Draft, Metered, blocking};
use crate::progress::Meter;
use crate::{Cache, Entry, Report};

const FILE: &str = "layer";
const DOWNLOADS_AT_ONCE: usize = 3;

/// The digest that the reference's tag stands for now.
pub async fn resolve(reference: &str, credentials: Credentials) -> Result<String> {
    let image = Reference::parse(reference)?;
    let digest = blocking(move |_| Registry::of(image, credentials).resolve()).await;
    Ok(digest.with_context(|| format!("cannot pull {reference}"))?.to_string())
}

impl Draft {
    /// The draft takes space in `workshop`, a folder.
    pub async fn pull(
        reference: &str,
        digest: &str,
        credentials: Credentials,
        cache: &Cache,
        workshop: &Path,
        report: &Report,
    ) -> Result<Self> {
        let (image, digest) = (Reference::parse(reference)?, digest.parse()?);
        let download = async {
            let ask = move |_| {
                let registry = Registry::of(image, credentials);
                Ok((registry.manifest(digest, &Arch::of_guests().to_string())?, Arc::new(registry)))
            };
            let (Manifest { config, layers }, registry) = blocking(ask).await?;
            let size: u64 = layers.iter().map(|layer| layer.size).sum();
            let meter = Meter::new(&format!("pulling {} MB", size.div_ceil(1_000_000)), size, report);
            let entries = futures::stream::iter(layers).map(|blob| layer(blob, &registry, cache, &meter));
            anyhow::Ok((config, size, entries.buffered(DOWNLOADS_AT_ONCE).try_collect::<Vec<_>>().await?))
        };
        let (config, size, layers) = download.await.with_context(|| format!("cannot pull {reference}"))?;

        let (mut tree, meter) = (Tree::new(workshop)?, Meter::new("unpacking", size, report));
        let unpack = move |cancelled: tokio_util::sync::CancellationToken| {
            for (number, layer) in (1..).zip(layers) {
                let inner = File::open(layer.path().join(FILE))?;
                let applied = tree.apply(Metered { inner, meter: meter.clone(), cancelled: cancelled.clone() });
                applied.with_context(|| format!("cannot unpack layer {number}"))?;
            }
            Self::new(tree, config)
        };
        blocking(unpack).await
    }
}

async fn layer(blob: Blob, registry: &Arc<Registry>, cache: &Cache, meter: &Arc<Meter>) -> Result<Entry> {
    let name = format!("layer-{}", blob.digest.hex());
    if let Some(entry) = cache.get(&name) {
        meter.advance(blob.size);
        return Ok(entry);
    }
    let (registry, meter, partial) = (registry.clone(), meter.clone(), cache.download_of(&name));
    let build = async |folder: PathBuf| {
        let path = partial.clone();
        let download = move |cancelled: tokio_util::sync::CancellationToken| {
            let furthest = Cell::new(0);
            registry.download(blob, &path, |length| {
                meter.advance(length.saturating_sub(furthest.replace(length.max(furthest.get()))));
                ensure!(!cancelled.is_cancelled(), "cancelled");
                Ok(())
            })
        };
        blocking(download).await?;
        Ok(fs::rename(&partial, folder.join(FILE))?)
    };
    cache.get_or_build(&name, &(Arc::new(drop) as Report), build).await
}
