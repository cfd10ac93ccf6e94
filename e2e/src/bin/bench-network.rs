//! Measures the gate and port forwards beside QEMU's user network, on the same guest, and what the router adds.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use rigs_e2e::bare::{Kit, Start};
use rigs_e2e::bench::{Figure, Report, Samples};
use rigs_e2e::network::{listen, serve_http};
use rigs_e2e::{Home, eventually};

const BYTES: usize = 256_000_000;
const FORWARDED_BYTES: usize = 64_000_000;
const CONNECTIONS: usize = 500;
const ROUNDS: usize = 5;
/// In the user network this is the host's loopback.
const USER_NETWORK_HOST: &str = "198.18.0.1";

/// Answers `/N` with N bytes, in one write.
const GUEST_SERVER: &str = r#"
import socketserver as s
class Handler(s.StreamRequestHandler):
    disable_nagle_algorithm = True
    def handle(self):
        while line := self.rfile.readline():
            while self.rfile.readline().strip(): pass
            size = int(line.split()[1][1:].split(b"?")[0])
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size + bytes(size % 10**6))
            for _ in range(size // 10**6): self.wfile.write(MEGABYTE)
MEGABYTE = bytes(10**6)
s.ThreadingTCPServer(("", 3000), Handler).serve_forever()"#;

fn main() {
    let home = Home::with_guests();
    let mut kit = Kit::copy_from(&home);
    let large: Arc<[u8]> = vec![7; BYTES].into();
    let answer = move |head: &str, _: &mut dyn std::io::Read| {
        Some(if head.starts_with("GET /large") { large.clone() } else { Arc::default() })
    };
    let port = listen("127.0.0.1:0", move |stream| serve_http(stream, &answer));

    let theirs = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    kit.network = format!(
        "user,ipv6=off,net=198.18.0.0/24,host={USER_NETWORK_HOST},hostfwd=tcp:127.0.0.1:{theirs}-198.18.0.2:3000"
    );
    kit.fresh_disk();
    let mut peer = kit.start(Start::Template);
    home.open("dev", "");
    home.rigctl(&format!("allow dev bench.test:{port} --address 127.0.0.1")).ok();
    let prepare = format!("truncate -s {BYTES} /dev/shm/large; python3 -c '{GUEST_SERVER}' >/dev/null 2>&1 &");
    peer.exec(&["sh", "-c", &format!("sudo -n ip link set eth0 arp on 2>/dev/null; {prepare}")]);
    home.sh("dev", &prepare).ok();
    let forwarded = home.rigctl("forward dev 3000 --domain bench.localhost").ok();
    let [ours, http, https] = forwarded.lines().collect::<Vec<_>>().try_into().unwrap();
    let theirs = &format!("127.0.0.1:{theirs}");
    for address in [ours, theirs] {
        eventually("the guest serves", || (home.curl(&format!("{address}/0")).code == Some(0)).then_some(()));
    }

    let mut report = Report::beside("QEMU's user network");
    let connections = format!("-H 'Connection: close' HOST/[1-{CONNECTIONS}]");
    for (work, arguments, amount, unit, target) in [
        ("Download into the guest", "HOST/large", BYTES as f64 / 1e6, "MB/s", Some(1.0)),
        ("Upload from the guest", "-H Expect: -T /dev/shm/large HOST/", BYTES as f64 / 1e6, "MB/s", Some(1.0)),
        ("Connections, one after another", &connections, CONNECTIONS as f64, "a second", None),
    ] {
        let curl = |host| {
            format!("curl -fsS {} -w '%{{stderr}}%{{time_total}}\\n' 2>&1 >/dev/null", arguments.replace("HOST", host))
        };
        let [named, direct] = ["bench.test", USER_NETWORK_HOST].map(|host| format!("http://{host}:{port}"));
        let (gate, user) = in_turns(|| home.sh("dev", &curl(&named)).ok(), || peer.exec(&["sh", "-c", &curl(&direct)]));
        report.compare(work, rate(amount, unit, &gate), rate(amount, unit, &user), target);
    }

    let fetch = |url: String| home.curl(&format!("-f -o /dev/null -w %{{time_total}}\\n {url}")).ok();
    let large = |address: &str| fetch(format!("{address}/{FORWARDED_BYTES}"));
    let (forward, user) = in_turns(|| large(ours), || large(theirs));
    let megabytes = FORWARDED_BYTES as f64 / 1e6;
    report.compare(
        "Download through a forward",
        rate(megabytes, "MB/s", &forward),
        rate(megabytes, "MB/s", &user),
        None,
    );

    let mut times = [ours, theirs, http, https].map(|address| (address, Samples::default()));
    for _ in 0..ROUNDS {
        times
            .iter_mut()
            .for_each(|(address, all)| all.0.extend(seconds(&fetch(format!("{address}/9?[1-200]"))).skip(1)));
    }
    let [forward, user, http, https] = times.map(|(_, samples)| samples);
    report.compare("A request through a forward", &forward, &user, None);
    for (scheme, samples) in [("HTTP", http), ("HTTPS and HTTP/2", https)] {
        report.note(&format!("A request through the router, {scheme}"), &samples);
        report.note("  of which the router adds", samples.median().saturating_sub(forward.median()));
    }
    let discovery = Samples::of(10, |run| {
        let port = 27_300 + run;
        home.rigctl(&format!("exec dev -d -- socat TCP-LISTEN:{port},fork PIPE")).ok();
        eventually("it is forwarded", || TcpStream::connect(format!("127.0.0.1:{port}")).ok());
    });
    report.note("From starting a server to its forward (limit: 4 s)", &discovery);
    report.print();
}

fn seconds(lines: &str) -> impl Iterator<Item = Duration> {
    lines.lines().map(|line| Duration::from_secs_f64(line.parse().unwrap()))
}

/// Each prints the times of its transfers. The first round only warms up.
fn in_turns(mut ours: impl FnMut() -> String, mut theirs: impl FnMut() -> String) -> (Samples, Samples) {
    let round = |_| (seconds(&ours()).sum::<Duration>(), seconds(&theirs()).sum::<Duration>());
    let (ours, theirs) = (0..=ROUNDS).map(round).collect::<Vec<_>>().into_iter().skip(1).unzip();
    (Samples(ours), Samples(theirs))
}

fn rate(amount: f64, unit: &str, samples: &Samples) -> Figure {
    let time = samples.median().as_secs_f64();
    Figure { amount: time, shown: format!("{:.0} {unit}", amount / time) }
}
