//! Which root image a machine boots.

use anyhow::{Context, Result};

use crate::recipe::Recipe;
use crate::{Cache, Entry, Report};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Image {
    /// Built when it is first needed.
    BuiltIn(&'static Recipe),
    /// The name of its cache entry. Whoever names it has built it.
    Custom(String),
}

impl Image {
    pub async fn entry(&self, cache: &Cache, report: &Report) -> Result<Entry> {
        match self {
            Self::BuiltIn(recipe) => recipe.image(cache, report).await,
            Self::Custom(name) => cache.get(name).context("the image has just left the cache; try again"),
        }
    }
}
