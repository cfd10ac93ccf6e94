//! Names made from content.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use ring::digest::{Context, SHA256};

/// A short name for a list of inputs.
pub fn key(inputs: &[&[u8]]) -> String {
    let mut hash = Context::new(&SHA256);
    for input in inputs {
        hash.update(&input.len().to_le_bytes());
        hash.update(input);
    }
    hex::encode(&hash.finish().as_ref()[..12])
}

pub fn of_file(path: &Path) -> io::Result<String> {
    let (mut file, mut hash) = (BufReader::with_capacity(1 << 20, File::open(path)?), Context::new(&SHA256));
    while let chunk @ [_, ..] = file.fill_buf()? {
        hash.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(format!("sha256:{}", hex::encode(hash.finish())))
}
