//! Starting a session on a channel that may still hold the rest of the last one.
//!
//! virtio-serial delivers old bytes after a reconnect, and the agent cannot always see that the host left. So:
//!
//! 1. The host writes a fresh nonce to the bell port. The agent drops the session that it had.
//! 2. The agent writes the nonce and its version to the session port. The host discards all that came before.
//! 3. The host writes the nonce to the session port. The agent discards all that came before.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::VERSION;

pub const NONCE_LENGTH: usize = 16;

/// Only the first byte has its top bit set, so a search never has to back up, and a torn nonce is easy to skip.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Nonce([u8; NONCE_LENGTH]);

impl Nonce {
    const MARK: u8 = 0xf5;

    pub fn new(random: [u8; NONCE_LENGTH]) -> Self {
        let mut bytes = random.map(|byte| byte & 0x7f);
        bytes[0] = Self::MARK;
        Self(bytes)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The newest whole nonce in what came from the bell port.
    pub fn last_in(bytes: &[u8]) -> Option<Self> {
        let candidates = bytes.windows(NONCE_LENGTH).rev().filter_map(|window| window.try_into().ok());
        candidates.map(Self).find(|nonce| Self::new(nonce.0) == *nonce)
    }

    async fn skip_past(&self, reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<()> {
        let mut matched = 0;
        while matched < NONCE_LENGTH {
            let available = reader.fill_buf().await?;
            if available.is_empty() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let mut used = 0;
            while used < available.len() && matched < NONCE_LENGTH {
                let byte = available[used];
                matched = if byte == self.0[matched] { matched + 1 } else { usize::from(byte == Self::MARK) };
                used += 1;
            }
            reader.consume(used);
        }
        Ok(())
    }
}

/// The host's side, once it has rung the bell. Returns the agent's version.
pub async fn greet(channel: &mut (impl AsyncBufRead + AsyncWrite + Unpin), nonce: Nonce) -> io::Result<u32> {
    nonce.skip_past(channel).await?;
    let version = channel.read_u32().await?;
    channel.write_all(nonce.as_bytes()).await?;
    channel.flush().await?;
    Ok(version)
}

/// The agent's side, once it has heard the bell.
pub async fn answer(channel: &mut (impl AsyncBufRead + AsyncWrite + Unpin), nonce: Nonce) -> io::Result<()> {
    channel.write_all(&[nonce.as_bytes(), &VERSION.to_be_bytes()].concat()).await?;
    channel.flush().await?;
    nonce.skip_past(channel).await
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use proptest::prelude::*;
    use tokio::io::BufReader;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_session_starts_right_after_the_nonce(
            random: [u8; NONCE_LENGTH], stale: Vec<u8>, torn in 0..NONCE_LENGTH, read_size in 1..40usize,
        ) {
            let nonce = Nonce::new(random);
            let bytes = [&stale, &nonce.as_bytes()[..torn], nonce.as_bytes(), b"session"].concat();
            let mut reader = BufReader::with_capacity(read_size, &bytes[..]);
            let mut rest = Vec::new();
            block_on(nonce.skip_past(&mut reader)).unwrap();
            block_on(reader.read_to_end(&mut rest)).unwrap();
            prop_assert_eq!(rest, b"session");
        }

        #[test]
        fn the_newest_whole_nonce_wins(old: [u8; NONCE_LENGTH], new: [u8; NONCE_LENGTH], torn in 0..NONCE_LENGTH) {
            let (old, new) = (Nonce::new(old), Nonce::new(new));
            let bytes = [old.as_bytes(), &old.as_bytes()[..torn], new.as_bytes(), &old.as_bytes()[..torn]].concat();
            prop_assert_eq!(Nonce::last_in(&bytes), Some(new));
        }
    }
}
