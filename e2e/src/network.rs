//! The harness's part for the network: servers of the test's own, and a network that has nothing else in it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex, Once};
use std::{env, thread};

use serde_json::Value;

use crate::{Home, Outcome, Run, eventually};

/// Addresses of the host in [`in_own_network`]. They are from a range for documentation, and so are not private.
pub const PUBLIC: [&str; 2] = ["203.0.113.7", "203.0.113.8"];
const INSIDE: &str = "RIGS_TEST_IN_OWN_NETWORK";

/// Runs the calling test again in a network namespace that has only a loopback interface, with the [`PUBLIC`] addresses
/// on it. Every port is free there, the resolver is 127.0.0.1, and no packet can leave.
pub fn in_own_network(test: impl FnOnce()) {
    if is_in_own_network() {
        return test();
    }
    // The image cannot be built in there.
    static IMAGE: Once = Once::new();
    IMAGE.call_once(|| drop(Home::with_guests().rigctl("run -- true").ok()));

    let arguments = ["--exact".to_owned(), thread::current().name().unwrap().to_owned()];
    crate::assert_mentions(&again_in_own_network(&arguments), &["1 passed"]);
}

pub fn is_in_own_network() -> bool {
    env::var_os(INSIDE).is_some()
}

/// Runs this program there, and returns what it prints.
pub fn again_in_own_network(arguments: &[String]) -> String {
    let resolver = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&resolver, "nameserver 127.0.0.1\n").unwrap();
    let script = format!(
        "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up; ip address add {} dev lo; ip address add {} dev lo
         echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start; mount --bind \"$0\" /etc/resolv.conf
         exec unshare --map-user=1000 --map-group=1000 \"$@\"",
        PUBLIC[0], PUBLIC[1]
    );
    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--net", "--mount", "sh", "-ec", &script]).arg(resolver.path());
    again.arg(env::current_exe().unwrap()).args(arguments).env(INSIDE, "1");
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        again.env_remove(name).env_remove(name.to_uppercase());
    }
    again.run().ok()
}

/// What a server has seen, one line for each thing.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn add(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// Serves each connection on a thread, until the process ends. Returns the port.
pub fn listen(address: &str, serve: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static) -> u16 {
    let listener = TcpListener::bind(address).unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for (stream, serve) in listener.incoming().flatten().map(|stream| (stream, serve.clone())) {
            thread::spawn(move || stream.set_nodelay(true).and_then(|()| serve(stream)));
        }
    });
    port
}

/// The head of the next request, or `None` at the end of the connection.
pub fn read_head(client: &mut impl BufRead) -> Option<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        client.read_line(&mut head).ok().filter(|length| *length > 0)?;
    }
    Some(head)
}

pub fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().filter_map(|line| line.split_once(": ")).find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1)
}

/// Answers HTTP requests. `answer` is given the head and the body, and `None` is a 404.
pub fn serve_http(
    stream: impl Read + Write,
    answer: impl Fn(&str, &mut dyn Read) -> Option<Arc<[u8]>>,
) -> io::Result<()> {
    let mut client = BufReader::with_capacity(256 << 10, stream);
    while let Some(head) = read_head(&mut client) {
        let length = header(&head, "content-length").map_or(0, |length| length.parse().unwrap());
        let mut request = (&mut client).take(length);
        let (status, body) = answer(&head, &mut request).map_or((404, Arc::default()), |body| (200, body));
        io::copy(&mut request, &mut io::sink())?;
        let (stream, (start, rest)) = (client.get_mut(), body.split_at(body.len().min(1024)));
        let head =
            format!("HTTP/1.1 {status} Done\r\nContent-Type: text/html\r\nContent-Length: {}\r\n\r\n", body.len());
        stream.write_all(&[head.as_bytes(), start].concat())?;
        stream.write_all(rest).and_then(|()| stream.flush())?;
    }
    Ok(())
}

impl Home {
    /// The host's curl, which trusts only the authority of dev domains.
    pub fn curl(&self, arguments: &str) -> Outcome {
        let authority = self.write("ca.pem", self.rigctl("ca").ok());
        let mut curl = self.program("curl");
        curl.args(["-sS", "--noproxy", "*", "--max-time", "60", "--capath", "/nonexistent", "--cacert"]).arg(authority);
        curl.args(arguments.split_whitespace()).run()
    }

    /// Polls a record such as `forward web` until its `Ready` condition has this reason, and returns its status.
    #[track_caller]
    pub fn await_reason(&self, record: &str, reason: &str) -> Value {
        eventually(&format!("{record} says {reason}"), || {
            let mut found: Value = serde_json::from_str(&self.rigctl(&format!("get {record} -o json")).stdout).ok()?;
            (found["status"]["conditions"][0]["reason"] == reason).then(|| found["status"].take())
        })
    }
}
