//! What the driver moves: copies, memsets, and pointers into `__device__` variables.

use super::access::{Agent, Intent};
use super::allocation::Life;
use super::contents::{Recipe, Snapshot, intersection};
use super::fate::{INVALID_VALUE, Odds, SEGFAULT};
use super::order::StreamId;
use super::pointers::Target;
use super::sizes::alike;
use super::{Model, Result, Subject};
use crate::array::Scalar;
use crate::backend::Location;
use crate::scenario::Error;
use crate::scenario::finding::FindingKind::*;
use crate::scenario::finding::{Finding, Severity};
use crate::scenario::plan::{Action, Direction, Space, Type};
use crate::scenario::syntax::{Bind, Copy, Memset};

/// The driver sends an upload up to this size inside the command itself, without waiting for the stream.
const INLINE_UPLOAD_BYTES: u64 = 64 << 10;

impl Model {
    pub(super) fn copy(&mut self, step: &Copy) -> Result<Action> {
        let (to, from) = (self.resolve_on_host("to", &step.to.0)?, self.resolve_on_host("from", &step.from.0)?);
        let bytes = self.byte_count(step.len, step.bytes, step.dtype, &[&from, &to])?;
        let (stream_id, stream) = self.stream(&step.stream)?;
        let is_async = step.r#async.unwrap_or(stream.is_some());
        if stream.is_some() && !is_async {
            return Err(Error::invalid("stream", "only an async copy takes a stream"));
        }
        let inferred = self.infer_direction(&from, &to);
        let direction = step.direction.unwrap_or(inferred);
        let dtype = self.dtype(step.dtype, &[&from, &to]).ok();
        if bytes > 0 {
            self.check_direction(direction, inferred, [&from, &to]);
            // The driver checks what it knows before it touches pageable memory.
            let mut ends = [(&from, Intent::Read), (&to, Intent::Write)];
            ends.sort_by_key(|(end, _)| self.is_pageable(end));
            ends.into_iter().for_each(|(end, intent)| self.check_access(end, bytes, None, Agent::Driver, intent));
            if !self.verdict.is_void() {
                self.check_copied_types(step, &from, &to, bytes);
            }
            self.transfer(&from, &to, bytes, stream_id, is_async);
        }
        let counted_in = dtype.filter(|dtype| step.bytes.is_none() && bytes % dtype.size() == 0);
        Ok(Action::Copy {
            to: step.to.0.clone(),
            from: step.from.0.clone(),
            bytes,
            counted_in,
            direction,
            is_async,
            stream,
        })
    }

    fn is_pageable(&self, target: &Target) -> bool {
        self.allocation_of(target).is_some_and(|allocation| allocation.is_pageable_at(target.offset()))
    }

    fn side(&self, target: &Target) -> Option<Location> {
        let on_host = matches!(self.allocation_of(target)?.space, Space::Host | Space::Pinned);
        Some(if on_host { Location::Host } else { Location::Device })
    }

    /// A null end is taken to be opposite the other, as its author most likely meant.
    fn infer_direction(&self, from: &Target, to: &Target) -> Direction {
        let opposite = |side| if side == Some(Location::Device) { Location::Host } else { Location::Device };
        let (from, to) = (self.side(from), self.side(to));
        Direction::between(from.unwrap_or(opposite(to)), to.unwrap_or(opposite(from)))
    }

    fn check_direction(&mut self, direction: Direction, inferred: Direction, ends: [&Target; 2]) {
        let claimed = <[Location; 2]>::from(direction.ends());
        // Managed memory is on both sides.
        let is_wrong = |end: &Target, claimed| {
            self.allocation_of(end).is_some_and(|allocation| allocation.space != Space::Managed)
                && self.side(end) != Some(claimed)
        };
        let wrong: Vec<&Target> =
            (0..2).filter(|&end| is_wrong(ends[end], claimed[end])).map(|end| ends[end]).collect();
        let Some(end) = wrong.first() else { return };
        let effect = if direction != Direction::HostToHost && wrong.iter().any(|end| self.is_pageable(end)) {
            self.verdict.fail(
                INVALID_VALUE,
                if self.platform.pageable_access == Some(true) { Odds::Likely } else { Odds::Certain },
            );
            "The driver refuses, and nothing is copied."
        } else {
            self.verdict.may_also_be.extend([INVALID_VALUE, SEGFAULT]);
            self.verdict.ends_claims = true;
            "That is undefined: a driver may refuse, or go by the addresses and copy anyway."
        };
        let space = self.allocation_of(end).map_or(Space::Device, |allocation| allocation.space);
        let message = format!("The copy is marked {direction}, but `{}` is {space} memory. {effect}", end.text);
        let source_is_unwritten = self.allocation_of(ends[0]).is_some_and(|source| source.last_write.is_none());
        let fix = if wrong.len() == 2 && source_is_unwritten {
            format!(
                "Swap the pointers: the destination comes first in cudaMemcpy, and nothing has been written to `{}` yet.",
                ends[0].text
            )
        } else {
            format!("Use {inferred}, or let CUDA infer it (cudaMemcpyDefault).")
        };
        self.error(WrongDirection, message, fix);
    }

    fn check_copied_types(&mut self, step: &Copy, from: &Target, to: &Target, bytes: u64) {
        let declared = |end: &Target| self.allocation_of(end).and_then(|allocation| allocation.dtype);
        if let (Some(source), Some(destination)) = (declared(from), declared(to))
            && !alike(source, destination)
            && source.size().min(destination.size()) > 1
        {
            let message = format!(
                "`{}` holds {source} and `{}` holds {destination}. A copy moves bytes and converts nothing, so the values arrive scrambled.",
                from.text, to.text
            );
            let subject = to.allocation().map_or(Subject::Step(self.step), Subject::Allocation);
            self.error_once(
                TypeMismatch,
                subject,
                message,
                format!("Give both the same dtype, or convert the {source} values in a loop or a kernel."),
            );
        }
        if step.bytes.is_some() {
            self.check_short(bytes, &[from, to], "copy");
        }
    }

    /// `bytes` that equal an end's number of elements were almost surely meant as elements.
    fn check_short(&mut self, bytes: u64, ends: &[&Target], call: &str) {
        let has_room = |size: u64| ends.iter().all(|end| self.rest(end, 1).is_some_and(|rest| rest >= bytes * size));
        let counted = ends.iter().find_map(|end| {
            let dtype = self.allocation_of(end)?.dtype.filter(|dtype| dtype.size() > 1 && has_room(dtype.size()))?;
            (self.rest(end, 1)? == bytes * dtype.size()).then_some((end.text.clone(), dtype))
        });
        let Some((text, dtype)) = counted else {
            let to = ends.last().and_then(|to| to.allocation());
            if let Some(id) = to.filter(|&id| {
                self.allocations[id].dtype.is_some_and(|dtype| dtype.size() > 1 && has_room(dtype.size()))
            }) {
                self.allocations[id].partial_copy = Some((self.step, bytes));
            }
            return;
        };
        let (size, whole) = (dtype.size(), bytes / dtype.size());
        let message = format!(
            "`{text}` has {bytes} elements of {dtype}, and this {call} is of {bytes} bytes. The size is in bytes, so it covers only {whole} of the {bytes} elements, with no error."
        );
        self.error(
            ShortCopy,
            message,
            format!("Multiply by the element's size: {bytes} * {size} = {} bytes.", bytes * size),
        );
        ends.last().and_then(|to| to.allocation()).into_iter().for_each(|id| self.allocations[id].is_excused = true);
    }

    /// A part of an array may be copied on purpose. It was a slip if a later step needs the rest.
    pub(super) fn blame_partial_copy(&mut self, id: usize, step: usize, bytes: u64) {
        let allocation = &mut self.allocations[id];
        allocation.is_excused = true;
        let size = allocation.dtype.map_or(1, Type::size);
        let message = format!(
            "This step fills {bytes} bytes of `{}`, which is {} of its {}. Step {} then reads elements that never arrived, with no error.",
            allocation.name,
            bytes / size,
            allocation.size(),
            self.step
        );
        let fix =
            format!("Give the size in bytes: the number of elements times {size}. The sizeof a pointer is always 8.");
        self.report(Subject::Step(step), Finding { kind: ShortCopy, severity: Severity::Error, step, message, fix });
    }

    fn transfer(&mut self, from: &Target, to: &Target, bytes: u64, stream: StreamId, is_async: bool) {
        let space = |end: &Target| self.allocation_of(end).map(|allocation| allocation.space);
        let is_upload = self.is_pageable(from) && self.side(to) == Some(Location::Device);
        let is_plain_upload = is_upload && space(to) == Some(Space::Device);
        let waits = match (self.side(from), self.side(to)) {
            _ if self.is_pageable(to) => true,
            (Some(Location::Host), Some(Location::Host)) => !is_async || self.is_pageable(from),
            _ if is_async || is_plain_upload => false,
            _ => [space(from), space(to)] != [Some(Space::Device); 2],
        };
        let before = self.order.before(stream);
        // Pageable memory is staged before the call returns, so the host may reuse it at once.
        let mut contents = match is_upload && !waits {
            true => self.load(from, bytes, Agent::Host, &self.order.host.clone()),
            false => self.load(from, bytes, Agent::Driver, &before),
        };
        if is_async && bytes <= INLINE_UPLOAD_BYTES && self.side(to) == Some(Location::Device) && !is_upload {
            contents = self.early_upload(from, bytes, stream).unwrap_or(contents);
        }
        // Copying a partly filled array is common and harmless, until the rest is used.
        if self.store.uninitialized(&contents).map(|(part, _)| part.end - part.start).sum::<i64>() == bytes as i64 {
            let dtype = self.dtype(None, &[from]).unwrap_or(Type::Number(crate::array::DType::U8));
            self.check_initialized(from, &contents, dtype, Agent::Driver);
        }
        if from.allocation() == to.allocation()
            && from.offset() != to.offset()
            && !intersection(&from.range(bytes), &to.range(bytes)).is_empty()
            && !self.verdict.is_void()
        {
            let message = format!(
                "The {bytes} bytes at `{}` overlap those at `{}`. A copy moves its parts in no set order, so the result is undefined.",
                from.text, to.text
            );
            self.error(DataRace, message, "Copy through a second buffer.");
            contents = Snapshot::new();
        }
        let has_pointers = self.store.pointers(&contents).next().is_some();
        self.stage(to, bytes, contents, Agent::Driver, &before);
        let was_idle = self.order.host.covers(&before);
        self.commit(Some(stream));
        if self.verdict.is_void() {
            return;
        }
        if is_plain_upload && !is_async && bytes > INLINE_UPLOAD_BYTES {
            // The call waits for the stream, but returns while the last of the data is still on its way.
            self.order.wait_until(&before);
        } else if waits || (is_plain_upload && !is_async && was_idle && !has_pointers) {
            self.order.wait_for(stream);
        }
    }

    /// The driver reads a small pinned upload's source at once if its own stream is empty, and overlooks the order
    /// between the default stream and the blocking ones. Gives the contents if that could matter.
    fn early_upload(&mut self, from: &Target, bytes: u64, stream: StreamId) -> Option<Snapshot> {
        let id = from.allocation().filter(|_| self.side(from) == Some(Location::Host) && !self.verdict.is_void())?;
        let (contents, racing) = self.seen_after(id, &from.range(bytes), &self.order.own(stream));
        let (_, writer) = racing.first()?;
        let (step, queued_on) = (writer.step, self.order.describe(writer.stream));
        let message = format!(
            "This upload reads `{}`, which step {step} writes on {queued_on}. The default stream's ordering should cover that, but drivers have been seen to read a small pinned source as soon as the copy is queued, and send the old values.",
            from.text
        );
        self.warning(
            MissingSync,
            Subject::Step(step),
            message,
            format!("Queue both on the same stream, or `sync` {queued_on} first."),
        );
        Some(contents)
    }

    pub(super) fn memset(&mut self, step: &Memset) -> Result<Action> {
        let to = self.resolve_on_host("to", &step.to.0)?;
        let bytes = self.byte_count(step.len, step.bytes, step.dtype, &[&to])?;
        if bytes > 0 {
            if self.is_pageable(&to) && self.allocation_of(&to).is_some_and(|allocation| allocation.life == Life::Live)
            {
                self.verdict.fail(
                    INVALID_VALUE,
                    if self.platform.pageable_access == Some(true) { Odds::Likely } else { Odds::Certain },
                );
                let message = format!(
                    "cudaMemset runs on the GPU, but `{}` is ordinary host memory. The driver refuses, and nothing is set.",
                    to.text
                );
                self.error(
                    DeviceAccessToHostMemory,
                    message,
                    "Use a `write` with `fill` (plain memset) for host memory.",
                );
            }
            self.check_access(&to, bytes, None, Agent::Driver, Intent::Write);
            // CUDA rules this out as it does a copy, but the driver usually lets it pass.
            if self
                .allocation_of(&to)
                .is_some_and(|allocation| allocation.space == Space::Heap && allocation.life == Life::Live)
            {
                self.verdict.may_also_be.extend(self.verdict.failure.take());
                self.verdict.ends_claims = true;
            }
            self.check_bytewise(&to, step);
            if step.bytes.is_some() && !self.verdict.is_void() {
                self.check_short(bytes, &[&to], "memset");
            }
            let contents = self.store.make(Recipe::Bytes(vec![step.value as u8]), bytes as i64);
            self.stage(&to, bytes, contents, Agent::Driver, &self.order.before(0));
            self.commit(Some(0));
            // On device or managed memory, a memset returns before it has run.
            if self.side(&to) == Some(Location::Host) && !self.verdict.is_void() {
                self.order.wait_for(0);
            }
        }
        Ok(Action::Memset { to: step.to.0.clone(), value: step.value, bytes })
    }

    fn check_bytewise(&mut self, to: &Target, step: &Memset) {
        let Ok(Type::Number(dtype)) = self.dtype(step.dtype, &[to]) else { return };
        let (value, byte) = (step.value, step.value as u8);
        let result = Scalar::from_bytes(dtype, &[byte; 8]);
        // All zeros and all ones are the two patterns that people set on purpose.
        if !(-128..=255).contains(&value)
            || (dtype.size() > 1 && byte != 0 && (byte != 0xff || (dtype.is_float() && value < 0)))
        {
            let message = format!(
                "A memset fills bytes, not elements. Every byte of `{}` becomes {byte:#04x}, so each {dtype} reads {result}, not {value}.",
                to.text
            );
            self.warning(
                MemsetIsBytewise,
                Subject::Step(self.step),
                message,
                format!("To set each element to {value}, use the `fill` kernel. Keep memset for zero."),
            );
        }
    }

    pub(super) fn bind(&mut self, step: &Bind) -> Result<Action> {
        let symbol = self.symbol(&step.symbol.0)?;
        if self.allocation_of(&symbol).is_some_and(|variable| variable.bytes != 8) {
            return Err(Error::invalid(
                "symbol",
                format!("`{}` is not the size of a pointer; use `copy` to set it", symbol.text),
            ));
        }
        let value = self.resolve_on_host("value", &step.value.0)?.value;
        let contents = value.map(|value| self.store.make(Recipe::Pointers(vec![value]), 8)).unwrap_or_default();
        self.stage(&symbol, 8, contents, Agent::Driver, &self.order.before(0));
        self.commit(Some(0));
        Ok(Action::Bind { symbol: step.symbol.0.clone(), value: step.value.0.clone() })
    }
}
