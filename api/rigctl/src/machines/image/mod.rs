//! `rigctl image`. It works on the cache directly, which is safe beside any number of daemons.

mod flag;
mod inventory;
mod transfer;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::Subcommand;
use rigs_client::Home;
use rigs_crds::{Engine, Surface};
use rigs_images::recipe::{self, Recipe};
use rigs_images::{Cache, Entry, Report, kernel};
use tokio::sync::watch;

pub use self::flag::{give_to_conversation, named};
use super::tty;
use crate::session::Global;
use crate::terminal::{self, Progress};

#[derive(Subcommand)]
pub enum Image {
    /// Build a default image now, and not when its first rig opens
    Build {
        surface: Surface,
        /// A browser's engine
        #[arg(long)]
        engine: Option<Engine>,
    },
    /// List the default images, and the workspace's own
    #[command(visible_alias = "list")]
    Ls,
    /// Write an image to one file, and print the file's SHA-256
    Export(transfer::Export),
    /// Take an image from a file that `export` wrote, or a desktop from a qcow2 disk
    Import(transfer::Import),
    /// Remove the cached images, templates and layers that nothing is using
    Prune,
}

impl Image {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (surface, engine) = match self {
            Self::Build { surface, engine } => (surface, engine),
            Self::Ls => return inventory::list(global).await,
            Self::Export(command) => return command.run(global).await,
            Self::Import(command) => return command.run(global).await,
            Self::Prune => return inventory::prune(),
        };
        ensure!(surface == Surface::Browser || engine.is_none(), "only a browser has an engine; remove --engine");
        let recipe = recipe::built_in(surface, engine).with_context(|| format!("`{surface}` rigs boot no image"))?;
        let cache = Cache::new(&Home::from_env()?.cache);
        with_progress(async |report| kernel::Kernel::of(surface).entry(&cache, report).await).await?;
        terminal::print(format_args!("{} {}\n", recipe.name, default_image(recipe, global).await?.digest()?))
    }
}

async fn default_image(recipe: &Recipe, global: &Global) -> Result<Entry> {
    let cache = Cache::new(&Home::from_env()?.cache);
    let build =
        async |report: &Report| rigs_qemu::build_default_image(recipe, &cache, global.allow_emulation, report).await;
    with_progress(build).await
}

/// Shows what `work` reports. An interrupt drops the work, which makes it remove what it had half made.
pub async fn with_progress<T>(work: impl AsyncFnOnce(&Report) -> Result<T>) -> Result<T> {
    let (publish, mut reports) = watch::channel(rigs_images::Progress::default());
    let report: Report = Arc::new(move |progress| _ = publish.send_replace(progress));
    let show = async {
        let mut line = Progress::start();
        let _ = reports.changed().await;
        loop {
            let now = reports.borrow_and_update().clone();
            let _ = line.during(terminal::with_bar(&now.step, now.percent), reports.changed()).await;
        }
    };
    tokio::select! {
        outcome = work(&report) => outcome,
        _ = tty::termination() => bail!("interrupted"),
        never = show => never,
    }
}
