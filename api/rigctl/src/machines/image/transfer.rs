//! `rigctl image export` and `import`. Both read and write the data directory, so they are its owner's.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use http::StatusCode;
use rigs_client::Home;
use rigs_crds::{IMPORTED_ANNOTATION, Kind, Phase, RigImage, RigImageSpec, is_name};
use rigs_images::{Cache, Digest, Entry, archive, recipe};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{default_image, with_progress};
use crate::records::wait::{self, Goal};
use crate::session::{Global, Session};
use crate::terminal;

#[derive(Args)]
pub struct Export {
    /// A RigImage, or a default image such as `terminal`
    image: String,
    /// [default: IMAGE.tar]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Args)]
pub struct Import {
    file: PathBuf,
    /// The new RigImage's name [default: the one that it had, or the disk's]
    #[arg(long)]
    name: Option<String>,
    /// Refuse the file unless it has this SHA-256, which `export` printed. A qcow2 disk needs it
    #[arg(long, value_name = "HEX")]
    sha256: Option<Digest>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
enum Origin {
    /// By its name in the cache, which covers its recipe.
    BuiltIn(String),
    /// Its `from` has the digest.
    Custom { name: String, spec: RigImageSpec },
}

async fn until_ready(session: &Session, image: Value) -> Result<RigImage> {
    let ready = wait::until(&session.client, Kind::of::<RigImage>(), image, Goal::Phase(Phase::Ready), None).await?;
    Ok(serde_json::from_value(ready)?)
}

impl Export {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (entry, origin) = self.find(global).await?;
        let file = self.output.unwrap_or_else(|| format!("{}.tar", self.image).into());
        let digest = archive::export(&entry, &origin, &file).with_context(|| format!("cannot write {file:?}"))?;
        terminal::print(format_args!("{}  {}\n", digest.hex(), file.display()))
    }

    async fn find(&self, global: &Global) -> Result<(Entry, Origin)> {
        let session = &global.connect().await?;
        let (home, name, kind) = (Home::from_env()?, &self.image, Kind::of::<RigImage>());
        let record = if is_name(name) { session.records(kind).find(name).await? } else { None };
        let Some(record) = record else {
            let Some(recipe) = recipe::ALL.iter().find(|recipe| recipe.name == name) else {
                return Err(session.not_found(kind, name).await);
            };
            return Ok((default_image(recipe, global).await?, Origin::BuiltIn(recipe.cache_name())));
        };
        let RigImage { mut spec, status, .. } = until_ready(session, record).await?;
        let status = status.unwrap_or_default();
        let entry = status.id.and_then(|id| Cache::of_custom_images(&home.data).get(&id));
        if !spec.from.contains('@') {
            spec.from = format!("{}@{}", spec.from, status.digest.unwrap_or_default());
        }
        let entry = entry.with_context(|| format!("cannot read the image's file in {}", home.data.display()))?;
        Ok((entry, Origin::Custom { name: name.clone(), spec }))
    }
}

impl Import {
    pub async fn run(self, global: &Global) -> Result<()> {
        let imported = self.import(global).await.with_context(|| format!("cannot import {}", self.file.display()))?;
        terminal::print(format_args!("{imported} imported\n"))
    }

    /// No registry has it, and its `from` says so.
    fn describe_disk(&self, digest: Digest) -> Result<Origin> {
        let stem = || Some(self.file.file_stem()?.to_str()?.to_lowercase()).filter(|stem| is_name(stem));
        let name = self.name.clone().or_else(stem).context("its file's name cannot be an image's; pass --name")?;
        Ok(Origin::Custom {
            name,
            spec: RigImageSpec { from: format!("imported.invalid/qcow2@{digest}"), ..Default::default() },
        })
    }

    async fn import(&self, global: &Global) -> Result<String> {
        let (home, file) = (
            Home::from_env()?,
            archive::Export::<Origin>::open(&self.file, self.sha256, |digest| self.describe_disk(digest))?,
        );
        let mut image = match &file.about {
            Origin::Custom { name, spec } => RigImage::new(self.name.as_ref().unwrap_or(name), spec.clone()),
            Origin::BuiltIn(_) if self.name.is_some() => bail!("it is a default image, which takes no --name"),
            Origin::BuiltIn(made_as) => {
                let recipe = recipe::ALL.iter().find(|recipe| recipe.cache_name() == *made_as);
                let recipe = recipe.context("it is another version's default image; rebuild this image")?;
                let (cache, name) = (Cache::new(&home.cache), recipe.cache_name());
                if cache.get(&name).is_some() {
                    bail!("the {} image is there already; `rigctl image prune` removes it once unused", recipe.name);
                }
                with_progress(async |report| file.install(&cache, &name, report).await).await?;
                return Ok(recipe.name.to_owned());
            }
        };
        image.metadata.annotations = Some([(IMPORTED_ANNOTATION.to_owned(), file.digest.to_string())].into());
        let id = rigs_controllers::image_id(&image, image.spec.from.split_once('@').context("it has no digest")?.1);
        let (session, name) = (global.connect().await?, image.metadata.name.clone().unwrap_or_default());
        let images = session.records(Kind::of::<RigImage>());
        match images.clone().dry_run(true).create(&image).await {
            Err(error) if error.status() == Some(StatusCode::CONFLICT) => {
                bail!("there is an image named {name} already; delete it, or pass --name")
            }
            rehearsed => drop(rehearsed?),
        }
        // Until its record names it, only this keeps the sweep from it.
        let store = Cache::of_custom_images(&home.data);
        let _held = with_progress(async |report| file.install(&store, &id, report).await).await?;
        until_ready(&session, serde_json::to_value(images.create(&image).await?)?).await?;
        Ok(format!("rigimage/{name}"))
    }
}
