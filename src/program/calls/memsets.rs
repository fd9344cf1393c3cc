//! Memsets, plain and pitched.

use std::sync::atomic::Ordering;

use super::copies::{End, Rows, check_pitch};
use super::{Caller, streams};
use crate::device::Contents;
use crate::explain::OVERFLOWED_BYTES;
use crate::program::checks::lints::{self, Sized};
use crate::program::checks::{memory, order, tell};
use crate::program::codes::{Code, Outcome};
use crate::program::state::WholeUse;
use crate::program::threads::IS_THREADED;
use crate::rules::{Access, Agent, Call, Effect, StreamId};
use crate::units::Bytes;

/// With no `stream`, it is not asynchronous.
pub fn plain(caller: &mut Caller, to: u64, value: i32, bytes: u64, stream: Option<u64>) -> Outcome {
    let to = caller.pointer(0, to);
    memset(
        caller,
        End { pointer: to, pitch: 0 },
        value,
        Rows { width: bytes.min(OVERFLOWED_BYTES), height: 1 },
        stream,
    )?;
    if bytes == 0 {
        lints::swapped_memset(caller.runtime, &caller.here, to, value);
    } else if !caller.here.is_in_library {
        lints::memset_is_bytewise(caller.runtime, &caller.here, to, value);
        lints::short_copy(
            caller.runtime,
            &caller.here,
            Sized { to, from: None, bytes, size_text: caller.written.get(2) },
        );
    }
    Ok(())
}

pub fn pitched(caller: &mut Caller, to: u64, pitch: u64, value: i32, rows: Rows, stream: Option<u64>) -> Outcome {
    let to = End { pointer: caller.pointer(0, to), pitch };
    caller.targets.extend(to.pointer.place.allocation());
    if rows.height > 1 {
        check_pitch(caller, to, rows, Code::InvalidValue)?;
    }
    memset(caller, to, value, rows, stream)
}

fn memset(caller: &mut Caller, to: End, value: i32, rows: Rows, stream: Option<u64>) -> Outcome {
    caller.targets.extend(to.pointer.place.allocation());
    let stream = stream.or(caller.runtime.job.has_per_thread_streams.then_some(0));
    let stream = stream.map(|handle| streams::resolve(caller, handle)).transpose()?;
    if rows.width == 0 || rows.height == 0 {
        return Ok(());
    }
    let call = |bytes| match stream {
        Some(stream) => Call::MemsetAsync { to: to.pointer, bytes, stream },
        None => Call::Memset { to: to.pointer, bytes },
    };
    let (mut effect, stream) = (Effect::default(), stream.unwrap_or(StreamId::DEFAULT));
    call(to.span(rows)).check(&caller.runtime.cuda, &mut effect);
    caller.judge(&effect)?;
    caller.require(
        to.pointer.place.allocation().is_some(),
        Code::InvalidValue,
        "there is no memory at that address",
    )?;
    if to.span(rows) > caller.runtime.job.memory_bytes {
        tell::out_of_room(caller.runtime, caller.here.at, &format!("it sets {}", Bytes(to.span(rows))));
    }

    let stores = || (0..rows.height).map(|row| Access::write(Agent::Driver, to.row(row), rows.width));
    let after = caller.runtime.cuda.order.before(stream);
    let (at, mut own_use) = (caller.here.at, None);
    for store in stores() {
        order::check(caller.runtime, at, &store, None, &after, Some(stream));
        if IS_THREADED.load(Ordering::Relaxed) {
            let differs = |old: Contents| old.to_vec().iter().any(|&byte| byte != value as u8);
            if own_use.is_none() && memory::any_piece(caller.runtime, store.pointer.place, rows.width, differs) {
                own_use = Some(WholeUse::Overwrite);
            }
            order::check_threads(caller.runtime, at, order::Upcoming { stream, after: &after }, &store, None, own_use);
        }
    }
    let work = caller.apply(call(rows.width), &mut effect).expect("a memset is queued");
    let Caller { runtime, here, .. } = caller;
    order::note_use(runtime, &work, to.pointer.place.allocation(), own_use);
    if !runtime.cuda.errors.has_struck_by(&work.after) {
        for store in stores() {
            let contents = Contents::filled(rows.width as usize, value as u8);
            memory::store(runtime, here, store.pointer.place, &contents, Some(work.ticket));
            order::note(runtime, here, &work, &store);
        }
    }
    Ok(())
}
