//! Telling a stream's protocol from its first bytes. Whatever a lenient server might take for HTTP counts as HTTP.

/// A request's method has ended by here, blank lines before it included.
const METHOD_ROOM: usize = 64;

#[derive(Debug, PartialEq)]
pub enum Protocol {
    Tls,
    Http,
    Http2,
    Text,
    Binary,
}

/// `None` until it can be told. `bytes` hold at most one line that is not blank, and no more will come if `is_all`.
pub fn protocol(bytes: &[u8], is_all: bool) -> Option<Protocol> {
    match bytes {
        // Some servers skip other records, or a strange version, on their way to the hello.
        [0x14..=0x18, 3, ..] | [0x16, _, _, _, _, 1, ..] => return Some(Protocol::Tls),
        [0x14..=0x18] => return None,
        [0x16, ..] if bytes.len() < 6 => return None,
        b"PRI * HTTP/2.0\r\n" => return Some(Protocol::Http2),
        _ => {}
    }
    let start = bytes[..bytes.len().min(METHOD_ROOM)].trim_ascii_start();
    match start.iter().position(|byte| !byte.is_ascii_graphic()) {
        Some(end) if !start[end].is_ascii_whitespace() => return Some(Protocol::Binary),
        Some(_) => {}
        None if bytes.len() < METHOD_ROOM => return None,
        // Only blanks, or blanks that push a method out of sight, are refused as unreadable HTTP.
        None if start.len() < METHOD_ROOM => return Some(Protocol::Http),
        None => return Some(Protocol::Text),
    }
    if !is_all && !bytes.ends_with(b"\n") {
        return None;
    }
    let mut words = bytes.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).skip(1);
    let is_url = |word: &[u8]| word.get(..7).is_some_and(|start| start.eq_ignore_ascii_case(b"http://"));
    let is_http = match is_all {
        // HTTP/0.9 names no version.
        _ if words.clone().next().is_some_and(is_url) => true,
        true => words.next().is_none_or(|target| target.contains(&b'/')),
        false => words.any(|word| word.get(..5).is_some_and(|start| start.eq_ignore_ascii_case(b"HTTP/"))),
    };
    Some(if is_http { Protocol::Http } else { Protocol::Text })
}
