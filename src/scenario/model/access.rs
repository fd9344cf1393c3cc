//! May this agent touch these bytes? Every load, store and copy passes through here, to be checked for null, lifetime,
//! space and alignment, and then through `bounds`.

use std::ops::Range;

use super::allocation::Life;
use super::contents::Snapshot;
use super::fate::{BUS_ERROR, ILLEGAL_ADDRESS, INVALID_VALUE, MISALIGNED_ADDRESS, Odds, SEGFAULT};
use super::pointers::{PointerValue, Target};
use super::{Model, Subject};
use crate::scenario::finding::FindingKind::*;
use crate::scenario::plan::{MULTIPLIER, Reach, Space, Type};
use crate::scenario::report::NOT_RUN;

/// No process has anything mapped this low.
const NULL_PAGE: Range<i64> = 0..1 << 16;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Agent {
    Host,
    Kernel,
    /// A copy or a memset.
    Driver,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Intent {
    Read,
    Write,
}

impl Agent {
    pub fn subject(self) -> &'static str {
        match self {
            Self::Host => "The host",
            Self::Kernel => "The kernel",
            Self::Driver => "The call",
        }
    }
}

pub struct Access<'a> {
    pub target: &'a Target,
    pub range: Range<i64>,
    pub dtype: Option<Type>,
    pub agent: Agent,
    pub intent: Intent,
}

impl Access<'_> {
    /// As in "The kernel writes".
    pub fn doing(&self) -> String {
        format!("{} {}", self.agent.subject(), if self.intent == Intent::Read { "reads" } else { "writes" })
    }
}

impl Model {
    pub(super) fn check_access(
        &mut self,
        target: &Target,
        bytes: u64,
        dtype: Option<Type>,
        agent: Agent,
        intent: Intent,
    ) {
        if bytes == 0 {
            return;
        }
        let Some(value) = target.value else {
            return self.through_unknown(|| format!("where `{}` points is not known", target.text));
        };
        let access = Access { target, range: target.range(bytes), dtype, agent, intent };
        self.note_use(target, intent);
        let allocation = value.allocation.map(|id| &self.allocations[id]);
        if agent == Agent::Kernel && allocation.is_none_or(|allocation| allocation.step.is_some()) {
            self.reach.push(Reach {
                allocation: allocation.and_then(|allocation| allocation.step),
                bytes: access.range.clone(),
            });
        }
        match value.allocation.map(|id| (id, self.allocations[id].life)) {
            None | Some((_, Life::Null)) => self.through_null(&access, value),
            Some((id, Life::FreedAt(freed))) => self.after_free(&access, id, freed),
            Some((id, Life::Live)) => {
                if self.check_space(&access, id) {
                    self.check_bounds(&access, id);
                }
            }
        }
        self.check_alignment(&access);
    }

    /// Only a user's kernel has good reason to make a pointer that the model does not know. Such a scenario runs
    /// confined, and its runner still checks the real address.
    pub(super) fn through_unknown(&mut self, because: impl FnOnce() -> String) {
        if !self.opaque.is_empty() {
            self.fate.is_undefined = true;
        // A kernel that faults at the load itself never gets a value to follow.
        } else if self.verdict.fault.is_none_or(|(_, odds)| odds < Odds::Certain) {
            self.verdict.withhold(because);
        }
    }

    fn through_null(&mut self, access: &Access, value: PointerValue) {
        match access.agent {
            _ if !NULL_PAGE.contains(&access.range.start) && value.allocation.is_none() => {
                self.verdict.withhold(|| format!("`{}` is an address made up from null", access.target.text));
            }
            Agent::Host => self.verdict.fail(SEGFAULT, Odds::Certain),
            Agent::Kernel => self.verdict.fault(ILLEGAL_ADDRESS, Odds::Certain),
            Agent::Driver if access.range.start == 0 => self.verdict.fail(INVALID_VALUE, Odds::Certain),
            // The driver takes any other address that it does not know for host memory.
            Agent::Driver => {
                self.verdict.fail(INVALID_VALUE, Odds::Likely);
                self.verdict.fail(SEGFAULT, Odds::Possible);
            }
        }
        // An allocation that gave null, or a pointer that was re-pointed, is the real cause.
        if value.allocation.is_some() || self.blame_repointing(value.lineage, access.target) {
            return;
        }
        let effect = match access.agent {
            Agent::Host => "The process crashes.",
            Agent::Kernel => {
                "The launch itself succeeds. The fault surfaces at the next call that waits, and every CUDA call after that fails too."
            }
            Agent::Driver => "It fails, and nothing is written.",
        };
        let (text, doing) = (&access.target.text, access.doing());
        let (message, fix) = if text == MULTIPLIER && !self.variables.contains_key(text) {
            (
                format!(
                    "{doing} through the __device__ pointer `{text}`, which is null. It lives on the device, so allocating memory or setting a pointer on the host does not change it. {effect}"
                ),
                format!(
                    "Copy the allocation's address into it before the launch: a `bind` step, or cudaMemcpyToSymbol({text}, &pointer, sizeof pointer)."
                ),
            )
        } else {
            (
                format!("{doing} through `{text}`, which is null or was never set. {effect}"),
                format!("Point `{text}` at an allocation before this step."),
            )
        };
        self.error_once(NullPointer, Subject::Lineage(value.lineage), message, fix);
    }

    fn after_free(&mut self, access: &Access, id: usize, freed: usize) {
        let (space, text) = (self.allocations[id].space, &access.target.text);
        let maybe_reused = self.totals.last_driver_alloc.is_some_and(|step| step > freed);
        let effect = match (access.agent, space) {
            (_, Space::Host) => {
                if self.check_space(access, id) {
                    self.check_host_overrun(access, id);
                }
                self.verdict.fail(SEGFAULT, Odds::Possible);
                "It often seems to work, until the allocator hands the memory out again."
            }
            (Agent::Kernel, Space::Device | Space::Heap) => {
                let has_neighbour = space == Space::Heap || self.has_live_neighbour(id) || maybe_reused;
                self.stray_kernel(access, if has_neighbour { Odds::Possible } else { Odds::Likely });
                if access.intent == Intent::Write {
                    self.spoil(|other| other.step > Some(freed) || (space == Space::Heap && other.space == space));
                    // It may have overwritten the heap's own records.
                    self.verdict.ends_claims |= space == Space::Heap;
                }
                "While the page stays mapped there is no error, and the old values are often still there, until a later allocation takes the same address."
            }
            (Agent::Driver, Space::Device | Space::Heap) => {
                self.verdict.fail(INVALID_VALUE, if maybe_reused { Odds::Likely } else { Odds::Certain });
                self.verdict.may_also_be.extend([NOT_RUN, SEGFAULT]);
                self.verdict.ends_claims |= maybe_reused;
                "The driver refuses, unless a later allocation has taken the same address."
            }
            _ => {
                self.verdict.withhold(|| format!("`{text}` was freed, and its address may have been reused"));
                "The address may be unmapped by now, or belong to something else."
            }
        };
        let message = format!(
            "{} `{text}`, which step {freed} freed. Freeing does not change the pointer. {effect}",
            access.doing()
        );
        self.error_once(
            UseAfterFree,
            Subject::Allocation(id),
            message,
            format!("Move the free of step {freed} after the last use of `{text}`."),
        );
    }

    /// False if the agent cannot reach this memory at all.
    fn check_space(&mut self, access: &Access, id: usize) -> bool {
        let allocation = &self.allocations[id];
        let (text, doing, space) = (&access.target.text, access.doing(), allocation.space);
        match (access.agent, space) {
            (Agent::Host, Space::Device | Space::Heap) => {
                let message = format!(
                    "{doing} through `{text}`, which points into {allocation}. That address means nothing to the CPU, so the process crashes with a segmentation fault."
                );
                let fix = match space {
                    Space::Heap => {
                        "Have a kernel store the values in ordinary device memory, and copy that to the host."
                    }
                    _ => {
                        "Do the work in a kernel, and copy the results to host memory before reading them. Or allocate it as managed memory."
                    }
                };
                if (0..allocation.padded_bytes()).contains(&access.range.start) {
                    self.verdict.fail(SEGFAULT, Odds::Certain);
                } else {
                    self.verdict.withhold(|| format!("`{text}` is outside its allocation"));
                }
                self.error_once(HostAccessToDeviceMemory, Subject::Allocation(id), message, fix);
                false
            }
            (Agent::Driver, Space::Heap) => {
                let message = format!(
                    "`{text}` points into {allocation}, which `new` made inside a kernel. Later kernels may use that pointer, but no call from the host may: cudaMemcpy refuses it, and cudaMemset on it is undefined."
                );
                self.verdict.fail(INVALID_VALUE, Odds::Certain);
                self.error(
                    HeapPointerInCopy,
                    message,
                    "Pass the pointer to a kernel that stores the values in ordinary device memory, and copy that.",
                );
                false
            }
            (Agent::Kernel, Space::Host) if allocation.is_pageable_at(access.range.start) => {
                let what = format!("{doing} through `{text}`, which points into {allocation}.");
                let fix = "Copy the data to device memory and pass that pointer. Or allocate it as managed or pinned memory, or register it.";
                if self.platform.pageable_access == Some(true) {
                    let message =
                        format!("{what} That works on this machine, which has HMM or ATS, but faults on most others.");
                    self.warning(DeviceAccessToHostMemory, Subject::Allocation(id), message, fix);
                    return true;
                }
                let has_pinned_pages = !allocation.registered.is_empty();
                let is_certain = self.platform.pageable_access.is_some() && !has_pinned_pages;
                let message = format!(
                    "{what} The GPU cannot reach ordinary host memory, unless the system has HMM or ATS. The launch succeeds, the kernel faults, and the error surfaces at the next call that waits."
                );
                self.verdict.fault(ILLEGAL_ADDRESS, if is_certain { Odds::Certain } else { Odds::Likely });
                self.check_host_overrun(access, id);
                self.error_once(DeviceAccessToHostMemory, Subject::Allocation(id), message, fix);
                false
            }
            (Agent::Host, _) if allocation.has_failed => {
                self.verdict.fail(SEGFAULT, Odds::Certain);
                false
            }
            (Agent::Host, Space::Managed) if !self.platform.concurrent_managed_access && !self.order.is_idle() => {
                let message = format!(
                    "{doing} the managed memory `{text}` while the GPU may be busy. This device lacks concurrent managed access, so that crashes even if no kernel uses `{text}`."
                );
                self.verdict.fail(SEGFAULT, Odds::Likely);
                self.error(MissingSync, message, "Add a `sync` (cudaDeviceSynchronize) before this step.");
                false
            }
            (Agent::Host, Space::Managed | Space::Pinned)
                if allocation.is_doubtful || (space == Space::Managed && self.fate.fault().is_some()) =>
            {
                self.verdict.may_also_be.extend([SEGFAULT, BUS_ERROR]);
                true
            }
            _ => true,
        }
    }

    fn check_alignment(&mut self, access: &Access) {
        let Some(dtype) = access.dtype.filter(|dtype| access.range.start % dtype.size() as i64 != 0) else { return };
        let (size, text) = (dtype.size(), &access.target.text);
        let what = format!(
            "{} {dtype} at `{text}`, byte {} of its allocation, which is not a multiple of {size}.",
            access.doing(),
            access.range.start
        );
        let fix =
            format!("Keep offsets to multiples of {size}. They count bytes, so the second element is at +{size}.");
        if access.agent == Agent::Kernel {
            self.verdict.fault(MISALIGNED_ADDRESS, Odds::Certain);
            self.error(
                MisalignedAccess,
                format!(
                    "{what} A GPU cannot do that: the kernel faults, and every CUDA call after the next wait fails."
                ),
                fix,
            );
        } else {
            let message = format!("{what} Most CPUs allow it, but it is undefined in C++, and a kernel would fault.");
            self.warning(MisalignedAccess, Subject::Step(self.step), message, fix);
        }
    }

    pub(super) fn check_initialized(&mut self, target: &Target, snapshot: &Snapshot, dtype: Type, agent: Agent) {
        let Some(id) =
            target.allocation().filter(|&id| self.allocations[id].life == Life::Live && !self.verdict.is_void())
        else {
            return;
        };
        let unwritten = self.store.uninitialized(snapshot).find(|(_, origin)| !self.allocations[*origin].is_excused);
        let Some((range, origin)) = unwritten.filter(|_| !self.allocations[id].is_excused) else { return };
        if let Some((step, bytes)) = self.allocations[origin].partial_copy {
            return self.blame_partial_copy(origin, step, bytes);
        }
        let size = dtype.size() as i64;
        let (first, last) = (range.start / size, (range.end - 1) / size);
        let elements = if first == last { format!("element {first}") } else { format!("elements {first} to {last}") };
        let source = &self.allocations[origin];
        let history = if origin == id {
            "nothing has written there since it was allocated".into()
        } else {
            format!("that came from {source}, where nothing had been written")
        };
        let message = format!(
            "{} reads {elements} at `{}`, but {history}. Fresh memory is not zero: it holds whatever was there before, which may be NaN.",
            agent.subject(),
            target.text
        );
        let fix = format!("Give `{}` its values first, with a write, a copy, a memset or a kernel.", source.name);
        self.error_once(UninitializedRead, Subject::Allocation(origin), message, fix);
        self.lost.note_uninitialized(origin, self.step);
    }
}
