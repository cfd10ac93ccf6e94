//! Where an image is, with Docker's defaults for what a reference leaves out.

use std::net::Ipv4Addr;

use anyhow::Result;

use crate::Digest;

const HUB: &str = "registry-1.docker.io";
const HUB_NAMES: [&str; 3] = ["docker.io", "index.docker.io", HUB];
/// What `docker login` files the Hub's credentials under.
const HUB_LOGIN: &str = "https://index.docker.io/v1/";

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    /// With its port, if it has one.
    pub(crate) registry: String,
    pub(crate) repository: String,
    pub(crate) tag: String,
    pub digest: Option<Digest>,
}

impl Reference {
    /// Splits text that a record's validation has admitted.
    pub fn parse(text: &str) -> Result<Self> {
        let (text, digest) = text.split_once('@').map_or((text, None), |(text, digest)| (text, Some(digest)));
        let is_host = |first: &str| first == "localhost" || first.contains(['.', ':']) || first != first.to_lowercase();
        let (registry, rest) = text.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or((HUB, text));
        let registry = if HUB_NAMES.contains(&registry) { HUB } else { registry };
        let (repository, tag) = rest.split_once(':').unwrap_or((rest, "latest"));
        let library = if registry == HUB && !repository.contains('/') { "library/" } else { "" };
        Ok(Self {
            registry: registry.to_owned(),
            repository: format!("{library}{repository}"),
            tag: tag.to_owned(),
            digest: digest.map(str::parse).transpose()?,
        })
    }

    pub(crate) fn login(&self) -> &str {
        if self.registry == HUB { HUB_LOGIN } else { &self.registry }
    }

    pub(crate) fn is_loopback(&self) -> bool {
        let host = self.registry.split(':').next().unwrap_or_default();
        host == "localhost" || host.parse().is_ok_and(|address: Ipv4Addr| address.is_loopback())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_left_out_is_filled_in_as_docker_does() {
        let pinned = format!("localhost/app:1@sha256:{}", "0".repeat(64));
        for (text, expected) in [
            ("ubuntu", [HUB, "library/ubuntu", "latest"]),
            ("docker.io/ubuntu:24.04", [HUB, "library/ubuntu", "24.04"]),
            ("team/app:v1", [HUB, "team/app", "v1"]),
            ("registry.example:5000/a/b", ["registry.example:5000", "a/b", "latest"]),
            (&pinned, ["localhost", "app", "1"]),
        ] {
            let Reference { registry, repository, tag, digest } = Reference::parse(text).unwrap();
            assert_eq!([registry, repository, tag], expected);
            assert_eq!(digest.is_some(), text == pinned);
        }
    }

    #[test]
    fn a_name_that_only_starts_like_the_loopback_is_not() {
        let is_loopback = |host| Reference::parse(&format!("{host}/app")).unwrap().is_loopback();
        let hosts = ["localhost:5000", "127.0.0.2", "localhost.example", "127.0.0.1.example:1"];
        assert_eq!(hosts.map(is_loopback), [true, true, false, false]);
    }
}
