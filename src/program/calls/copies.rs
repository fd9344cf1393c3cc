//! Copies: plain, pitched, and to or from a symbol.

use std::sync::atomic::Ordering;

use super::{Caller, streams};
use crate::backend::Location;
use crate::explain::{InProgram, OVERFLOWED_BYTES};
use crate::program::checks::lints::{self, Sized};
use crate::program::checks::{blame, memory, nulls, order, places, tell};
use crate::program::codes::{Code, Outcome};
use crate::program::host::raw;
use crate::program::state::WholeUse;
use crate::program::threads::IS_THREADED;
use crate::rules::{Access, Base, Call, Direction, Effect, Mistake, Place, Pointer, Space, Transfer, check_access};
use crate::units::Bytes;

const DEFAULT_KIND: u32 = 4;

/// Rows of bytes. A plain copy has one.
#[derive(Clone, Copy)]
pub struct Rows {
    pub width: u64,
    pub height: u64,
}

#[derive(Clone, Copy)]
pub struct End {
    pub pointer: Pointer,
    pub pitch: u64,
}

/// With no `stream`, it is not asynchronous.
pub fn plain(caller: &mut Caller, [to, from, bytes]: [u64; 3], kind: u32, stream: Option<u64>) -> Outcome {
    let (to, from) = (caller.pointer(0, to), caller.pointer(1, from));
    linear(caller, to, from, bytes, kind, stream)
}

pub fn pitched(
    caller: &mut Caller,
    [to, to_pitch, from, from_pitch]: [u64; 4],
    rows: Rows,
    kind: u32,
    stream: Option<u64>,
) -> Outcome {
    let to = End { pointer: caller.pointer(0, to), pitch: to_pitch };
    let from = End { pointer: caller.pointer(2, from), pitch: from_pitch };
    caller.targets.extend(to.pointer.place.allocation());
    [to, from].into_iter().try_for_each(|end| check_pitch(caller, end, rows, Code::InvalidPitchValue))?;
    copy(caller, to, from, rows, kind, stream)
}

pub fn to_symbol(
    caller: &mut Caller,
    [symbol, from, bytes, offset]: [u64; 4],
    kind: u32,
    stream: Option<u64>,
) -> Outcome {
    let (to, from) = (in_symbol(caller, 0, symbol, offset)?, caller.pointer(1, from));
    caller.require(matches!(kind, 1 | 3 | DEFAULT_KIND), Code::InvalidMemcpyDirection, "a symbol is on the device")?;
    to.place.allocation().and_then(|id| caller.runtime.suspects.stand_in_writes.remove(&id));
    linear(caller, to, from, bytes, kind, stream)
}

pub fn from_symbol(
    caller: &mut Caller,
    [to, symbol, bytes, offset]: [u64; 4],
    kind: u32,
    stream: Option<u64>,
) -> Outcome {
    let (to, from) = (caller.pointer(0, to), in_symbol(caller, 1, symbol, offset)?);
    caller.require(matches!(kind, 2 | 3 | DEFAULT_KIND), Code::InvalidMemcpyDirection, "a symbol is on the device")?;
    linear(caller, to, from, bytes, kind, stream)
}

/// `position` is that of the argument.
pub fn in_symbol(caller: &mut Caller, position: usize, symbol: u64, offset: u64) -> Outcome<Pointer> {
    let Some(&id) = caller.runtime.code.symbols.get(&symbol) else {
        let (pointer, function) = (caller.pointer(position, symbol), caller.here.callee);
        tell::in_program(caller.runtime, caller.here.at, &InProgram::NotASymbol { pointer, function });
        // Any variable may be the one that was meant.
        caller.targets.extend(caller.runtime.code.symbols.values());
        return Err(Code::InvalidSymbol);
    };
    Ok(Pointer {
        place: Place::start_of(id).moved(offset.min(OVERFLOWED_BYTES) as i64),
        ..places::start_of(caller.runtime, id)
    })
}

pub fn check_pitch(caller: &mut Caller, End { pointer, pitch }: End, rows: Rows, code: Code) -> Outcome {
    if pitch >= rows.width || rows.height == 0 {
        return Ok(());
    }
    tell::in_program(caller.runtime, caller.here.at, &InProgram::NarrowPitch { pointer, pitch, width: rows.width });
    Err(code)
}

impl End {
    /// From the first row's start to the last one's end.
    pub fn span(self, rows: Rows) -> u64 {
        self.pitch.saturating_mul(rows.height - 1).saturating_add(rows.width).min(OVERFLOWED_BYTES)
    }

    pub fn row(self, row: u64) -> Pointer {
        Pointer { place: self.pointer.place.moved((row * self.pitch) as i64), ..self.pointer }
    }
}

fn linear(caller: &mut Caller, to: Pointer, from: Pointer, bytes: u64, kind: u32, stream: Option<u64>) -> Outcome {
    let (mistakes, rows) = (caller.runtime.findings.mistakes, Rows { width: bytes.min(OVERFLOWED_BYTES), height: 1 });
    copy(caller, End { pointer: to, pitch: 0 }, End { pointer: from, pitch: 0 }, rows, kind, stream)?;
    if caller.runtime.findings.mistakes == mistakes && !caller.here.is_in_library && bytes > 0 {
        lints::copy_between_types(caller.runtime, &caller.here, [to, from], &caller.written);
        let sized = Sized { to, from: Some(from), bytes, size_text: caller.written.get(2) };
        lints::short_copy(caller.runtime, &caller.here, sized);
    }
    Ok(())
}

fn copy(caller: &mut Caller, to: End, from: End, rows: Rows, kind: u32, stream: Option<u64>) -> Outcome {
    caller.targets.extend(to.pointer.place.allocation());
    let (is_async, stream) = (stream.is_some(), streams::resolve(caller, stream.unwrap_or(0))?);
    let direction = direction(caller, to.pointer.place, from.pointer.place, kind)?;
    if rows.width == 0 || rows.height == 0 {
        return Ok(());
    }
    let first = Transfer { to: to.pointer, from: from.pointer, bytes: rows.width, direction, stream, is_async };
    check(caller, first, to.span(rows), from.span(rows))?;

    let (load, loads_after) = first.scheduled_load(&caller.runtime.cuda);
    let stores_after = caller.runtime.cuda.order.before(stream);
    let accesses = |row| [Access { pointer: from.row(row), ..load }, Access { pointer: to.row(row), ..first.store() }];
    let at = caller.here.at;
    for [load, store] in (0..rows.height).map(accesses) {
        order::check(caller.runtime, at, &load, None, &loads_after, Some(stream));
        order::check(caller.runtime, at, &store, None, &stores_after, Some(stream));
    }
    let is_download = direction == Direction::DeviceToHost;
    let upcoming = order::Upcoming { stream, after: &stores_after };
    let mut own_use = None;
    for [load, store] in (0..rows.height).map(accesses).take_while(|_| IS_THREADED.load(Ordering::Relaxed)) {
        if own_use.is_none() && memory::differ(caller.runtime, [store.pointer.place, load.pointer.place], rows.width) {
            own_use = Some(WholeUse::Overwrite);
        }
        order::check_threads(caller.runtime, at, upcoming, &load, None, is_download.then_some(WholeUse::Download));
        order::check_threads(caller.runtime, at, upcoming, &store, None, own_use);
    }
    let work = caller.apply(Call::Copy(first), &mut Effect::default()).expect("a copy is queued");
    order::note_use(caller.runtime, &work, to.pointer.place.allocation(), own_use);
    order::note_use(caller.runtime, &work, from.pointer.place.allocation(), is_download.then_some(WholeUse::Download));
    let Caller { runtime, here, .. } = caller;
    if runtime.cuda.errors.has_struck_by(&work.after) {
        return Ok(());
    }
    memory::deliver(runtime);
    blame::note_fetched(runtime, from.pointer.place.allocation());
    if let Some(id) = to.pointer.place.allocation().filter(|_| direction == Direction::HostToDevice) {
        runtime.record(id).uploaded_at = Some(at);
    }
    for [load, store] in (0..rows.height).map(accesses) {
        nulls::note_download(runtime, store.pointer.place, load.pointer.place, rows.width);
        memory::copy(runtime, here, [store.pointer.place, load.pointer.place], rows.width, work.ticket);
        [load, store].iter().for_each(|access| order::note(runtime, here, &work, access));
    }
    Ok(())
}

/// `first` is the first row, and the spans cover all rows.
fn check(caller: &mut Caller, first: Transfer, to_span: u64, from_span: u64) -> Outcome {
    let mut effect = Effect::default();
    Call::Copy(first).check(&caller.runtime.cuda, &mut effect);
    if effect.mistakes.is_empty() {
        check_access(&caller.runtime.cuda, &Access { bytes: to_span, ..first.store() }, &mut effect);
        check_access(&caller.runtime.cuda, &Access { bytes: from_span, ..first.load() }, &mut effect);
        effect.mistakes.extend(first.overlap().filter(|_| to_span == first.bytes));
    }
    // One wrong size or one swap is one mistake, though both ends show it.
    effect.mistakes.truncate(1);
    if matches!(effect.mistakes[..], [Mistake::WrongDirection { .. }]) {
        // The two ends may have been swapped.
        caller.targets.extend(first.from.place.allocation());
    }
    caller.judge(&effect)?;
    for (end, span) in [(first.to, to_span), (first.from, from_span)] {
        let is_nowhere = match end.place.base {
            Base::Allocation(id) if caller.runtime.is_elsewhere(id) => !raw::is_mapped(end.place.offset as u64),
            Base::Allocation(_) => false,
            Base::Null | Base::Unknown => true,
        };
        let why = format!("`{}` is not the address of any memory", caller.runtime.names.operand(end.operand).text);
        caller.require(!is_nowhere, Code::InvalidValue, &why)?;
        if span > caller.runtime.job.memory_bytes {
            tell::out_of_room(caller.runtime, caller.here.at, &format!("it copies {}", Bytes(span)));
        }
    }
    Ok(())
}

/// Pinned memory has an address on the device too, so either side is right for it, unless the other end is wrong.
fn direction(caller: &mut Caller, to: Place, from: Place, kind: u32) -> Outcome<Direction> {
    const KINDS: [Direction; 4] =
        [Direction::HostToHost, Direction::HostToDevice, Direction::DeviceToHost, Direction::DeviceToDevice];
    caller.require(kind <= DEFAULT_KIND, Code::InvalidMemcpyDirection, "there is no such direction")?;
    let allocations = &caller.runtime.cuda.allocations;
    let inferred = Direction::inferred(allocations, from, to);
    let Some(&marked) = KINDS.get(kind as usize) else { return Ok(inferred) };
    let suits = |place: Place, side: Location| {
        let is_on_both = |space: Space| {
            space == Space::Managed || (space.side() == Location::Host && !allocations.is_pageable(place))
        };
        allocations.of(place).is_some_and(|it| it.space.side() == side || is_on_both(it.space))
    };
    Ok(if suits(from, marked.ends().0) && suits(to, marked.ends().1) { inferred } else { marked })
}
