//! A member's PAX records. The tar crate splits them at newlines, which a binary value may hold, and so loses that
//! record and those after it. Here each is as long as its prefix says.

use std::io::{self, Read};

use tar::{Archive, EntryType};

const BLOCK: usize = 512;

#[derive(Default)]
pub struct Records(Vec<u8>);

impl Records {
    /// `headers` are all the bytes between the last member's content and this one's.
    pub fn among(headers: &[u8]) -> io::Result<Self> {
        // Without the last member's padding, and without this one's own header.
        let extensions = headers.get(headers.len() % BLOCK..headers.len().saturating_sub(BLOCK));
        let mut archive = Archive::new(extensions.unwrap_or_default());
        let mut records = Self::default();
        for extension in archive.entries()?.raw(true) {
            let mut extension = extension?;
            match extension.header().entry_type() {
                EntryType::XHeader => _ = extension.read_to_end(&mut records.0)?,
                EntryType::GNULongName | EntryType::GNULongLink => {}
                _ => break,
            }
        }
        Ok(records)
    }

    /// Each is `LENGTH KEY=VALUE` and a newline. A malformed one ends them.
    pub fn all(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let length = str::from_utf8(split_once(rest, b' ')?.0).ok()?.parse().ok()?;
            let record = rest.split_off(..length)?.strip_suffix(b"\n")?;
            split_once(split_once(record, b' ')?.1, b'=')
        })
    }

    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.all().find(|(found, _)| *found == key.as_bytes()).map(|(_, value)| value)
    }
}

fn split_once(bytes: &[u8], mark: u8) -> Option<(&[u8], &[u8])> {
    bytes.iter().position(|byte| *byte == mark).map(|at| (&bytes[..at], &bytes[at + 1..]))
}
