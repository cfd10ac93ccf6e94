//! The host's randomness, and the one cryptography library behind all TLS.

use ring::rand::{SecureRandom, SystemRandom};
use tokio_rustls::rustls::crypto::{self, CryptoProvider};

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the host has randomness");
    bytes
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but kube and rcgen use it already")]
pub fn provider() -> CryptoProvider {
    crypto::ring::default_provider()
}
