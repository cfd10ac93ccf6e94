//! A SHA-256, as registries write it.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use ring::digest::SHA256;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(try_from = "String")]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(content: impl Read) -> io::Result<Self> {
        let (mut content, mut hash) = (BufReader::with_capacity(1 << 18, content), ring::digest::Context::new(&SHA256));
        while let chunk @ [_, ..] = content.fill_buf()? {
            hash.update(chunk);
            let length = chunk.len();
            content.consume(length);
        }
        Ok(Self(hash.finish().as_ref().try_into().expect("a SHA-256 has 32 bytes")))
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "sha256:{}", self.hex())
    }
}

/// The prefix may be left out, as `sha256sum` does.
impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = hex::FromHex::from_hex(text.trim_prefix("sha256:"));
        bytes.ok().map(Self).context("a digest must be a SHA-256 of 64 hexadecimal digits")
    }
}

impl TryFrom<String> for Digest {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
