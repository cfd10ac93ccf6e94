//! `rigctl image ls` and `prune`.

use anyhow::Result;
use rigs_client::{Home, Query};
use rigs_crds::{Kind, RigImage};
use rigs_images::{Cache, recipe};

use crate::session::Global;
use crate::terminal::{self, Table};

fn megabytes(bytes: u64) -> String {
    format!("{} MB", bytes.div_ceil(1_000_000))
}

pub async fn list(global: &Global) -> Result<()> {
    let (session, cached) = (global.connect().await?, Cache::new(&Home::from_env()?.cache).list());
    let mut table = Table::new(["NAME", "FROM", "DIGEST", "SIZE", "STATE"]);
    for recipe in recipe::ALL {
        let size = cached.iter().find(|entry| entry.name == recipe.cache_name()).map(|entry| megabytes(entry.bytes));
        let state = if size.is_some() { "ready" } else { "built on first use" };
        table.push([recipe.name, "built-in", "", &size.unwrap_or_default(), state].map(String::from));
    }
    for image in session.records(Kind::of::<RigImage>()).items::<RigImage>(&Query::default()).await? {
        let (has_failed, status) = (image.failure().is_some(), image.status.unwrap_or_default());
        let step = status.conditions.first().and_then(|it| it.message.lines().next()).unwrap_or("waiting");
        table.push([
            image.metadata.name.unwrap_or_default(),
            image.spec.from.split('@').next().unwrap_or_default().to_owned(),
            format!("{:.19}", status.digest.unwrap_or_default()),
            status.size_bytes.map(megabytes).unwrap_or_default(),
            match status.size_bytes {
                Some(_) => "ready".to_owned(),
                None if has_failed => format!("failed: {step}"),
                None => step.to_owned(),
            },
        ]);
    }
    terminal::print(table.render())
}

/// A custom image is not in the cache: it goes with its record.
pub fn prune() -> Result<()> {
    let cache = Cache::new(&Home::from_env()?.cache);
    let mut freed = cache.clear_abandoned();
    // Every rig needs these two, and they are small.
    let is_kept = |name: &str| name == rigs_images::kernel::Kernel::Cloud.cache_name() || name.starts_with("probe-");
    for entry in cache.list().into_iter().filter(|entry| !entry.pinned && !is_kept(&entry.name)) {
        if cache.evict(&entry.name) {
            terminal::announce(format_args!("removed {:.40} ({})", entry.name, megabytes(entry.bytes)));
            freed += entry.bytes;
        }
    }
    terminal::print(format_args!("freed {}\n", megabytes(freed)))
}
