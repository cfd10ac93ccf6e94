//! Custom images: pulled and packed on the host, and changed only in a [`Workshop`].

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rigs_driver::ImageOrder;
use rigs_images::custom::Draft;
use rigs_images::{Image, Report};

use crate::driver::Host;
use crate::workshop::Workshop;

impl Host {
    pub fn custom_image(&self, id: &str) -> Image {
        Image::Custom(self.images.clone(), id.to_owned())
    }

    pub async fn build_image(&self, order: ImageOrder, report: Report) -> Result<()> {
        let build = async |folder: PathBuf| {
            if self.image_builds.available_permits() == 0 {
                report("waiting for other images to be built".into());
            }
            let _turn = self.image_builds.acquire().await?;
            self.make_image(&order, &folder, &report).await
        };
        match self.stopping.run_until_cancelled(self.images.get_or_build(&order.id, &report, build)).await {
            Some(built) => built.map(drop),
            // It has not failed. The next daemon starts it again.
            None => std::future::pending().await,
        }
    }

    async fn make_image(&self, order: &ImageOrder, folder: &Path, report: &Report) -> Result<()> {
        let ImageOrder { spec, digest, .. } = order;
        let draft = Draft::pull(&spec.from, digest, &self.cache, folder, report).await?;
        let packages = draft.packages(spec)?;
        let draft = draft.pack(folder, report).await?;
        if packages.is_empty() && spec.run.is_empty() {
            return Ok(());
        }
        let mut workshop = Workshop::open(self, order, folder, report).await?;
        if !packages.is_empty() {
            workshop.install(&packages).await?;
        }
        workshop.run(&spec.run).await?;
        let draft = draft.change(workshop.changes().await?).await?;
        workshop.close().await;
        draft.pack(folder, report).await.map(drop)
    }

    /// Machines and snapshots keep their own links to an image.
    pub fn delete_images(&self, ids: &HashSet<String>) {
        for id in ids {
            self.spares.forget(&self.custom_image(id));
            self.images.evict(id);
        }
        self.images.clear_abandoned();
    }
}
