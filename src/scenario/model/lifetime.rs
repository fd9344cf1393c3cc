//! Allocating, freeing, pinning and prefetching.

use super::allocation::{Allocation, Life, deallocator};
use super::contents::Recipe;
use super::fate::{ALREADY_REGISTERED, INVALID_VALUE, NOT_REGISTERED, Odds};
use super::pointers::{PointerValue, Target, Variable};
use super::{Model, Result, Subject};
use crate::array::DType;
use crate::backend::Location;
use crate::scenario::finding::FindingKind::*;
use crate::scenario::plan::{Action, Space, Type};
use crate::scenario::syntax::{Alloc, Free, Prefetch, Register, Unregister};
use crate::scenario::{Error, limits};

/// The driver's default, which a scenario cannot change.
const HEAP_BYTES: u64 = 8 << 20;

impl Model {
    pub(super) fn alloc(&mut self, step: &Alloc) -> Result<Action> {
        let (name, space) = (&step.name.0, step.space);
        let (field, dtype, bytes) = match (step.len, step.bytes) {
            (Some(len), None) => {
                let dtype = step.dtype.unwrap_or(Type::Number(DType::F64));
                ("len", Some(dtype), len.saturating_mul(dtype.size()))
            }
            (None, Some(bytes)) => ("bytes", step.dtype, bytes),
            _ => return Err(Error::invalid("len", "give exactly one of `len` and `bytes`")),
        };
        self.totals.allocated_bytes =
            limits::ALLOCATED.check(field, self.totals.allocated_bytes.saturating_add(bytes))?;
        if space == Space::Managed {
            self.totals.managed_bytes = limits::MANAGED.check(field, self.totals.managed_bytes + bytes)?;
        }
        let id = self.allocations.len();
        let mut allocation = Allocation::new(name, space, dtype, bytes, Some(self.step));
        if self.guards_allocations && space == Space::Device {
            self.totals.guarded_allocations = limits::GUARDED.check("space", self.totals.guarded_allocations + 1)?;
            allocation.is_guarded = true;
        }
        let residue = self.residue(&allocation);
        allocation.contents.extend(self.store.make(Recipe::Uninitialized { origin: id, residue }, allocation.bytes));
        allocation.is_doubtful = space != Space::Host && self.fate.fault().is_some();
        allocation.has_failed = space != Space::Host && self.fate.stops(&self.order.host);
        self.verdict.calls_cuda = space != Space::Host;
        match space {
            Space::Host => {}
            Space::Heap => self.alloc_on_heap(&mut allocation),
            _ if bytes == 0 => {
                allocation.life = Life::Null;
                self.verdict.fail(INVALID_VALUE, if space == Space::Pinned { Odds::Possible } else { Odds::Likely });
                let message = format!(
                    "This asks for 0 bytes. The driver refuses, the runtime API succeeds, and either way `{name}` is null."
                );
                self.warning(
                    NullPointer,
                    Subject::Step(self.step),
                    message,
                    "Allocate at least one element, or skip the empty case.",
                );
            }
            _ => self.totals.last_driver_alloc = Some(self.step),
        }
        self.allocations.push(allocation);

        if let Some(Variable { value: Some(old), is_unused_copy }) = self.variables.get(name) {
            self.lost.note_repointed(*old, id, *is_unused_copy);
        }
        let value = Some(PointerValue { allocation: Some(id), ..self.null() });
        self.set_variable(name, Variable { value, is_unused_copy: false });
        Ok(Action::Alloc { name: name.clone(), space, dtype, bytes })
    }

    /// The driver usually hands a freed block out again as it was, while another allocation keeps its page mapped.
    fn residue(&mut self, fresh: &Allocation) -> super::contents::Snapshot {
        match self.totals.freed_device_memory.last().map(|&id| (id, &self.allocations[id])) {
            Some((id, old))
                if fresh.space == Space::Device
                    && old.padded_bytes() == fresh.padded_bytes()
                    && self.has_live_neighbour(id) =>
            {
                self.store.snapshot(&old.contents, &(0..fresh.bytes))
            }
            _ => Vec::new(),
        }
    }

    fn alloc_on_heap(&mut self, allocation: &mut Allocation) {
        self.order.wait_for_all();
        let (bytes, used) = (allocation.bytes as u64, self.totals.live_heap_bytes);
        if used + bytes < HEAP_BYTES {
            self.totals.live_heap_bytes += bytes;
            // How much the heap keeps for its records, and how it fragments, is not documented.
            self.verdict.ends_claims |= bytes == 0 || used + bytes > HEAP_BYTES / 4 * 3;
            return;
        }
        allocation.life = Life::Null;
        let in_use = if used > 0 { format!(", and {used} of them are in use") } else { String::new() };
        let message = format!(
            "`new` in a kernel asks for {bytes} bytes, but the device heap has only {HEAP_BYTES} (8 MiB), however large the GPU is{in_use}. It returns null with no error, so `{}` is null.",
            allocation.name
        );
        let fix = "Allocate large arrays from the host, as device memory. Or raise cudaLimitMallocHeapSize before the first kernel, and test what `new` returns.";
        self.error(HeapExhausted, message, fix);
    }

    pub(super) fn free(&mut self, step: &Free) -> Result<Action> {
        let target = self.resolve_on_host("pointer", &step.pointer.0)?;
        let with =
            step.r#as.or(self.allocation_of(&target).map(|allocation| allocation.space)).unwrap_or(Space::Device);
        self.verdict.calls_cuda = with != Space::Host;
        let live = target.allocation().filter(|&id| self.allocations[id].life != Life::Null);
        match live {
            _ if target.value.is_none() && with == Space::Heap => self.refuse_free(&target, with, false),
            _ if target.value.is_none() => {
                self.through_unknown(|| format!("where `{}` points is not known", target.text))
            }
            _ if self.verdict.is_void() => {}
            Some(id) => self.free_allocation(&target, id, with),
            None if target.offset() == 0 => {}
            None => {
                self.refuse_free(&target, with, false);
                self.error(
                    InvalidFree,
                    format!("`{}` is not an address that any allocator returned.", target.text),
                    "Free the pointer that the allocation gave.",
                );
            }
        }
        if with == Space::Heap && !self.verdict.is_void() {
            self.order.wait_for_all();
        }
        Ok(Action::Free { pointer: step.pointer.0.clone(), deallocator: with })
    }

    fn free_allocation(&mut self, target: &Target, id: usize, with: Space) {
        let (allocation, text) = (&self.allocations[id], &target.text);
        let (space, name) = (allocation.space, allocation.name.clone());
        if let Life::FreedAt(first) = allocation.life {
            let maybe_reused = self.totals.last_driver_alloc.is_some_and(|step| step > first);
            let risk = if maybe_reused {
                "A later allocation may have the same address, and then this frees that one."
            } else {
                "Had a later allocation taken the same address, this would free that one."
            };
            self.refuse_free(target, with, maybe_reused);
            let message = format!("Step {first} already freed `{text}`. Freeing does not change the pointer. {risk}");
            return self.error(
                DoubleFree,
                message,
                "Free each allocation once. Setting the pointer to null afterwards makes a second free harmless.",
            );
        }
        if deallocator(with) != deallocator(space) {
            let message = format!(
                "`{text}` points to {allocation}, which needs {}, but this step uses {}. The memory stays allocated.",
                deallocator(space),
                deallocator(with)
            );
            self.refuse_free(target, with, false);
            return self.error(InvalidFree, message, format!("Use {}, which is `as: {space}`.", deallocator(space)));
        }
        if target.offset() != 0 {
            let message = format!(
                "`{text}` is {} bytes from the start of {allocation}. Only the very pointer that was allocated can be freed.",
                target.offset()
            );
            self.refuse_free(target, with, !(0..allocation.bytes).contains(&target.offset()));
            return self.error(InvalidFree, message, format!("Free `{name}` itself, with no offset."));
        }
        match space {
            Space::Host => self.check_host_free(id),
            Space::Heap => self.totals.live_heap_bytes -= allocation.bytes as u64,
            // The driver waits for the device before it unmaps anything.
            _ => self.order.wait_for_all(),
        }
        if space == Space::Device {
            self.totals.freed_device_memory.push(id);
        }
        self.allocations[id].life = Life::FreedAt(self.step);
    }

    fn check_host_free(&mut self, id: usize) {
        let allocation = &self.allocations[id];
        let name = &allocation.name;
        if let Some(ticket) = allocation.pending.any(&self.order.host) {
            let message = format!(
                "The host frees `{name}` while step {} may still be using it. Unlike cudaFree, free does not wait for the GPU.",
                ticket.step
            );
            self.error(MissingSync, message, "Add a `sync` before the free.");
        } else if let Some((_, registered)) = allocation.registered.first() {
            let message = format!(
                "`{name}` is freed while still pinned by step {registered}. The pages stay locked, and a later allocation at this address cannot be registered."
            );
            let fix = format!("Unregister `{name}` before freeing it.");
            self.warning(InvalidFree, Subject::Step(self.step), message, fix);
        }
    }

    /// The driver checks what it is given. `free` and `delete` trust it, and would corrupt their own records.
    fn refuse_free(&mut self, target: &Target, with: Space, may_hit_another: bool) {
        if matches!(with, Space::Host | Space::Heap) {
            self.verdict.withhold(|| {
                format!("{} would take the bytes around `{}` for its own records", deallocator(with), target.text)
            });
        } else {
            self.verdict.fail(INVALID_VALUE, if may_hit_another { Odds::Likely } else { Odds::Certain });
            self.verdict.ends_claims |= may_hit_another;
        }
    }

    pub(super) fn register(&mut self, step: &Register) -> Result<Action> {
        let target = self.resolve_on_host("pointer", &step.pointer.0)?;
        let bytes = self.rest(&target, 1).unwrap_or(1);
        if let Some(id) = self.live_allocation(&target) {
            let (allocation, text, range) = (&self.allocations[id], &target.text, target.range(bytes));
            if allocation.space != Space::Host {
                let message = format!(
                    "`{text}` points to {allocation}, which CUDA already knows. Only ordinary host memory can be registered."
                );
                self.verdict.fail(INVALID_VALUE, Odds::Certain);
                self.verdict.fail(ALREADY_REGISTERED, Odds::Possible);
                self.error(AlreadyRegistered, message, "Drop this step: kernels can use that memory as it is.");
            } else if let Some((_, first)) = allocation.registered.first() {
                let message = format!(
                    "Step {first} already registered this part of `{}`. Registrations cannot overlap, and are not counted.",
                    allocation.name
                );
                self.verdict.fail(ALREADY_REGISTERED, Odds::Certain);
                self.error(AlreadyRegistered, message, "Register it once, or unregister it first.");
            } else {
                self.allocations[id].registered.push((range, self.step));
            }
        }
        Ok(Action::Register { pointer: step.pointer.0.clone(), bytes })
    }

    pub(super) fn unregister(&mut self, step: &Unregister) -> Result<Action> {
        let target = self.resolve_on_host("pointer", &step.pointer.0)?;
        let is_registered =
            |allocation: &Allocation| allocation.registered.iter().any(|(range, _)| range.start == target.offset());
        if let Some(id) =
            target.allocation().filter(|&id| is_registered(&self.allocations[id]) && !self.verdict.is_void())
        {
            if let Some(ticket) = self.allocations[id].pending.any(&self.order.host) {
                let message = format!(
                    "`{}` is unregistered while step {} may still be using it, and CUDA does not promise to wait.",
                    target.text, ticket.step
                );
                self.verdict.ends_claims = true;
                self.error(MissingSync, message, "Add a `sync` before this step.");
            }
            self.allocations[id].registered.clear();
        } else if let Some(id) = self.live_allocation(&target) {
            let is_unknown_to_cuda = self.allocations[id].is_pageable_at(target.offset());
            self.verdict.fail(if is_unknown_to_cuda { NOT_REGISTERED } else { INVALID_VALUE }, Odds::Certain);
            self.verdict.may_also_be.extend([NOT_REGISTERED, INVALID_VALUE]);
            let message =
                format!("`{}` is not the start of registered memory, so there is nothing to unregister.", target.text);
            self.error(InvalidFree, message, "Unregister the very pointer that was registered, once.");
        }
        self.verdict.may_also_be.extend(self.verdict.failure.map(|_| NOT_REGISTERED));
        Ok(Action::Unregister { pointer: step.pointer.0.clone() })
    }

    pub(super) fn prefetch(&mut self, step: &Prefetch) -> Result<Action> {
        let target = self.resolve_on_host("pointer", &step.pointer.0)?;
        let ((stream_id, stream), bytes) = (self.stream(&step.stream)?, self.rest(&target, 1).unwrap_or(1));
        match self.live_allocation(&target).map(|id| &self.allocations[id]) {
            Some(allocation) if allocation.space == Space::Managed && self.platform.concurrent_managed_access => {
                self.commit(Some(stream_id))
            }
            Some(allocation) if allocation.space == Space::Host && self.platform.pageable_access == Some(true) => {
                self.commit(Some(stream_id))
            }
            Some(allocation) if allocation.space == Space::Managed => {
                self.verdict.fail("CUDA_ERROR_INVALID_DEVICE", Odds::Likely)
            }
            Some(allocation) => {
                let message =
                    format!("`{}` points to {allocation}. Only managed memory can be prefetched.", target.text);
                let may_work = allocation.space == Space::Host && self.platform.pageable_access.is_none();
                self.verdict.fail(INVALID_VALUE, if may_work { Odds::Likely } else { Odds::Certain });
                self.error(NotManaged, message, "Allocate it as managed memory, or move the data with a copy.");
            }
            None => {}
        }
        Ok(Action::Prefetch { pointer: step.pointer.0.clone(), bytes, to: step.to.unwrap_or(Location::Device), stream })
    }

    /// For calls that name memory without touching it. Anything but the inside of a live allocation is reported.
    fn live_allocation(&mut self, target: &Target) -> Option<usize> {
        let text = &target.text;
        let (kind, what) = match self.allocation_of(target) {
            _ if self.verdict.is_void() => return None,
            _ if target.value.is_none() => (None, "is not known".to_owned()),
            None => (Some(NullPointer), "is null or was never set".into()),
            Some(Allocation { life: Life::Null, .. }) => (None, "is null".into()),
            Some(Allocation { life: Life::FreedAt(step), .. }) => {
                (Some(UseAfterFree), format!("was freed by step {step}"))
            }
            Some(allocation) if !allocation.holds(&target.range(1)) => {
                (Some(OutOfBounds), format!("is outside {allocation}"))
            }
            Some(_) => return target.allocation(),
        };
        if target.value.is_some_and(|value| value.offset == 0) && kind.is_none_or(|kind| kind == NullPointer) {
            self.verdict.fail(INVALID_VALUE, Odds::Certain);
        } else {
            self.verdict.withhold(|| format!("`{text}` {what}"));
        }
        if let Some(kind) = kind {
            self.error(
                kind,
                format!("`{text}` {what}, so this step has no memory to act on."),
                "Pass a pointer into a live allocation.",
            );
        }
        None
    }
}
