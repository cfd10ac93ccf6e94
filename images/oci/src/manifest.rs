//! From a tag to a digest, and from a digest to one platform's layers and configuration.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Digest, MAX_BYTES, Registry};

const FORMATS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
                       application/vnd.docker.distribution.manifest.list.v2+json, \
                       application/vnd.docker.distribution.manifest.v2+json";
const WAY_OUT: &str = "a guest has its host's architecture, so use an image that is built for that";
const LONGEST_DOCUMENT: u64 = 4 << 20;
const MAX_LAYERS: usize = 256;
const MAX_NESTING: usize = 4;

pub struct Manifest {
    pub config: Config,
    pub layers: Vec<Blob>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
}

/// What a Dockerfile's `ENV`, `USER` and `WORKDIR` have left.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    pub env: Option<Vec<String>>,
    pub user: Option<String>,
    pub working_dir: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Document {
    Index { manifests: Vec<Choice> },
    Image { config: Blob, layers: Vec<Blob> },
}

#[derive(Deserialize)]
struct Choice {
    digest: Digest,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

#[derive(Deserialize)]
struct Described {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Config>,
}

impl Platform {
    fn name(&self) -> String {
        format!("{}/{}", self.os, self.architecture)
    }
}

/// Of several variants of the architecture the lowest, which asks the least of the processor.
fn choose(choices: &[Choice], wanted: &str) -> Result<Digest> {
    let fitting = choices.iter().filter(|it| it.platform.as_ref().is_none_or(|platform| platform.name() == wanted));
    let best = fitting.min_by_key(|it| (it.platform.is_none(), it.platform.as_ref().map(|it| &it.variant)));
    best.map(|choice| choice.digest).with_context(|| {
        let others = choices.iter().flat_map(|it| &it.platform).filter(|it| it.os != "unknown").map(Platform::name);
        format!(
            "the image has nothing for {wanted}, only for {:.200}; {WAY_OUT}",
            others.collect::<Vec<_>>().join(", ")
        )
    })
}

impl Registry {
    /// What the tag stands for now. The registry's own word for it is not taken.
    pub fn resolve(&self) -> Result<Digest> {
        Ok(Digest::of(&self.read(&format!("manifests/{}", self.image.tag))?[..])?)
    }

    /// `architecture` is as Go and Debian spell it.
    pub fn manifest(&self, mut digest: Digest, architecture: &str) -> Result<Manifest> {
        let wanted = format!("linux/{architecture}");
        for _ in 0..MAX_NESTING {
            match self.document("manifests", digest)? {
                Document::Index { manifests } => digest = choose(&manifests, &wanted)?,
                Document::Image { config, layers } => {
                    ensure!(layers.len() <= MAX_LAYERS, "the image has more than {MAX_LAYERS} layers");
                    let size = layers.iter().map(|layer| layer.size).fold(0, u64::saturating_add);
                    ensure!(size <= MAX_BYTES, "the image is over the limit of {} GiB", MAX_BYTES >> 30);
                    let Described { platform, config } = self.document("blobs", config.digest)?;
                    ensure!(
                        platform.name() == wanted,
                        "the image is for {:.60}, not for {wanted}; {WAY_OUT}",
                        platform.name()
                    );
                    return Ok(Manifest { config: config.unwrap_or_default(), layers });
                }
            }
        }
        bail!("the image's indexes are nested more than {MAX_NESTING} deep")
    }

    fn document<T: DeserializeOwned>(&self, kind: &str, digest: Digest) -> Result<T> {
        let bytes = self.read(&format!("{kind}/{digest}"))?;
        ensure!(Digest::of(&bytes[..])? == digest, "what the registry sent for {digest} does not have that digest");
        serde_json::from_slice(&bytes).ok().context("it is not a container image in the OCI or Docker v2 format")
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        let mut body = self.get(path, ("accept", FORMATS))?.into_body();
        body.with_config().limit(LONGEST_DOCUMENT).read_to_vec().with_context(|| format!("cannot read {path}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_plainest_variant_of_the_hosts_platform_is_chosen() {
        let platforms = [
            json!(null),
            json!({"os": "unknown", "architecture": "unknown"}),
            json!({"os": "windows", "architecture": "amd64"}),
            json!({"os": "linux", "architecture": "amd64", "variant": "v3"}),
            json!({"os": "linux", "architecture": "amd64"}),
            json!({"os": "linux", "architecture": "arm", "variant": "v7"}),
            json!({"os": "linux", "architecture": "arm64", "variant": "v8"}),
        ];
        let choice = |(index, platform)| json!({"digest": format!("sha256:{index:064}"), "platform": platform});
        let choices: Vec<Choice> = serde_json::from_value(platforms.iter().enumerate().map(choice).collect()).unwrap();
        assert_eq!(choose(&choices, "linux/amd64").unwrap(), choices[4].digest);
        assert_eq!(choose(&choices, "linux/arm64").unwrap(), choices[6].digest);
        let refusal = choose(&choices[1..3], "linux/amd64").unwrap_err().to_string();
        assert!(refusal.starts_with("the image has nothing for linux/amd64, only for windows/amd64; "));
    }
}
