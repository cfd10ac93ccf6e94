//! The RigImage: a custom image built from an OCI reference.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::egress_allowlist::OF_ALLOW;
use crate::{
    Condition, EgressRule, FAILED,
    validation::{Rule, Rules, formats},
};

/// On a record that `rigctl image import` made: the digest of the file system that came with it.
pub const IMPORTED_ANNOTATION: &str = "rigs.dev/imported";
/// On a record whose `from` was not chosen by an admin, and so is pulled without the host's Docker credentials.
pub const ANONYMOUS_ANNOTATION: &str = "rigs.dev/anonymous-pull";
/// A RigPolicy has this condition, false, while a default image of its is not valid. So has a Rig that passed it over.
pub const DEFAULT_IMAGE_CONDITION: &str = "DefaultImage";

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "rigs.dev", version = "v1alpha1", kind = "RigImage", namespaced)]
#[kube(status = "RigImageStatus", derive = "PartialEq")]
#[kube(doc = "A custom image: an OCI image, plus packages and commands that are run in a VM, never on the host.")]
pub struct RigImageSpec {
    /// An image in a registry, such as `ubuntu:24.04`. A tag is pinned to its digest at the first pull.
    #[schemars(pattern(formats::OCI_REFERENCE.pattern), length(max = 512))]
    pub from: String,
    /// Packages to install with apt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 512), inner(pattern(formats::PACKAGE.pattern)))]
    pub packages: Vec<String>,
    /// Shell commands that run in order, as root, after the packages are installed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 65536)))]
    pub run: Vec<String>,
    /// Whether git, curl and the other baseline tools are installed where an apt base lacks them. Default: true.
    pub baseline: Option<bool>,
    /// Whether the image is for Chromium rigs. Its baseline is then Chromium, PulseAudio and fonts. Default: false.
    pub browser: Option<bool>,
    /// Where `packages` and `run` may connect, beside the package registries. Rigs do not inherit it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub allow: Vec<EgressRule>,
}

impl RigImage {
    /// Why the current spec could not be built.
    pub fn failure(&self) -> Option<&str> {
        let status = self.status.as_ref().filter(|status| status.observed_generation == self.metadata.generation)?;
        status.conditions.iter().find(|condition| condition.reason == FAILED).map(|condition| &*condition.message)
    }
}

impl RigImageSpec {
    pub fn baseline(&self) -> bool {
        self.baseline.unwrap_or(true)
    }
}

/// What was built.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RigImageStatus {
    /// The reference that `digest` is for.
    pub from: Option<String>,
    /// The digest that `from` is pinned to.
    pub digest: Option<String>,
    /// Follows from the digest and the rest of the spec.
    pub id: Option<String>,
    /// In a fleet, the RigHost that builds it first. Any other builds its own when a rig there needs it.
    pub host: Option<String>,
    /// The disk space that the built image takes.
    pub size_bytes: Option<u64>,
    /// How far the current step is, in percent, where that is known.
    #[schemars(range(max = 100))]
    pub progress: Option<u8>,
    /// The ids of the rigs that were waiting when the build failed. Any other rig has it tried again.
    pub failed_rigs: Vec<String>,
    /// `Ready` says whether rigs can boot the image, and if not, why.
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` that this status describes.
    pub observed_generation: Option<i64>,
}

/// What has the form of a reference, and is meant as a file: the transports of other tools, and archives' endings.
macro_rules! file_pattern {
    () => {
        "^(containers-storage|dir|docker-archive|docker-daemon|file|oci|oci-archive):|^[^:@]*[.](tar|tgz|gz|xz|zst|zip|qcow2|squashfs)$"
    };
}

fn is_a_file(text: &str) -> bool {
    static PATTERN: std::sync::LazyLock<regex_lite::Regex> =
        std::sync::LazyLock::new(|| regex_lite::Regex::new(file_pattern!()).expect("the pattern is tested"));
    PATTERN.is_match(text)
}

/// Whether a record could have this as `from`, or as a default image.
pub fn is_image_reference(text: &str) -> bool {
    text.len() <= 512 && formats::OCI_REFERENCE.matches(text) && !is_a_file(text)
}

/// The rule for a field that has the pattern of a reference. What fails that pattern is not reported twice.
pub(crate) const fn not_a_file(at: &'static str) -> Rule {
    Rule {
        at,
        field: "",
        message: "must be an image in a registry, not a file; push it to one, or use `rigctl image import`",
        cel: concat!("!self.matches('", file_pattern!(), "')"),
        holds: |text| text.as_str().is_none_or(|text| !is_a_file(text) || !formats::OCI_REFERENCE.matches(text)),
    }
}

pub(crate) const RULES: Rules =
    Rules { fixed: &[], checks: &[not_a_file("spec.from"), OF_ALLOW[0], OF_ALLOW[1], OF_ALLOW[2], OF_ALLOW[3]] };
