//! Messages on a byte stream: a big-endian 32-bit length, then the message in postcard.

use std::io;

use bytes::BytesMut;
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use crate::exec::CHUNK;

/// The largest frame that a guest may send.
pub const FROM_GUEST: usize = CHUNK + 64;
/// The largest frame that a guest is sent: room for all the arguments and environment that Linux takes.
pub const TO_GUEST: usize = 4 * 1024 * 1024;

const PREFIX: usize = 4;

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = postcard::to_vec(&([0u8; PREFIX], message)).expect("every message type can be serialized");
    let length = (frame.len() - PREFIX) as u32;
    frame[..PREFIX].copy_from_slice(&length.to_be_bytes());
    frame
}

pub async fn send(writer: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    writer.write_all(&encode(message)).await
}

/// One message that has not been parsed yet. Data is borrowed from it, not copied.
pub struct Frame(BytesMut);

impl Frame {
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> io::Result<T> {
        postcard::from_bytes(&self.0).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    /// Reads one frame from a blocking reader.
    pub fn read(reader: &mut impl io::Read, limit: usize) -> io::Result<Self> {
        let mut prefix = [0; PREFIX];
        reader.read_exact(&mut prefix)?;
        let length = u32::from_be_bytes(prefix) as usize;
        if length > limit {
            return Err(io::Error::new(io::ErrorKind::InvalidData, format!("a message is over {limit} bytes")));
        }
        let mut body = BytesMut::zeroed(length);
        reader.read_exact(&mut body)?;
        Ok(Self(body))
    }
}

pub struct Frames<R>(FramedRead<R, LengthDelimitedCodec>);

impl<R: AsyncRead + Unpin> Frames<R> {
    pub fn new(reader: R, limit: usize) -> Self {
        let codec = LengthDelimitedCodec::builder().max_frame_length(limit).new_codec();
        Self(FramedRead::with_capacity(reader, codec, 512))
    }

    /// Whatever was read beyond the last frame is lost.
    pub fn into_inner(self) -> R {
        self.0.into_inner()
    }

    /// Cancel safe. Every conversation has a last message, so the end of the stream is an error.
    pub async fn next(&mut self) -> io::Result<Frame> {
        self.0.next().await.unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into())).map(Frame)
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use proptest::prelude::*;

    use super::*;
    use crate::exec::Output;

    #[test]
    fn a_huge_length_is_refused_before_its_body_arrives() {
        let error = block_on(Frames::new(&[0xff; 4][..], FROM_GUEST).next()).err().unwrap();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
        assert_eq!(Frame::read(&mut &[0xff; 4][..], FROM_GUEST).err().unwrap().kind(), io::ErrorKind::InvalidData);
    }

    #[test]
    fn a_full_chunk_fits_a_frame() {
        let bytes = encode(&Output::Stderr(&[7; CHUNK]));
        let frame = block_on(Frames::new(&bytes[..], FROM_GUEST).next()).unwrap();
        assert_eq!(frame.parse::<Output>().unwrap(), Output::Stderr(&[7; CHUNK]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn noise_parses_to_an_error_or_to_a_message_no_longer_than_itself(noise: Vec<u8>) {
            if let Ok(message) = Frame(noise[..].into()).parse::<Output>() {
                prop_assert!(encode(&message).len() <= PREFIX + noise.len());
            }
        }
    }
}
