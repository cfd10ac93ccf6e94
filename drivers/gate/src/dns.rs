//! Answering the guest's look-ups without asking anybody: every name has an IPv4 address, and no other record.

use std::net::Ipv4Addr;

use crate::Host;

const HEADER: usize = 12;
/// Type A, class IN.
const ADDRESS_QUESTION: [u8; 4] = [0, 1, 0, 1];
const NO_SUCH_NAME: u8 = 3;
const TTL_SECONDS: u32 = 60;

/// `None` for anything but a query with one question.
pub fn answer(query: &[u8], address_of: impl FnOnce(&str) -> Ipv4Addr) -> Option<Vec<u8>> {
    let &[id_high, id_low, flags, _, 0, 1, ..] = query.get(..HEADER)? else { return None };
    if flags & 0xf8 != 0 {
        return None;
    }
    let (labels, end) = labels(query)?;
    let question = query.get(HEADER..end + ADDRESS_QUESTION.len())?;
    let name = name(&labels);
    let address = name.as_deref().filter(|_| question.ends_with(&ADDRESS_QUESTION)).map(address_of);

    let (code, answers) = (if name.is_some() { 0 } else { NO_SUCH_NAME }, u8::from(address.is_some()));
    let mut reply = vec![id_high, id_low, 0x84 | flags & 1, 0x80 | code, 0, 1, 0, answers, 0, 0, 0, 0];
    reply.extend(question);
    if let Some(address) = address {
        let same_name = [0xc0, HEADER as u8];
        reply.extend(
            [&same_name[..], &ADDRESS_QUESTION, &TTL_SECONDS.to_be_bytes(), &[0, 4], &address.octets()].concat(),
        );
    }
    Some(reply)
}

/// With the offset at which they end. A question has nothing before it to point to, so a pointer is an error.
fn labels(query: &[u8]) -> Option<(Vec<&[u8]>, usize)> {
    let (mut labels, mut offset) = (Vec::new(), HEADER);
    while offset < HEADER + 255 {
        match usize::from(*query.get(offset)?) {
            0 => return Some((labels, offset + 1)),
            length @ ..64 => {
                labels.push(query.get(offset + 1..offset + 1 + length)?);
                offset += 1 + length;
            }
            _ => break,
        }
    }
    None
}

fn name(labels: &[&[u8]]) -> Option<String> {
    match Host::parse(str::from_utf8(&labels.join(&b'.')).ok()?)? {
        // The guest answers for its own loopback.
        Host::Name(name) if name.rsplit('.').next() != Some("localhost") => Some(name),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(name: &[u8], kind: u8) -> Option<Vec<u8>> {
        let query = [&[7, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0], name, &[0, 0, kind, 0, 1]].concat();
        answer(&query, |name| Ipv4Addr::new(198, 18, 1, u8::from(name == "api.example")))
    }

    #[test]
    fn a_name_has_one_address_and_no_other_record() {
        assert!(ask(b"\x03API\x07example", 1).unwrap().ends_with(&[0, 4, 198, 18, 1, 1]));
        assert_eq!(ask(b"\x03api\x07example", 28).unwrap()[3..8], [0x80, 0, 1, 0, 0]);
    }

    #[test]
    fn a_name_that_is_no_host_name_does_not_exist() {
        assert_eq!(ask(b"\x04$(x)\x07example", 1).unwrap()[3] & 0xf, NO_SUCH_NAME);
        assert_eq!(ask(b"\xc0\x0c", 1), None);
    }
}
