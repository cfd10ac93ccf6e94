//! Debian as a container image. Where mmdebstrap cannot run, the default images are custom ones over this base, and
//! its apt sources and keyring say where the kernel comes from.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rigs_platform::Arch;
use rigs_platform::programs::Family;

use crate::bootstrap::SUITE;
use crate::custom::{self, Credentials, Draft};
use crate::mirror::Mirror;
use crate::{Cache, Report};

const VARIABLE: &str = "RIG_DEBIAN_BASE";
const SOURCES: [&str; 2] = ["/etc/apt/sources.list", "/etc/apt/sources.list.d/debian.sources"];
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
/// In the cache entry that pins the base.
const PIN: &str = "pin";

pub struct Base {
    pub reference: String,
}

impl Base {
    /// `None` where mmdebstrap does the work.
    pub fn of_host() -> Option<Self> {
        let can_bootstrap = Family::of_host() == Family::Debian && Arch::of_guests() == Arch::HOST;
        let usual = || (!can_bootstrap).then(|| format!("debian:{SUITE}-slim"));
        std::env::var(VARIABLE)
            .ok()
            .filter(|named| !named.is_empty())
            .or_else(usual)
            .map(|reference| Self { reference })
    }

    /// What its tag stood for at the first pull into this cache.
    async fn digest(&self, cache: &Cache, report: &Report) -> Result<String> {
        let resolving = custom::resolve(&self.reference, Credentials::Lent);
        let pin = async |folder: PathBuf| Ok(fs::write(folder.join(PIN), resolving.await?)?);
        let entry =
            cache.get_or_build(&format!("base-{}", crate::key(&[self.reference.as_bytes()])), report, pin).await?;
        Ok(fs::read_to_string(entry.path().join(PIN))?)
    }

    /// The draft takes space in `workshop`, a folder.
    pub async fn pull(&self, cache: &Cache, workshop: &Path, report: &Report) -> Result<Draft> {
        let digest = self.digest(cache, report).await?;
        let pulled = Draft::pull(&self.reference, &digest, Credentials::Lent, cache, workshop, report).await;
        let mut draft =
            pulled.with_context(|| format!("the base is pinned to {digest:.19} until `rigctl image prune`"))?;
        if let Ok(mirror) = std::env::var("RIG_DEBIAN_MIRROR") {
            draft.tree.write_file(SOURCES[0], format!("deb {mirror} {SUITE} main\n").as_bytes())?;
            draft.tree.write_file(SOURCES[1], b"")?;
        }
        Ok(draft)
    }

    pub(crate) async fn mirror(&self, cache: &Cache, workshop: &Path, report: &Report) -> Result<Mirror> {
        let mut tree = self.pull(cache, workshop, report).await?.tree;
        let sources = SOURCES.map(|path| tree.read_file(path).unwrap_or_default()).join(&b'\n');
        let found = address_in(&String::from_utf8_lossy(&sources)).zip(tree.read_file(KEYRING));
        let (address, keyring) = found.with_context(|| {
            format!(
                "{} has no apt source or keyring for Debian {SUITE}; set {VARIABLE} to an image that has",
                self.reference
            )
        })?;
        Ok(Mirror { address, keyring })
    }
}

/// The first for the suite itself, in either of apt's formats.
fn address_in(sources: &str) -> Option<String> {
    let lines: Vec<_> = sources.lines().filter(|line| !line.starts_with('#')).map(str::trim).collect();
    let stanzas = lines.split(|line| line.is_empty() || line.starts_with("deb")).map(|stanza| stanza.join(" "));
    let mut entries = lines.iter().filter(|line| line.starts_with("deb ")).map(|line| line.to_string()).chain(stanzas);
    entries.find_map(|entry| {
        let mut words = entry.split_whitespace();
        let address = words.clone().find(|word| word.starts_with("http://") || word.starts_with("https://"))?;
        words.any(|word| word == SUITE).then(|| address.trim_end_matches('/').to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mirror_is_the_one_for_the_suite_itself() {
        let stanzas = "Types: deb\nURIs: http://a.example/security\nSuites: trixie-security\n\n\
                       Types: deb\n# http://old.example/debian\nURIs: http://a.example/debian/\nSuites: trixie trixie-updates\n";
        assert_eq!(address_in(stanzas).unwrap(), "http://a.example/debian");
        let lines =
            "deb http://a.example/security trixie-security main\ndeb [arch=arm64] https://b.example/d trixie main";
        assert_eq!(address_in(lines).unwrap(), "https://b.example/d");
        assert_eq!(address_in("deb http://a.example/ubuntu noble main\ndeb file:/srv trixie main"), None);
    }
}
