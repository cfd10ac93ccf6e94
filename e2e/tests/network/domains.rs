//! Dev domains, as curl and Python see them.

use std::os::unix::fs::PermissionsExt;

use rigs_e2e::network::in_own_network;
use rigs_e2e::{Home, Run, assert_mentions, eventually};

use crate::{in_background, record, with_dev};

/// Shows the request's headers; `/events` sends one event and stays open; `/socket` echoes one WebSocket message.
const SERVER: &str = r#"
import base64, hashlib, http.server as h, signal
class Handler(h.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_POST(self):
        self.answer(hashlib.sha256(self.rfile.read(int(self.headers["Content-Length"]))).hexdigest().encode())
    def answer(self, body):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
    def do_GET(self):
        if self.path == "/events":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: first\n\n")
            signal.pause()
        elif self.path == "/socket" and self.headers["Upgrade"] == "websocket":
            key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
            self.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: "
                + base64.b64encode(hashlib.sha1(key.encode()).digest()) + b"\r\n\r\n")
            head = self.rfile.read(6)
            self.wfile.write(bytes([0x81, head[1] & 127]) + self.rfile.read(head[1] & 127))
        else:
            self.answer(str(self.headers).encode())
h.ThreadingHTTPServer(("127.0.0.1", 3000), Handler).serve_forever()
"#;

const SOCKET_CLIENT: &str = r#"
import socket, ssl
context = ssl.create_default_context(cafile="ca.pem")
context.verify_flags |= ssl.VERIFY_X509_STRICT
it = context.wrap_socket(socket.create_connection(("localhost", 41443), 60), server_hostname="shop.localhost").makefile("rwb")
it.write(b"GET /socket HTTP/1.1\r\nHost: shop.localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"); it.flush()
while line := it.readline().strip(): print(line.decode())
it.write(b"\x81\x85\0\0\0\0hello"); it.flush()
print(it.read(7)[2:].decode())
"#;

const URL: &str = "https://shop.localhost:41443";

fn serve(home: &Home) {
    in_background(home, "dev", &format!("python3 - <<'END'{SERVER}END"));
    home.await_reason("domain shop.localhost", "Serving");
}

#[test]
fn a_domain_serves_http_https_http2_event_streams_and_websockets() {
    in_own_network(|| {
        let home = with_dev();
        assert_mentions(&home.rigctl("forward dev 3000 --domain shop.localhost").ok(), &[URL]);
        serve(&home);
        assert_mentions(&home.curl("-f http://shop.localhost:41080").ok(), &["host: shop.localhost:41080"]);
        for (flag, version) in [("--http1.1", "1.1"), ("--http2 -H cookie:a=1 -H cookie:b=2", "a=1; b=2")] {
            let seen = home.curl(&format!("-f {flag} -w version:%{{http_version}} {URL}")).ok();
            assert_mentions(&seen, &["host: shop.localhost:41443", "x-forwarded-proto: https", version]);
            assert_eq!(seen.ends_with("version:2"), flag != "--http1.1");
        }
        home.write("upload", Vec::from_iter((0..3_000_000).map(|index| (index % 251) as u8)));
        let digest = home.program("sha256sum").arg("upload").run().ok();
        assert_eq!(home.curl(&format!("-f --data-binary @upload {URL}")).ok(), digest[..64]);

        let events = home.program("curl").args(["-sSN", "--cacert", "ca.pem", &format!("{URL}/events")]).start();
        events.wait_for_output("data: first");
        let socket = home.program("python3").args(["-c", SOCKET_CLIENT]).run().ok();
        assert_mentions(&socket, &["101", "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=", "hello"]);

        home.rigctl("stop --keep").ok();
        home.rigctl("status").ok();
        eventually("it is back, under the same authority", || {
            (home.curl(&format!("-f {URL}")).code == Some(0)).then_some(())
        });
        assert_eq!(home.data.join("ca.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(!home.rigctl("ca").ok().contains("PRIVATE"));
    });
}

#[test]
fn a_domain_that_is_taken_down_or_unknown_says_so() {
    in_own_network(|| {
        let home = with_dev();
        home.rigctl("forward dev 3000 --domain shop.localhost").ok();
        assert_mentions(
            &home.await_reason("domain shop.localhost", "PortDown").to_string(),
            &["port 3000 of the rig dev"],
        );
        assert_mentions(&home.curl(&format!("-i {URL}")).ok(), &["502", "port 3000 of the rig dev", "nothing listens"]);
        assert_mentions(&home.curl("-i http://other.localhost:41080").ok(), &["404", "rigctl get domains"]);
        home.curl("https://other.localhost:41443").fails_with(35);

        home.apply(&record("DevDomain", "a-rival", "domain: shop.localhost, rig: absent, port: 1")).ok();
        assert_mentions(&home.await_reason("domain a-rival", "Taken").to_string(), &["devdomain/shop.localhost"]);
        serve(&home);
        home.curl(&format!("-f {URL}")).ok();
        home.rigctl("delete domain shop.localhost").ok();
        home.await_reason("domain a-rival", "Waiting");
        assert_mentions(&home.curl(URL).ok(), &["waiting for a rig named absent"]);
        assert_mentions(&home.rigctl("forward dev 3000 --domain shop.example").fails_with(1), &[".test or .localhost"]);
    });
}
