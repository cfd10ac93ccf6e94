//! Images that start from a container's: pulled and packed on the host, and changed only in a [`Workshop`].

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rigs_crds::RigImageSpec;
use rigs_driver::ImageOrder;
use rigs_images::custom::Draft;
use rigs_images::recipe::Recipe;
use rigs_images::{Base, Cache, Entry, Image, Report};

use crate::driver::Host;
use crate::folder::Folder;
use crate::workshop::{Site, Workshop};
use crate::{Effort, Hypervisor, probe};

impl Host {
    pub fn custom_image(&self, id: &str) -> Image {
        Image::Custom(self.images.clone(), id.to_owned())
    }

    pub async fn build_image(&self, order: ImageOrder, report: Report) -> Result<()> {
        let ImageOrder { id, spec, digest, credentials, allow_emulation } = &order;
        let site = async {
            let (qemu, backend) = self.backend(*allow_emulation, &report).await?;
            Ok(Site { qemu, backend, cache: self.cache.clone(), machines: self.machines.clone() })
        };
        let build = async |folder: PathBuf| {
            if self.image_builds.available_permits() == 0 {
                report("waiting for other images to be built".into());
            }
            let _turn = self.image_builds.acquire().await?;
            let draft = Draft::pull(&spec.from, digest, *credentials, &self.cache, &folder, &report).await?;
            make(draft, spec, site, &folder, &report).await
        };
        match self.stopping.run_until_cancelled(self.images.get_or_build(id, &report, build)).await {
            Some(built) => built.map(drop),
            // It has not failed. The next daemon starts it again.
            None => std::future::pending().await,
        }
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

impl Site {
    pub async fn default_image(&self, recipe: &Recipe, report: &Report) -> Result<Entry> {
        default_image(recipe, &self.cache, async |_| Ok(self.clone()), report).await
    }
}

/// For a command that has no daemon. A machine, if one is needed, works in the folder of the entry that it builds.
pub async fn build_default_image(
    recipe: &Recipe,
    cache: &Cache,
    allow_emulation: bool,
    report: &Report,
) -> Result<Entry> {
    let site = async |folder: PathBuf| {
        let qemu = Hypervisor::find().await?;
        let capability = probe(&qemu, cache, &folder, Effort::BootUnlessKnown, report).await?;
        let backend = probe::backend(capability, allow_emulation)?;
        Ok(Site { qemu, backend, cache: cache.clone(), machines: Folder::at(folder) })
    };
    default_image(recipe, cache, site, report).await
}

async fn default_image<Finding: Future<Output = Result<Site>>>(
    recipe: &Recipe,
    cache: &Cache,
    site: impl FnOnce(PathBuf) -> Finding,
    report: &Report,
) -> Result<Entry> {
    let over_base = async |base: Base, spec: RigImageSpec, folder: PathBuf| {
        let draft = base.pull(cache, &folder, report).await?;
        make(draft, &spec, site(folder.clone()), &folder, report).await
    };
    recipe.image(cache, report, over_base).await
}

/// An image with nothing to install or run needs no site.
async fn make(
    draft: Draft,
    spec: &RigImageSpec,
    site: impl Future<Output = Result<Site>>,
    folder: &Path,
    report: &Report,
) -> Result<()> {
    let packages = draft.packages(spec)?;
    let draft = draft.pack(folder, report).await?;
    if packages.is_empty() && spec.run.is_empty() {
        return Ok(());
    }
    let mut workshop = Workshop::open(&site.await?, spec, folder, report).await?;
    if !packages.is_empty() {
        workshop.install(&packages).await?;
    }
    workshop.run(&spec.run).await?;
    let draft = draft.change(workshop.changes().await?).await?;
    workshop.close().await;
    draft.pack(folder, report).await.map(drop)
}
