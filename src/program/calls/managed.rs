//! Hints about managed memory. They move nothing here, but are checked as the driver checks them.

use super::{Caller, streams};
use crate::program::codes::{Code, Outcome};
use crate::rules::{Call, Effect, Space, StreamId};

/// A `cudaMemLocation`, or from an older toolkit a device's number.
#[derive(Clone, Copy)]
pub enum Destination {
    Location { kind: u32, id: i32 },
    Device(i32),
}

impl Destination {
    pub fn location(bits: u64) -> Self {
        Self::Location { kind: bits as u32, id: (bits >> 32) as i32 }
    }

    fn check(self, caller: &mut Caller) -> Outcome {
        const CPU: i32 = -1;
        match self {
            Self::Location { kind: 1, id: 0 } | Self::Location { kind: 2..=4, .. } | Self::Device(0 | CPU) => Ok(()),
            Self::Location { kind: 1, .. } | Self::Device(_) => {
                caller.require(false, Code::InvalidDevice, "there is no such device")
            }
            Self::Location { .. } => caller.require(false, Code::InvalidValue, "its location has no type"),
        }
    }
}

pub fn prefetch(caller: &mut Caller, address: u64, bytes: u64, to: Destination, stream: u64) -> Outcome {
    let stream = streams::resolve(caller, stream)?;
    to.check(caller)?;
    let call = check_range(caller, address, bytes, stream)?;
    caller.apply(call, &mut Effect::default());
    Ok(())
}

pub fn advise(caller: &mut Caller, address: u64, bytes: u64, advice: u32, about: Destination) -> Outcome {
    const NAMING_A_DEVICE: [u32; 3] = [3, 5, 6];
    caller.require((1..=6).contains(&advice), Code::InvalidValue, "there is no such advice")?;
    if NAMING_A_DEVICE.contains(&advice) {
        about.check(caller)?;
    }
    check_range(caller, address, bytes, StreamId::DEFAULT).map(drop)
}

pub fn attach(caller: &mut Caller, stream: u64, address: u64) -> Outcome {
    streams::resolve(caller, stream)?;
    let place = caller.pointer(1, address).place;
    let is_managed =
        caller.runtime.cuda.allocations.of(place).is_some_and(|it| it.space == Space::Managed && it.is_live());
    caller.require(is_managed, Code::InvalidValue, "the memory is not managed")
}

fn check_range(caller: &mut Caller, address: u64, bytes: u64, stream: StreamId) -> Outcome<Call> {
    let (pointer, mut effect) = (caller.pointer(0, address), Effect::default());
    let call = Call::Prefetch { pointer, stream };
    call.check(&caller.runtime.cuda, &mut effect);
    caller.judge(&effect)?;
    // The driver goes by whole pages.
    let room = caller.runtime.cuda.allocations.of(pointer.place).map_or(0, |it| it.bytes - pointer.place.offset) as u64;
    caller.require(bytes > 0, Code::InvalidValue, "its size is zero")?;
    caller.require(bytes <= room, Code::InvalidValue, &format!("it names {bytes} bytes, where there are {room}"))?;
    Ok(call)
}
