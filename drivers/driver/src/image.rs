//! A custom image, as a controller asks for it.

use rigs_crds::RigImageSpec;
use rigs_gate::Policy;
use rigs_packages::Registry;

pub struct ImageOrder {
    /// Covers all that goes into the image, and names it from then on.
    pub id: String,
    pub spec: RigImageSpec,
    /// What `spec.from` is pinned to.
    pub digest: String,
    pub allow_emulation: bool,
    /// The rules of the machine that builds it, once that machine's registries are known.
    pub policy: fn(&RigImageSpec, &[Registry]) -> Policy,
}
