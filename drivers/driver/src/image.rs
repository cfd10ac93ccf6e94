//! A custom image, as a controller asks for it.

use rigs_crds::RigImageSpec;
use rigs_images::custom::Credentials;

pub struct ImageOrder {
    /// Covers all that goes into the image, and names it from then on.
    pub id: String,
    pub spec: RigImageSpec,
    /// What `spec.from` is pinned to.
    pub digest: String,
    pub credentials: Credentials,
    pub allow_emulation: bool,
}
