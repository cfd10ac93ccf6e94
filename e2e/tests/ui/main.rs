//! The web UI: its page in a real Chromium against real guests, and its guards over bare HTTP.

mod front;
mod page;
mod transfers;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use rigs_e2e::Home;

/// Plain HTTP to the daemon, with nothing added.
struct Bare {
    host: String,
}

struct Answer {
    code: u16,
    /// In lower case.
    head: String,
    rest: BufReader<TcpStream>,
}

impl Bare {
    /// With a session.
    fn logged_in(home: &Home) -> (Self, String) {
        let link = home.rigctl("ui --print").ok();
        let (host, code) = link.trim().strip_prefix("http://").unwrap().split_once("/#login=").unwrap();
        let bare = Self { host: host.to_owned() };
        let session = bare.send("POST /ui/sessions", &[], code).text();
        (bare, session)
    }

    fn send(&self, request: &str, headers: &[&str], body: &str) -> Answer {
        let (own_host, length) = (format!("Host: {}", self.host), format!("Content-Length: {}", body.len()));
        let name = |header: &str| header.split(':').next().map(String::from);
        let defaults = [&*own_host, &length, "Connection: close"];
        let defaults = defaults.iter().filter(|it| headers.iter().all(|given| name(given) != name(it)));
        let headers: String = headers.iter().chain(defaults).map(|header| format!("{header}\r\n")).collect();
        let mut stream = TcpStream::connect(&self.host).unwrap();
        stream.write_all(format!("{request} HTTP/1.1\r\n{headers}\r\n{body}").as_bytes()).unwrap();
        let mut rest = BufReader::new(stream);
        let head: Vec<_> = (&mut rest).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        Answer { code: head[0][9..12].parse().unwrap(), head: head.join("\n").to_lowercase(), rest }
    }

    fn upgrade(&self, path: &str, session: &str, more: &[&str]) -> Answer {
        let protocols = format!("Sec-WebSocket-Protocol: rigs, {session}");
        let key = "Sec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==";
        let headers = ["Connection: upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", key, &protocols];
        self.send(&format!("GET {path}"), &[&headers, more].concat(), "")
    }
}

impl Answer {
    fn text(mut self) -> String {
        std::io::read_to_string(&mut self.rest).unwrap()
    }

    /// Sends one short WebSocket message, under a mask of zeros.
    fn say(&mut self, is_binary: bool, text: &str) {
        let head = [0x81 + u8::from(is_binary), 0x80 | u8::try_from(text.len()).unwrap(), 0, 0, 0, 0];
        self.rest.get_mut().write_all(&[&head, text.as_bytes()].concat()).unwrap();
    }

    /// All that comes until the daemon hangs up.
    fn drain(mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.rest.get_ref().set_read_timeout(Some(rigs_e2e::PATIENCE)).unwrap();
        self.rest.read_to_end(&mut bytes).map(|_| bytes).unwrap()
    }
}
