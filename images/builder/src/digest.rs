//! Names made from content.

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
