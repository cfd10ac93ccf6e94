//! The host's certificate authorities.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{ImageSurvey, digest};

/// Each in PEM, with its digest.
static AUTHORITIES: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    found.errors.iter().for_each(|error| tracing::warn!("cannot read a certificate authority: {error}"));
    found.certs.iter().map(|certificate| (digest(certificate), pem(certificate))).collect()
});

fn pem(der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

/// In PEM, those that the host trusts and the image does not. The rest would only slow down each start.
pub fn missing_authorities(image: &ImageSurvey) -> String {
    let missing = AUTHORITIES.iter().filter(|(digest, _)| !image.authorities.contains(digest));
    missing.map(|(_, pem)| pem.as_str()).collect()
}
