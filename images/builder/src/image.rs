//! Which root image a machine boots.

use crate::Cache;
use crate::recipe::Recipe;

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Image {
    /// Built when it is first needed.
    BuiltIn(&'static Recipe),
    /// An entry of [`Cache::of_custom_images`], by its id. Its record has had it built.
    Custom(Cache, String),
}
