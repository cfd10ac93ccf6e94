//! Which root image a machine boots.

use anyhow::{Context, Result};

use crate::recipe::Recipe;
use crate::{Cache, Entry, Report};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Image {
    /// Built when it is first needed.
    BuiltIn(&'static Recipe),
    /// An entry of [`Cache::of_custom_images`], by its id. Its record has had it built.
    Custom(Cache, String),
}

impl Image {
    pub async fn entry(&self, cache: &Cache, report: &Report) -> Result<Entry> {
        match self {
            Self::BuiltIn(recipe) => recipe.image(cache, report).await,
            Self::Custom(images, id) => images.get(id).context("its image has just changed or gone; open it again"),
        }
    }
}
