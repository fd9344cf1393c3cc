//! How a message crosses the pipe: its length in four little-endian bytes, then MessagePack.
//!
//! MessagePack describes itself, so any type that survives JSON survives this, optional fields and untagged enums too.

use std::io::{self, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};

/// A runner may have been taken over by the code that it runs, so the length that it claims is not believed.
const MOST_BYTES: usize = 64 << 20;
/// Far deeper than any message, and far too shallow to overflow the stack.
const MOST_DEPTH: usize = 32;

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = vec![0; 4];
    rmp_serde::encode::write_named(&mut frame, message).expect("writing to memory cannot fail");
    let length = u32::try_from(frame.len() - 4).unwrap_or(u32::MAX);
    frame[..4].copy_from_slice(&length.to_le_bytes());
    frame
}

/// The error is `InvalidData` for a garbled frame, and `UnexpectedEof` when the sender has gone.
pub fn read<T: DeserializeOwned>(pipe: &mut impl Read) -> io::Result<T> {
    let mut header = [0; 4];
    pipe.read_exact(&mut header)?;
    let mut body = vec![0; body_length(header)?];
    pipe.read_exact(&mut body)?;
    decode(&body)
}

/// As `read`.
pub async fn receive<T: DeserializeOwned>(pipe: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let mut header = [0; 4];
    pipe.read_exact(&mut header).await?;
    let mut body = vec![0; body_length(header)?];
    pipe.read_exact(&mut body).await?;
    decode(&body)
}

fn body_length(header: [u8; 4]) -> io::Result<usize> {
    let length = u32::from_le_bytes(header) as usize;
    if length > MOST_BYTES {
        return Err(garbled(format!("a message of {length} bytes is over the limit of {MOST_BYTES}")));
    }
    Ok(length)
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(body);
    decoder.set_max_depth(MOST_DEPTH);
    T::deserialize(&mut decoder).map_err(|error| garbled(error.to_string()))
}

fn garbled(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind::{InvalidData, UnexpectedEof};

    use super::super::protocol::Message;
    use super::*;
    use crate::scenario::plan::{Plan, Source};
    use crate::scenario::{Platform, analyze, catalogue};

    fn framed(body: &[u8]) -> Vec<u8> {
        [&(body.len() as u32).to_le_bytes(), body].concat()
    }

    /// With no GPU no plan is ever sent, so only this shows that they can be.
    #[test]
    fn every_plan_of_the_catalogue_crosses_unchanged() {
        for experiment in catalogue::experiments() {
            for half in [&experiment.broken, &experiment.fixed] {
                let scenario = crate::scenario::Scenario::from_json(half.get()).unwrap();
                let sent = analyze(&scenario, None, Platform::of(None), false).unwrap().plan;
                let received: Plan = read(&mut encode(&sent).as_slice()).unwrap();
                assert_eq!(format!("{received:?}"), format!("{sent:?}"));
            }
        }
    }

    #[test]
    fn a_cubin_goes_as_bytes() {
        let cubin = vec![0xff; 100_000];
        let frame = encode(&Source { text: String::new(), options: Vec::new(), cubin, variables: Vec::new() });
        assert!(frame.len() < 100_100, "{}", frame.len());
        assert_eq!(read::<Source>(&mut frame.as_slice()).unwrap().cubin, [0xff; 100_000]);
    }

    #[tokio::test]
    async fn a_bad_frame_is_told_from_a_sender_that_died() {
        let whole = encode(&Message::Progress(0.5));
        let deep = [b"\x81\xa4Step\x81\xa1x".as_slice(), &[0x91; 100_000]].concat();
        for (frame, expected) in [
            (Vec::new(), UnexpectedEof),
            (whole[..whole.len() - 1].to_vec(), UnexpectedEof),
            (vec![0xff; 4], InvalidData),
            (framed(b""), InvalidData),
            (framed(b"\xa7Unknown"), InvalidData),
            (framed(b"\x81\xa4Step\x81\xa8elements\xdd\xff\xff\xff\xff"), InvalidData),
            (framed(&deep), InvalidData),
        ] {
            let error = receive::<Message>(&mut frame.as_slice()).await.err().unwrap();
            assert_eq!(error.kind(), expected, "{error}");
        }
        assert!(matches!(receive(&mut whole.as_slice()).await, Ok(Message::Progress(0.5))));
    }
}
