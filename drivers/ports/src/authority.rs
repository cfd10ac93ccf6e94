//! The local certificate authority of dev domains. It can vouch only for names under `.test` and `.localhost`.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    GeneralSubtree, IsCa, Issuer, KeyPair, KeyUsagePurpose, NameConstraints,
};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

/// The key and then the certificate, in one file so that they are made in one step. Its mode is 0600.
const FILE: &str = "ca.key";
const CERTIFICATE_START: &str = "-----BEGIN CERTIFICATE-----";
const DAY: Duration = Duration::from_hours(24);
const LEAF_DAYS: u32 = 30;
const AUTHORITY_DAYS: u32 = 3650;

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub certificate_pem: String,
}

pub struct Leaf {
    pub certificate: CertificateDer<'static>,
    pub key: PrivatePkcs8KeyDer<'static>,
}

impl Authority {
    /// That of this data directory, made at first use.
    pub fn of(home: &Path) -> Result<Self> {
        let path = home.join(FILE);
        let load = || {
            if !path.exists() {
                create(home, &path)?;
            }
            let text = std::fs::read_to_string(&path)?;
            let (key, certificate) = text.split_at(text.find(CERTIFICATE_START).context("it has no certificate")?);
            let key = KeyPair::from_pem(key)?;
            anyhow::Ok(Self { issuer: Issuer::new(parameters(&key), key), certificate_pem: certificate.to_owned() })
        };
        load().with_context(|| {
            format!("cannot use {}; if it is damaged, delete it and a new one is made", path.display())
        })
    }

    /// For exactly this name: clients reject `*.test`.
    pub(crate) fn issue(&self, domain: &str, now: SystemTime) -> Result<Leaf> {
        let (key, mut leaf) = (KeyPair::generate()?, CertificateParams::new([domain.to_owned()])?);
        leaf.distinguished_name = named("Rigs dev domain".to_owned());
        leaf.key_usages.push(KeyUsagePurpose::DigitalSignature);
        leaf.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        leaf.use_authority_key_identifier_extension = true;
        (leaf.not_before, leaf.not_after) = ((now - DAY).into(), (now + LEAF_DAYS * DAY).into());
        Ok(Leaf { certificate: leaf.signed_by(&key, &self.issuer)?.into(), key: key.serialize_der().into() })
    }
}

/// Also if the clock has been set back since.
pub fn is_due_for_renewal(issued: SystemTime, now: SystemTime) -> bool {
    !now.duration_since(issued).is_ok_and(|age| age < LEAF_DAYS * DAY * 2 / 3)
}

fn create(home: &Path, path: &Path) -> Result<()> {
    let (key, mut file) = (KeyPair::generate()?, tempfile::NamedTempFile::new_in(home)?);
    write!(file, "{}{}", key.serialize_pem(), parameters(&key).self_signed(&key)?.pem())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(lost.error.into()),
        _ => Ok(()),
    }
}

fn parameters(key: &KeyPair) -> CertificateParams {
    let (mut authority, now) = (CertificateParams::default(), SystemTime::now());
    // Several data directories may be trusted at once, and each needs a name of its own.
    let digest = ring::digest::digest(&ring::digest::SHA256, key.public_key_raw());
    authority.distinguished_name = named(format!("Rigs dev domains {}", hex::encode(&digest.as_ref()[..4])));
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let every_address = [CidrSubnet::from_v4_prefix([0; 4], 0), CidrSubnet::from_v6_prefix([0; 16], 0)];
    authority.name_constraints = Some(NameConstraints {
        permitted_subtrees: ["test", "localhost"].map(|suffix| GeneralSubtree::DnsName(suffix.to_owned())).into(),
        excluded_subtrees: every_address.map(GeneralSubtree::IpAddress).into(),
    });
    (authority.not_before, authority.not_after) = ((now - DAY).into(), (now + AUTHORITY_DAYS * DAY).into());
    authority
}

fn named(common_name: String) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    name.push(DnType::CommonName, common_name);
    name
}

#[cfg(test)]
mod tests {
    use tokio_rustls::rustls::RootCertStore;
    use tokio_rustls::rustls::client::WebPkiServerVerifier;
    use tokio_rustls::rustls::client::danger::ServerCertVerifier;
    use tokio_rustls::rustls::pki_types::UnixTime;
    use tokio_rustls::rustls::pki_types::pem::PemObject;

    use super::*;

    fn verifies(name: &str, age: Duration) -> bool {
        let (home, mut roots, now) = (tempfile::tempdir().unwrap(), RootCertStore::empty(), SystemTime::now());
        let first = Authority::of(home.path()).unwrap();
        roots.add(CertificateDer::from_pem_slice(first.certificate_pem.as_bytes()).unwrap()).unwrap();
        let leaf = Authority::of(home.path()).unwrap().issue(name, now - age).unwrap();
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), rigs_platform::crypto::provider().into());
        let name = name.try_into().unwrap();
        verifier.build().unwrap().verify_server_cert(&leaf.certificate, &[], &name, &[], UnixTime::now()).is_ok()
    }

    #[test]
    fn the_authority_cannot_vouch_for_other_names_or_for_addresses() {
        let names = ["shop.test", "a.b.localhost", "bank.example", "203.0.113.7"];
        assert_eq!(names.map(|name| verifies(name, Duration::ZERO)), [true, true, false, false]);
    }

    #[test]
    fn a_leaf_is_renewed_before_it_expires() {
        let now = SystemTime::now();
        assert!(!is_due_for_renewal(now - DAY, now) && is_due_for_renewal(now + DAY, now));
        assert!(is_due_for_renewal(now - 21 * DAY, now) && verifies("shop.test", 21 * DAY));
        assert!(!verifies("shop.test", 31 * DAY));
    }
}
