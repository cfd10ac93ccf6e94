//! Reading what a guest sends for the names in it: the server name of TLS, and the host of every HTTP request.
//!
//! Bytes go in as they come, and come out once they are known to name no host that is refused. Anything that is neither
//! TLS nor HTTP passes as it is. What looks like one of them and cannot be read is refused.

mod http;
mod sniff;
#[cfg(test)]
mod tests;

use bytes::BytesMut;
use tokio_rustls::rustls::server::Acceptor;

use self::http::Body;
use self::sniff::Protocol;
use crate::Host;

/// The most that is held back: a TLS hello, or the head of a request.
const MAX_HELD: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub enum Objection {
    Names(Host),
    Unreadable,
}

/// What requests need when they go to a proxy.
pub struct Proxied {
    /// Such as `http://api.example`.
    pub origin: String,
    /// Whole lines.
    pub headers: String,
}

enum State {
    Unknown,
    Hello(Box<Acceptor>),
    Head,
    /// This many more bytes of a body or a chunk, and what comes after them.
    Counted(u64, Box<State>),
    ChunkSize,
    ChunkEnd,
    Trailer,
    Opaque,
}

pub struct Inspector {
    port: u16,
    proxied: Option<Proxied>,
    state: State,
    held: Vec<u8>,
    /// How much of `held` was passed on while its protocol was unknown.
    passed: usize,
    last_named: Option<Host>,
}

type IsAllowed<'a> = &'a dyn Fn(&Host) -> bool;

impl Inspector {
    pub fn new(port: u16, proxied: Option<Proxied>) -> Self {
        let state = if proxied.is_some() { State::Head } else { State::Unknown };
        Self { port, proxied, state, held: Vec::new(), passed: 0, last_named: None }
    }

    pub fn last_named(&self) -> Option<&Host> {
        self.last_named.as_ref()
    }

    /// Appends to `out` what may go to the server.
    pub fn pass(&mut self, mut bytes: &[u8], out: &mut BytesMut, is_allowed: IsAllowed) -> Result<(), Objection> {
        while !bytes.is_empty() {
            let taken = match &mut self.state {
                State::Opaque => {
                    out.extend_from_slice(bytes);
                    bytes.len()
                }
                State::Counted(left, next) => {
                    let taken = (*left).min(bytes.len() as u64) as usize;
                    out.extend_from_slice(&bytes[..taken]);
                    *left -= taken as u64;
                    if *left == 0 {
                        self.state = std::mem::replace(next, State::Opaque);
                    }
                    taken
                }
                _ => {
                    let line = bytes.iter().position(|byte| *byte == b'\n').map_or(bytes.len(), |end| end + 1);
                    let taken = line.min(MAX_HELD - self.held.len());
                    self.held.extend(&bytes[..taken]);
                    self.examine(taken, out, is_allowed)?;
                    if self.held.len() == MAX_HELD {
                        return Err(Objection::Unreadable);
                    }
                    taken
                }
            };
            bytes = &bytes[taken..];
        }
        // An unknown protocol may be waiting for an answer. No server acts on HTTP before the line's end, which is held.
        if matches!(self.state, State::Unknown) && self.proxied.is_none() {
            out.extend_from_slice(&self.held[self.passed..]);
            self.passed = self.held.len();
        }
        Ok(())
    }

    /// Looks at what is held, of which the last `fresh` bytes are new. They end no later than a line does.
    fn examine(&mut self, fresh: usize, out: &mut BytesMut, is_allowed: IsAllowed) -> Result<(), Objection> {
        let held = &self.held[..];
        let next = match &mut self.state {
            State::Unknown => match (sniff::protocol(held, held.len() == MAX_HELD), &self.proxied) {
                (None, _) => return Ok(()),
                (Some(Protocol::Http), _) => {
                    self.state = State::Head;
                    return self.examine(fresh, out, is_allowed);
                }
                (Some(Protocol::Tls), None) => {
                    self.state = State::Hello(Box::default());
                    return self.examine(held.len(), out, is_allowed);
                }
                // Its hosts cannot be read. On the web's own ports, one server often stands for many.
                (Some(Protocol::Http2), None) if ![80, 443].contains(&self.port) => State::Opaque,
                (Some(Protocol::Binary), _) | (Some(Protocol::Text), None) => State::Opaque,
                (Some(_), _) => return Err(Objection::Unreadable),
            },
            State::Hello(acceptor) => {
                let Some(name) = server_name(acceptor, &held[held.len() - fresh..])? else { return Ok(()) };
                self.check(name, is_allowed)?;
                State::Opaque
            }
            _ if !held.ends_with(b"\n") => return Ok(()),
            State::Head if !held.ends_with(b"\n\r\n") && !held.ends_with(b"\n\n") => return Ok(()),
            State::Head => {
                let request = http::Request::parse(held)?;
                if let Some(proxied) = &self.proxied {
                    self.held = request.for_proxy(held, proxied)?;
                }
                self.check(request.hosts, is_allowed)?;
                match request.body {
                    Body::Length(0) if request.upgrades => State::Unknown,
                    Body::Length(0) => State::Head,
                    Body::Length(length) => State::Counted(length, State::Head.into()),
                    Body::Chunked => State::ChunkSize,
                }
            }
            State::ChunkSize => match http::chunk_size(held)? {
                0 => State::Trailer,
                length => State::Counted(length, State::ChunkEnd.into()),
            },
            State::ChunkEnd if held == b"\r\n" => State::ChunkSize,
            State::Trailer if held == b"\r\n" => State::Head,
            State::Trailer if http::is_trailer(held) => State::Trailer,
            _ => return Err(Objection::Unreadable),
        };
        out.extend_from_slice(&self.held[self.passed..]);
        self.held.clear();
        (self.state, self.passed) = (next, 0);
        Ok(())
    }

    fn check(&mut self, hosts: impl IntoIterator<Item = Host>, is_allowed: IsAllowed) -> Result<(), Objection> {
        for host in hosts {
            if !is_allowed(&host) {
                return Err(Objection::Names(host));
            }
            self.last_named = Some(host);
        }
        Ok(())
    }
}

/// The outer `None` asks for more bytes. A hello need not name a server.
fn server_name(acceptor: &mut Acceptor, mut bytes: &[u8]) -> Result<Option<Option<Host>>, Objection> {
    while !bytes.is_empty() {
        acceptor.read_tls(&mut bytes).ok().filter(|read| *read > 0).ok_or(Objection::Unreadable)?;
        if let Some(accepted) = acceptor.accept().or(Err(Objection::Unreadable))? {
            let name = accepted.client_hello().server_name().map(|name| Host::parse(name).ok_or(Objection::Unreadable));
            return name.transpose().map(Some);
        }
    }
    Ok(None)
}
