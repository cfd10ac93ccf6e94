//! The servers that stand for the world outside.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, UdpSocket};
use std::path::Path;
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rigs_e2e::network::{Log, header, listen, serve_http};
use tokio_rustls::rustls::{self, ServerConfig, ServerConnection, StreamOwned};

/// The host's resolver.
#[derive(Clone, Default)]
pub struct Resolver {
    addresses: Arc<Mutex<HashMap<String, Ipv4Addr>>>,
    pub asked: Log,
}

impl Resolver {
    pub fn start() -> Self {
        let (resolver, socket) = (Self::default(), UdpSocket::bind("0.0.0.0:53").unwrap());
        let (serving, mut query) = (resolver.clone(), [0; 512]);
        std::thread::spawn(move || {
            while let Ok((_, client)) = socket.recv_from(&mut query) {
                socket.send_to(&serving.answer(&query), client).unwrap();
            }
        });
        resolver
    }

    pub fn set(&self, name: &str, address: &str) {
        self.addresses.lock().unwrap().insert(name.to_owned(), address.parse().unwrap());
    }

    fn answer(&self, query: &[u8]) -> Vec<u8> {
        let end = 12 + query[12..].iter().position(|byte| *byte == 0).unwrap();
        let name: String =
            query[13..end].iter().map(|byte| if *byte < b'-' { '.' } else { char::from(*byte) }).collect();
        let address = self.addresses.lock().unwrap().get(&name).copied().filter(|_| query[end + 2] == 1);
        self.asked.add(name);
        let head = [query[0], query[1], 0x85, 0x80, 0, 1, 0, u8::from(address.is_some()), 0, 0, 0, 0];
        let answer = address.map(|it| [&[0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4][..], &it.octets()].concat());
        [&head, &query[12..end + 5], &answer.unwrap_or_default()].concat()
    }
}

/// Answers every request with the address that it came to, and logs its `Host`.
pub fn web(address: &'static str) -> Log {
    let log = Log::default();
    let seen = log.clone();
    listen(address, move |stream| {
        serve_http(stream, |head, _| {
            seen.add(header(head, "host").unwrap_or_default());
            Some(address.as_bytes().into())
        })
    });
    log
}

/// Logs each connection, and what was sent on it once it ends.
pub fn trap(address: &str) -> Log {
    let log = Log::default();
    let seen = log.clone();
    listen(address, move |mut stream| {
        let mut bytes = Vec::new();
        seen.add("connected");
        let _ = stream.read_to_end(&mut bytes);
        seen.add(format!("{} bytes", bytes.len()));
        Ok(())
    });
    log
}

/// Greets, and then sends back all that it gets.
pub fn echo(address: &str) {
    listen(address, |mut stream| {
        stream.write_all(b"220 ready\n")?;
        io::copy(&mut stream.try_clone()?, &mut stream).map(drop)
    });
}

/// Answers with the file that the path names, or with a folder's `index`. A proxy's kind of path is taken too.
pub fn file_in(root: &Path, head: &str) -> Option<Arc<[u8]>> {
    let target = head.split([' ', '?']).nth(1)?;
    let path = root.join(target.trim_start_matches("http://").split_once('/')?.1);
    std::fs::read(if path.is_dir() { path.join("index") } else { path }).ok().map(Arc::from)
}

/// Serves the folder over TLS for `*.corp.test`, and returns the certificate of the authority that vouches for it.
pub fn secure_files(address: &str, root: &Path) -> String {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "The company");
    (authority.is_ca, authority.key_usages) =
        (IsCa::Ca(BasicConstraints::Unconstrained), vec![KeyUsagePurpose::KeyCertSign]);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let (mut leaf, key) = (CertificateParams::new(["*.corp.test".to_owned()]).unwrap(), KeyPair::generate().unwrap());
    leaf.use_authority_key_identifier_extension = true;
    let chain = vec![leaf.signed_by(&key, &authority).unwrap().into()];

    #[allow(deprecated, reason = "the provider that the daemon uses")]
    let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(chain, key.serialize_der().try_into().unwrap()).unwrap());
    let root = root.to_owned();
    listen(address, move |stream| {
        serve_http(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream), |head, _| {
            file_in(&root, head)
        })
    });
    authority.pem()
}
