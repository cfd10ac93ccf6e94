//! Mutual TLS between hosts. Each signs its own certificate and puts the fingerprint in its RigHost, so the cluster is
//! the authority: no key leaves its host, and deleting a RigHost revokes it.

use std::sync::Arc;

use anyhow::Result;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::crypto::{self, CryptoProvider};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::version::TLS13;
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub struct Identity {
    pub fingerprint: String,
    key: Arc<SingleCertAndKey>,
    provider: Arc<CryptoProvider>,
}

pub fn fingerprint(certificate: &CertificateDer) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, certificate))
}

impl Identity {
    pub fn new(certificate_pem: &str, key_pem: &str) -> Result<Self> {
        let certificate = CertificateDer::from_pem_slice(certificate_pem.as_bytes())?;
        let (fingerprint, provider) = (fingerprint(&certificate), rigs_platform::crypto::provider());
        let key =
            CertifiedKey::from_der(vec![certificate], PrivateKeyDer::from_pem_slice(key_pem.as_bytes())?, &provider)?;
        Ok(Self { fingerprint, key: Arc::new(key.into()), provider: provider.into() })
    }

    fn pins(&self, admits: impl Fn(&str) -> bool + Send + Sync + 'static) -> Arc<Pins> {
        Arc::new(Pins { admits: Box::new(admits), provider: self.provider.clone() })
    }

    pub(crate) fn acceptor(&self, admits: impl Fn(&str) -> bool + Send + Sync + 'static) -> Result<TlsAcceptor> {
        let builder = ServerConfig::builder_with_provider(self.provider.clone()).with_protocol_versions(&[&TLS13])?;
        Ok(Arc::new(builder.with_client_cert_verifier(self.pins(admits)).with_cert_resolver(self.key.clone())).into())
    }

    pub(crate) fn connector(&self, expected: String) -> Result<TlsConnector> {
        let builder = ClientConfig::builder_with_provider(self.provider.clone()).with_protocol_versions(&[&TLS13])?;
        let builder = builder.dangerous().with_custom_certificate_verifier(self.pins(move |shown| shown == expected));
        Ok(Arc::new(builder.with_client_cert_resolver(self.key.clone())).into())
    }
}

/// Admits a certificate by its fingerprint, once the other side has proved that it holds the key.
struct Pins {
    admits: Box<dyn Fn(&str) -> bool + Send + Sync>,
    provider: Arc<CryptoProvider>,
}

impl std::fmt::Debug for Pins {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Pins")
    }
}

impl Pins {
    fn check(&self, certificate: &CertificateDer) -> Result<(), Error> {
        if (self.admits)(&fingerprint(certificate)) { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) }
    }
}

/// The two verifiers have these methods in common, but no common trait.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(Error::General("only TLS 1.3 is spoken".to_owned()))
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &self.provider.signature_verification_algorithms;
            crypto::verify_tls13_signature(message, certificate, signed, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.provider.signature_verification_algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Pins {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(certificate).map(|()| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for Pins {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(certificate).map(|()| ClientCertVerified::assertion())
    }

    signature_checks!();
}
