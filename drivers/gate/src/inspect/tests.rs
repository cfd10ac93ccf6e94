//! What passes, what is refused, and that it never matters how a stream is cut into pieces.

use std::sync::Arc;

use proptest::prelude::*;
use tokio_rustls::rustls::{self, ClientConfig, ClientConnection, RootCertStore};

use super::*;

const GOOD: &str = "GET / HTTP/1.1\r\nHost: Good.Example:80\r\n\r\n";
const BAD: &str = "GET / HTTP/1.1\r\nHost: bad.example\r\n\r\n";

fn refused() -> Result<(), Objection> {
    Err(Objection::Names(Host::Name("bad.example".into())))
}

fn run(mut inspector: Inspector, stream: &[u8], piece: usize) -> (Vec<u8>, Result<(), Objection>) {
    let (mut out, is_allowed) = (BytesMut::new(), |host: &Host| host.to_string() == "good.example");
    let outcome = stream.chunks(piece).try_for_each(|bytes| inspector.pass(bytes, &mut out, &is_allowed));
    (out.into(), outcome)
}

fn inspect(stream: impl AsRef<[u8]>) -> (Vec<u8>, Result<(), Objection>) {
    run(Inspector::new(80, None), stream.as_ref(), usize::MAX)
}

fn hello(name: &'static str) -> Vec<u8> {
    #[allow(deprecated, reason = "the provider that the daemon uses")]
    let config = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(RootCertStore::empty());
    let mut client = ClientConnection::new(Arc::new(config.with_no_client_auth()), name.try_into().unwrap()).unwrap();
    let mut bytes = Vec::new();
    client.write_tls(&mut bytes).unwrap();
    bytes
}

#[test]
fn every_request_of_a_connection_is_checked() {
    assert_eq!(inspect([GOOD, GOOD, BAD].concat()), ([GOOD, GOOD].concat().into(), refused()));
}

#[test]
fn a_host_in_the_target_counts_too() {
    for line in ["GET http://bad.example/ HTTP/1.1", "CONNECT bad.example:443 HTTP/1.1"] {
        assert_eq!(inspect(format!("{line}\r\nHost: good.example\r\n\r\n")), (Vec::new(), refused()));
    }
}

#[test]
fn a_request_that_can_be_read_in_two_ways_is_refused() {
    let with = |headers: &str| GOOD.replace("\r\n\r\n", &format!("\r\n{headers}\r\n\r\n"));
    for request in [
        with("Host: bad.example"),
        with("Host : bad.example"),
        with(" folded"),
        with("Content-Length: 4\r\nTransfer-Encoding: chunked"),
        with("Content-Length: +4"),
        with("Transfer-Encoding: xchunked"),
        with(&format!("Long: {}", "x".repeat(MAX_HELD))),
        BAD.replace("bad", "bad.example@good"),
        BAD.replace("GET / HTTP", "GET\t/ http"),
        BAD.replace(" / ", &format!(" /{} ", "x".repeat(MAX_HELD))),
        "GET http://bad.example/\r\n\r\n".to_owned(),
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_owned(),
    ] {
        assert_eq!(inspect(&request), (Vec::new(), Err(Objection::Unreadable)), "{:.80}", request);
    }
}

#[test]
fn a_request_for_an_upgrade_does_not_end_the_checks() {
    let upgrade = GOOD.replace("\r\n\r\n", "\r\nUpgrade: websocket\r\n\r\n");
    assert_eq!(inspect([&upgrade, BAD].concat()).1, refused());
    let with_frame = [upgrade.as_bytes(), b"\x81\x82mask.."].concat();
    assert_eq!(inspect(&with_frame), (with_frame, Ok(())));
}

#[test]
fn other_protocols_pass_with_nothing_held_back() {
    for stream in [&b"SSH-2.0-OpenSSH_10.0 Debian\r\n"[..], b"EHLO a\r\n", b"ping", b"\0\0\0\x08\x04\xd2\x16\x2f"] {
        assert_eq!(inspect(stream), (stream.into(), Ok(())));
    }
}

#[test]
fn a_hello_is_read_across_records_and_never_behind_another_record() {
    let whole = hello("bad.example");
    let records = whole[5..].chunks(7).flat_map(|part| [&[0x16, 3, 1, 0, part.len() as u8], part].concat());
    assert_eq!(inspect(records.collect::<Vec<_>>()), (Vec::new(), refused()));
    assert!(inspect([&[0x15, 3, 1, 0, 2, 1, 90][..], &whole].concat()).1.is_err());
}

#[test]
fn a_proxy_is_asked_only_for_the_host_of_the_connection() {
    let proxied =
        || Inspector::new(80, Some(Proxied { origin: "http://a.example".into(), headers: "A: b\r\n".into() }));
    let expected = GOOD.replace("/ HTTP/1.1\r\n", "http://a.example/ HTTP/1.1\r\nA: b\r\n");
    assert_eq!(run(proxied(), GOOD.as_bytes(), 3), (expected.into(), Ok(())));
    for other in [&GOOD.replace("GET /", "CONNECT good.example:22"), "SSH-2.0-x\r\n\r\n"] {
        assert_eq!(run(proxied(), other.as_bytes(), 3), (Vec::new(), Err(Objection::Unreadable)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_hello_is_judged_the_same_in_any_pieces(piece in 1..300_usize) {
        let good = hello("good.example");
        prop_assert_eq!(run(Inspector::new(443, None), &good, piece), (good, Ok(())));
        let (passed, outcome) = run(Inspector::new(443, None), &hello("bad.example"), piece);
        prop_assert_eq!((passed.len() <= 1, outcome), (true, refused()));
    }

    #[test]
    fn bodies_pass_whole_and_hide_no_request(bodies: Vec<(bool, Vec<u8>)>, piece in 1..200_usize) {
        let mut stream = Vec::new();
        for (chunked, body) in bodies.into_iter().take(4) {
            let body = [&body, BAD.as_bytes()].concat();
            let (framing, end) = match chunked {
                true => (format!("Transfer-Encoding: chunked\r\n\r\n{:x}\r\n", body.len()), "\r\n0\r\nA: b\r\n\r\n"),
                false => (format!("Content-Length: {}\r\n\r\n", body.len()), ""),
            };
            stream.extend([&GOOD.as_bytes()[..GOOD.len() - 2], framing.as_bytes(), &body, end.as_bytes()].concat());
        }
        let (passed, outcome) = run(Inspector::new(80, None), &[&stream, BAD.as_bytes()].concat(), piece);
        prop_assert_eq!(outcome, refused());
        prop_assert!(passed.starts_with(&stream) && passed.len() < stream.len() + "GET / HTTP/1.1\r\n".len());
    }

    #[test]
    fn a_damaged_stream_is_never_changed_on_its_way(tls: bool, damage: Vec<(prop::sample::Index, u8)>, piece: u8) {
        let mut stream = if tls { hello("good.example") } else { [GOOD, GOOD].concat().into() };
        damage.into_iter().take(3).for_each(|(at, byte)| *at.get_mut(&mut stream) = byte);
        crate::fuzz::exercise(&[&[piece], &stream[..]].concat());
    }

    #[test]
    fn no_frame_breaks_a_parser(protocol in prop::sample::select(vec![1_u8, 6, 17]), body: Vec<u8>) {
        let length = 20 + body.len() as u8;
        let ip = [0x45, 0, 0, length, 0, 0, 0, 0, 64, protocol, 0, 0, 198, 18, 0, 2, 198, 18, 1, 1];
        crate::fuzz::exercise(&[&[0, 0, 0, 0, 14 + length][..], &[0; 12], &[8, 0], &ip, &body].concat());
    }
}
