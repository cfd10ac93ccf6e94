//! The daemon's self-signed certificate. Clients pin it, so no authority is needed.

use std::sync::Arc;

use anyhow::{Context, Result};
use rigs_client::Home;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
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
        let key =
            files::read_or_create(&home.data.join("tls.key"), || Ok(rcgen::KeyPair::generate()?.serialize_pem()))?;
        let certificate_pem = files::read_or_create(&home.data.join("tls.crt"), || sign(&key))?;
        let acceptor = acceptor(&certificate_pem, &key).with_context(|| {
            format!("cannot use tls.crt and tls.key in {}; delete both, and new ones are made", home.data.display())
        })?;
        Ok(Self { acceptor, certificate_pem })
    }
}

fn sign(key_pem: &str) -> Result<String> {
    let mut parameters = rcgen::CertificateParams::new([SERVER_NAME, "127.0.0.1", "::1"].map(String::from))?;
    parameters.distinguished_name.push(rcgen::DnType::CommonName, "Rigs daemon");
    parameters.extended_key_usages.push(rcgen::ExtendedKeyUsagePurpose::ServerAuth);
    Ok(parameters.self_signed(&rcgen::KeyPair::from_pem(key_pem)?)?.pem())
}

fn acceptor(certificate_pem: &str, key_pem: &str) -> Result<TlsAcceptor> {
    let certificate = CertificateDer::from_pem_slice(certificate_pem.as_bytes())?;
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but kube and rcgen use it already")]
    let provider = tokio_rustls::rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], PrivateKeyDer::from_pem_slice(key_pem.as_bytes())?)?;
    Ok(Arc::new(config).into())
}
