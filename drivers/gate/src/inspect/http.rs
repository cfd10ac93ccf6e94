//! The head of an HTTP/1 request: whom it is for, and where it ends. If a server could read either in another way than
//! the gate does, the request is unreadable.

use http::Uri;
use http::uri::Authority;
use httparse::Status;

use super::Objection::{self, Unreadable};
use super::Proxied;
use crate::Host;

const MAX_HEADERS: usize = 256;

pub enum Body {
    Length(u64),
    Chunked,
}

pub struct Request {
    /// From the `Host` header, and from the target if that names one.
    pub hosts: Vec<Host>,
    pub body: Body,
    /// Whether another protocol may follow.
    pub upgrades: bool,
    has_plain_path: bool,
}

impl Request {
    pub fn parse(head: &[u8]) -> Result<Self, Objection> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let (Ok(Status::Complete(_)), Some(target)) = (request.parse(head), request.path) else {
            return Err(Unreadable);
        };
        let only = |name: &str| {
            let mut found = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
            let value = found.next().map(|header| str::from_utf8(header.value).or(Err(Unreadable))).transpose();
            if found.next().is_some() { Err(Unreadable) } else { value }
        };

        let has_plain_path = target.starts_with('/');
        let mut authorities: Vec<_> = only("host")?.map(|host| host.parse::<Authority>().ok()).into_iter().collect();
        if !has_plain_path && target != "*" {
            authorities.push(target.parse::<Uri>().ok().and_then(|uri| uri.into_parts().authority));
        }
        let host =
            |authority: Option<Authority>| Host::parse(authority.filter(|it| !it.as_str().contains('@'))?.host());
        let hosts = authorities.into_iter().map(host).collect::<Option<_>>().ok_or(Unreadable)?;

        let body = match (only("content-length")?, only("transfer-encoding")?) {
            (None, None) => Body::Length(0),
            (Some(digits), None) if !digits.starts_with('+') => Body::Length(digits.parse().or(Err(Unreadable))?),
            (None, Some(coding)) if coding.eq_ignore_ascii_case("chunked") && request.version == Some(1) => {
                Body::Chunked
            }
            _ => return Err(Unreadable),
        };
        let upgrades = only("upgrade")?.is_some() || request.method == Some("CONNECT");
        Ok(Self { hosts, body, upgrades, has_plain_path })
    }

    /// The head, addressed to the host that the connection was allowed for.
    pub fn for_proxy(&self, head: &[u8], proxied: &Proxied) -> Result<Vec<u8>, Objection> {
        let head = head.trim_ascii_start();
        let after = |wanted: u8| head.iter().position(|byte| *byte == wanted).map(|at| at + 1).ok_or(Unreadable);
        let (target, headers) = (after(b' ')?, after(b'\n')?);
        if !self.has_plain_path || head.starts_with(b"CONNECT ") {
            return Err(Unreadable);
        }
        let Proxied { origin, headers: added } = proxied;
        Ok([&head[..target], origin.as_bytes(), &head[target..headers], added.as_bytes(), &head[headers..]].concat())
    }
}

pub fn chunk_size(line: &[u8]) -> Result<u64, Objection> {
    match httparse::parse_chunk_size(line) {
        Ok(Status::Complete((_, size))) if line[0].is_ascii_hexdigit() => Ok(size),
        _ => Err(Unreadable),
    }
}

pub fn is_trailer(line: &[u8]) -> bool {
    let (section, mut headers) = ([line, b"\r\n"].concat(), [httparse::EMPTY_HEADER]);
    matches!(httparse::parse_headers(&section, &mut headers), Ok(Status::Complete((_, [_]))))
}
