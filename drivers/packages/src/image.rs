//! Asking an image, once and before anybody has used it, what its package managers are set up for and whom it trusts.

use serde::{Deserialize, Serialize};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::address::Address;
use crate::{Registry, digest};

/// For `sh -c`. Prints `MANAGER URL` lines, and then the certificates. A manager that the image lacks prints nothing.
pub const SURVEY_SCRIPT: &str = r#"exec 2>/dev/null; cd /
apt-get indextargets --no-release-info --format 'apt $(REPO_URI)'
python3 -Bc 'from pip._internal.models.index import PyPI as p
print("pip", p.simple_url); print("pip", "https://" + p.file_storage_domain)'
sed -n 's/^http/apk http/p' /etc/apk/repositories
echo "npm $(npm config get registry)"
cat /etc/ssl/certs/ca-certificates.crt"#;

const MAX_REGISTRIES: usize = 32;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ImageSurvey {
    pub registries: Vec<Registry>,
    /// Their digests, in one string.
    pub(crate) authorities: String,
}

impl ImageSurvey {
    pub fn parse(output: &[u8]) -> Self {
        let registry = |line: &str| {
            let (manager, url) =
                line.split_once(' ').filter(|(name, _)| ["apt", "apk", "pip", "npm"].contains(name))?;
            // An image is not the host's owner, and opens no private address.
            Some(Address::parse(url)?.registry(&format!("{manager} in the image"), false))
        };
        let mut registries: Vec<_> = String::from_utf8_lossy(output).lines().filter_map(registry).collect();
        registries.sort();
        registries.dedup();
        registries.truncate(MAX_REGISTRIES);
        let digests: Vec<_> = CertificateDer::pem_slice_iter(output).flatten().map(|it| digest(&it)).collect();
        Self { registries, authorities: digests.join(" ") }
    }
}
