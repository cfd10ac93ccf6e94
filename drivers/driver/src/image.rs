//! A custom image, as a controller asks for it.

use rigs_crds::RigImageSpec;

pub struct ImageOrder {
    /// Covers all that goes into the image, and names it from then on.
    pub id: String,
    pub spec: RigImageSpec,
    /// What `spec.from` is pinned to.
    pub digest: String,
    pub allow_emulation: bool,
}
