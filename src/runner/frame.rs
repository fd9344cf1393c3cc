//! How a message crosses the pipe: two lengths of four little-endian bytes each, its JSON, then its binary as bytes.
//!
//! The JSON readers and writers are mostly compiled already, for HTTP. A second serde format would double them.
//!
//! Open files cross the same socket. They follow a runner's assignment, on one byte of their own.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, Interest};
use tokio::net::UnixStream;

/// Decoding more than this would hold up other requests.
const QUICK_BYTES: usize = 256 << 10;

/// A message that may hold a cubin or a library, which its JSON leaves out.
pub trait Framed: Serialize + DeserializeOwned + Send + 'static {
    /// A runner may have been taken over by the code that it runs, so the length that it claims is not believed.
    const MAX_BYTES: usize = 64 << 20;

    fn binary(&self) -> Option<&[u8]> {
        None
    }

    fn binary_mut(&mut self) -> Option<&mut Vec<u8>> {
        None
    }
}

type Header = [[u8; 4]; 2];

pub fn encode(message: &impl Framed) -> Vec<u8> {
    let json = serde_json::to_vec(message).expect("messages have only string keys");
    framed(&json, message.binary().unwrap_or_default())
}

/// The error is `InvalidData` for a garbled frame, and `UnexpectedEof` when the sender has gone.
pub fn read<T: Framed>(pipe: &mut impl Read) -> io::Result<T> {
    let mut header = Header::default();
    pipe.read_exact(header.as_flattened_mut())?;
    let (mut json, mut binary) = make_room(header, T::MAX_BYTES)?;
    pipe.read_exact(&mut json)?;
    pipe.read_exact(&mut binary)?;
    decode(&json, binary)
}

/// As `read`.
pub async fn receive<T: Framed>(pipe: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let mut header = Header::default();
    pipe.read_exact(header.as_flattened_mut()).await?;
    let (mut json, mut binary) = make_room(header, T::MAX_BYTES)?;
    pipe.read_exact(&mut json).await?;
    pipe.read_exact(&mut binary).await?;
    if json.len() <= QUICK_BYTES {
        return decode(&json, binary);
    }
    tokio::task::spawn_blocking(move || decode(&json, binary)).await?
}

fn framed(json: &[u8], binary: &[u8]) -> Vec<u8> {
    let header: Header = [json, binary].map(|part| u32::try_from(part.len()).unwrap_or(u32::MAX).to_le_bytes());
    [header.as_flattened(), json, binary].concat()
}

fn make_room(header: Header, most_bytes: usize) -> io::Result<(Vec<u8>, Vec<u8>)> {
    let [json_bytes, binary_bytes] = header.map(|length| u32::from_le_bytes(length) as usize);
    let length = json_bytes.saturating_add(binary_bytes);
    if length > most_bytes {
        return Err(garbled(format!("a message of {length} bytes is over the limit of {most_bytes}")));
    }
    Ok((vec![0; json_bytes], vec![0; binary_bytes]))
}

fn decode<T: Framed>(json: &[u8], binary: Vec<u8>) -> io::Result<T> {
    let json = str::from_utf8(json).map_err(|error| garbled(error.to_string()))?;
    let mut message: T = serde_json::from_str(json).map_err(|error| garbled(error.to_string()))?;
    if let Some(place) = message.binary_mut() {
        *place = binary;
    }
    Ok(message)
}

fn garbled(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

pub const MAX_DESCRIPTORS: usize = 64;

type Room = [MaybeUninit<u8>; rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
const ROOM: Room = [MaybeUninit::uninit(); size_of::<Room>()];

pub async fn send_files(socket: &UnixStream, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let attempt = || {
        let mut room = ROOM;
        let mut control = SendAncillaryBuffer::new(&mut room);
        if !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(io::Error::other("there are too many buffers"));
        }
        Ok(sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL).map(drop)?)
    };
    socket.async_io(Interest::WRITABLE, attempt).await
}

pub fn receive_files(socket: impl AsFd, count: usize) -> io::Result<Vec<File>> {
    let mut room = ROOM;
    let mut control = RecvAncillaryBuffer::new(&mut room);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let rights =
        control.drain().filter_map(|it| if let RecvAncillaryMessage::ScmRights(all) = it { Some(all) } else { None });
    let files = Vec::from_iter(rights.flatten().map(File::from));
    if files.len() == count { Ok(files) } else { Err(io::Error::other("not all of its buffers arrived")) }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind::{InvalidData, UnexpectedEof};
    use std::sync::Arc;

    use super::super::protocol::{Assignment, Job, Message};
    use super::*;
    use crate::scenario::plan::{Plan, Source};
    use crate::scenario::{analyze, catalogue, platform_of};

    /// The plan as it arrives, and the size of its frame.
    fn send(plan: Arc<Plan>) -> (Arc<Plan>, usize) {
        let (needs, emulator) = Default::default();
        let frame = encode(&Assignment { job: Job::Scenario(plan), needs, other_managed_bytes: 0, emulator });
        match read::<Assignment>(&mut frame.as_slice()).unwrap().job {
            Job::Scenario(plan) => (plan, frame.len()),
            _ => panic!("another job arrived"),
        }
    }

    /// With no GPU no plan is ever sent, so only this shows that they can be.
    #[test]
    fn every_plan_of_the_catalogue_crosses_unchanged() {
        for experiment in catalogue::built_in() {
            for (_, half) in experiment.scenarios.named() {
                let scenario = crate::scenario::Scenario::from_json(half.get()).unwrap();
                let compiled = catalogue::precompiled(&scenario);
                let source = compiled.as_deref().map(|compiled| (compiled, Err("not emulated".into())));
                let sent = analyze(&scenario, source, platform_of(None), false, &|| false).unwrap().plan;
                let (received, _) = send(sent.clone());
                assert_eq!(format!("{received:?}"), format!("{sent:?}"));
            }
        }
    }

    #[test]
    fn a_cubin_goes_as_bytes() {
        let cubin = vec![0xff; 100_000];
        let source = Source { text: String::new(), options: Vec::new(), cubin, variables: Vec::new() };
        let (received, frame_bytes) =
            send(Arc::new(Plan { title: None, source: Some(source), guard_allocations: false, steps: Vec::new() }));
        assert!(frame_bytes < 100_500, "{frame_bytes}");
        assert_eq!(received.source.as_ref().unwrap().cubin, [0xff; 100_000]);
    }

    #[tokio::test]
    async fn a_bad_frame_is_told_from_a_sender_that_died() {
        let whole = encode(&Message::Progress(0.5));
        let deep = [br#"{"Step":{"x":"#.as_slice(), &[b'['; 100_000]].concat();
        for (frame, expected) in [
            (Vec::new(), UnexpectedEof),
            (whole[..whole.len() - 1].to_vec(), UnexpectedEof),
            (vec![0xff; 8], InvalidData),
            (framed(b"", b""), InvalidData),
            (framed(br#""Unknown""#, b""), InvalidData),
            (framed(b"\"\xff\"", b""), InvalidData),
            (framed(&deep, b""), InvalidData),
        ] {
            let error = receive::<Message>(&mut frame.as_slice()).await.err().unwrap();
            assert_eq!(error.kind(), expected, "{error}");
        }
        assert!(matches!(receive(&mut whole.as_slice()).await, Ok(Message::Progress(0.5))));
    }
}
