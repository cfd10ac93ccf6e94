//! The daemon's self-signed certificate, which clients pin, and the one that its owner may give it for browsers.

use std::{fs, sync::Arc};

use anyhow::{Context, Result};
use rigs_client::Home;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::CryptoProvider,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::{ClientHello, ResolvesServerCert},
        sign::CertifiedKey,
    },
};

use crate::files;

/// The name that clients check, whichever address they dial.
pub(crate) const SERVER_NAME: &str = "localhost";

pub(crate) struct Identity {
    pub acceptor: TlsAcceptor,
    pub certificate_pem: String,
}

impl Identity {
    pub fn load_or_create(home: &Home) -> Result<Self> {
        let ((certificate_pem, key), provider) = (self_signed(home, "tls")?, rigs_platform::crypto::provider());
        let folder = home.data.display();
        let certificates = Certificates {
            pinned: certified(&certificate_pem, &key, &provider).with_context(|| {
                format!("cannot use tls.crt and tls.key in {folder}; delete both, and new ones are made")
            })?,
            for_browsers: for_browsers(home, &provider)
                .with_context(|| format!("cannot use ui.crt and ui.key in {folder}; both must be PEM, and a pair"))?,
        };
        let config = ServerConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(certificates));
        Ok(Self { acceptor: Arc::new(config).into(), certificate_pem })
    }
}

/// The content of `STEM.crt` and `STEM.key`, which are made on first use.
pub(crate) fn self_signed(home: &Home, stem: &str) -> Result<(String, String)> {
    let [certificate, key] = ["crt", "key"].map(|extension| home.data.join(stem).with_extension(extension));
    let key = files::read_or_create(&key, || Ok(rcgen::KeyPair::generate()?.serialize_pem()))?;
    Ok((files::read_or_create(&certificate, || sign(&key))?, key))
}

fn sign(key_pem: &str) -> Result<String> {
    let mut parameters = rcgen::CertificateParams::new([SERVER_NAME, "127.0.0.1", "::1"].map(String::from))?;
    parameters.distinguished_name.push(rcgen::DnType::CommonName, "Rigs daemon");
    parameters.extended_key_usages.push(rcgen::ExtendedKeyUsagePurpose::ServerAuth);
    Ok(parameters.self_signed(&rcgen::KeyPair::from_pem(key_pem)?)?.pem())
}

fn certified(chain_pem: &str, key_pem: &str, provider: &CryptoProvider) -> Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_slice_iter(chain_pem.as_bytes()).collect::<Result<_, _>>()?;
    Ok(CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(key_pem.as_bytes())?, provider)?.into())
}

/// The owner's certificate for the name under which browsers reach this host, if there is one.
fn for_browsers(home: &Home, provider: &CryptoProvider) -> Result<Option<Arc<CertifiedKey>>> {
    let [chain, key] = ["ui.crt", "ui.key"].map(|name| home.data.join(name));
    chain.exists().then(|| certified(&fs::read_to_string(chain)?, &fs::read_to_string(key)?, provider)).transpose()
}

#[derive(Debug)]
struct Certificates {
    pinned: Arc<CertifiedKey>,
    for_browsers: Option<Arc<CertifiedKey>>,
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        let is_other_name = hello.server_name().is_some_and(|name| name != SERVER_NAME);
        Some(self.for_browsers.as_ref().filter(|_| is_other_name).unwrap_or(&self.pinned).clone())
    }
}
