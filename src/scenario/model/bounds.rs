//! Accesses outside their allocation: what they usually hit, and whether anything notices.

use std::ops::Range;

use super::access::{Access, Agent, Intent};
use super::allocation::Life;
use super::fate::{ILLEGAL_ADDRESS, INVALID_VALUE, Odds, SEGFAULT};
use super::{Model, Subject};
use crate::scenario::finding::FindingKind::OutOfBounds;
use crate::scenario::plan::{HOST_GUARD_BYTES, Space};
use crate::scenario::report::{NOT_RUN, OK};

/// Small allocations share mapped blocks of this size, so an overrun that stays this near seldom faults.
const BLOCK_BYTES: i64 = 2 << 20;

impl Model {
    pub(super) fn check_bounds(&mut self, access: &Access, id: usize) {
        let allocation = &self.allocations[id];
        if allocation.holds(&access.range) {
            return;
        }
        let (Range { start, end }, text, space) = (access.range.clone(), &access.target.text, allocation.space);
        let extent = match access.dtype.map(|dtype| dtype.size() as i64).filter(|size| start % size == 0) {
            Some(size) if end - start == size => format!("element {}", start / size),
            Some(size) => format!("elements {} to {}", start / size, end / size - 1),
            None => format!("bytes {start} to {}", end - 1),
        };
        let what = format!("{} {extent} of `{}`, which has {}.", access.doing(), allocation.name, allocation.size());
        let in_slack = start >= 0 && end <= allocation.padded_bytes();
        let starts_inside = (0..allocation.bytes).contains(&start);
        let distance = (-start).max(end - allocation.padded_bytes());

        let effect = match (access.agent, space) {
            (Agent::Driver, _) if starts_inside && !allocation.is_pageable_at(start) => {
                self.verdict.fail(INVALID_VALUE, if allocation.is_guarded { Odds::Likely } else { Odds::Certain });
                "The driver knows the allocation's size, so it refuses and writes nothing.".into()
            }
            (Agent::Driver, Space::Device) => {
                self.verdict.fail(INVALID_VALUE, Odds::Likely);
                self.verdict.may_also_be.extend([NOT_RUN, SEGFAULT]);
                self.verdict.ends_claims = true;
                "The driver refuses, unless the address happens to lie in another allocation.".into()
            }
            (Agent::Host | Agent::Driver, Space::Host) => {
                self.check_host_overrun(access, id);
                self.verdict.fail(SEGFAULT, if in_slack { Odds::Possible } else { Odds::Likely });
                "Nothing checks host memory: this corrupts or reads whatever lies there, or crashes.".into()
            }
            (Agent::Kernel, _) if in_slack => {
                self.verdict.fault(ILLEGAL_ADDRESS, Odds::Possible);
                format!(
                    "There is usually no error, because the allocation is padded to {} bytes, so the bug stays hidden until the sizes change.",
                    allocation.padded_bytes()
                )
            }
            (Agent::Kernel, Space::Device | Space::Heap) => {
                let is_near = !(allocation.is_guarded && start >= 0)
                    && distance < BLOCK_BYTES / 2
                    && allocation.bytes <= BLOCK_BYTES / 2;
                self.stray_kernel(access, if is_near { Odds::Possible } else { Odds::Likely });
                if access.intent == Intent::Write {
                    self.spoil(|other| other.step.is_none_or(|_| other.space != Space::Host));
                    self.verdict.ends_claims |= space == Space::Heap;
                }
                match self.neighbour_at(id, end - 1) {
                    Some((other, _)) => format!("The GPU checks pages and not allocations, so there is no error, and it most likely lands in {}.", self.allocations[other]),
                    None => "The GPU checks pages and not allocations: this hits whatever lies there, and faults only if nothing does.".into(),
                }
            }
            (Agent::Host, _) if in_slack => {
                self.verdict.fail(SEGFAULT, Odds::Possible);
                "Nothing checks this, so there is usually no error.".into()
            }
            _ => {
                self.verdict.withhold(|| format!("it goes outside `{text}`"));
                "That hits whatever lies there.".into()
            }
        };
        let fix = match access.agent {
            Agent::Kernel => {
                "Keep every index inside the allocation: test `if (i < len)` in the kernel, and check `len` and the pointer's offset."
            }
            _ => {
                "Make the size and the offset fit the allocation. Offsets and `bytes` count bytes; `len` counts elements."
            }
        };
        let allocation = &self.allocations[id];
        let fix = match access
            .dtype
            .map(|dtype| dtype.size() as i64)
            .filter(|&size| size > 1 && end == allocation.bytes * size)
        {
            Some(size) => format!(
                "`{}` was allocated with the number of elements as its size in bytes. Multiply that by {size}.",
                allocation.name
            ),
            None => fix.into(),
        };
        self.error_once(OutOfBounds, Subject::Overrun(id, end), format!("{what} {effect}"), fix);
    }

    /// The guard pages catch a near miss. Past them lies the runner's own memory.
    pub(super) fn check_host_overrun(&mut self, access: &Access, id: usize) {
        if access.range.start < -HOST_GUARD_BYTES
            || access.range.end > self.allocations[id].padded_bytes() + HOST_GUARD_BYTES
        {
            self.verdict.withhold(|| format!("it goes past the guard pages around `{}`", access.target.text));
        }
    }

    /// A kernel outside all live allocations. The runner looks at what is really there before it launches.
    pub(super) fn stray_kernel(&mut self, access: &Access, odds: Odds) {
        if self.platform.pageable_access == Some(true) {
            self.verdict.withhold(|| {
                format!("it goes outside `{}` on a system where kernels reach host memory", access.target.text)
            });
        }
        self.verdict.fault(ILLEGAL_ADDRESS, odds);
        self.verdict.may_also_be.extend([NOT_RUN, OK]);
    }

    /// The allocation that usually lies `offset` bytes past the start of `id`, and where it starts.
    /// Until something is freed, the driver packs small device allocations in order.
    pub(super) fn neighbour_at(&self, id: usize, offset: i64) -> Option<(usize, i64)> {
        if self.guards_allocations
            || !self.totals.freed_device_memory.is_empty()
            || self.allocations[id].space != Space::Device
        {
            return None;
        }
        let mut start = 0;
        for (other, allocation) in
            self.allocations.iter().enumerate().skip(id).take(64).filter(|(_, other)| other.space == Space::Device)
        {
            if allocation.bytes > BLOCK_BYTES / 2 {
                break;
            }
            if other != id && (start..start + allocation.padded_bytes()).contains(&offset) {
                return Some((other, start));
            }
            start += allocation.padded_bytes();
        }
        None
    }

    pub(super) fn has_live_neighbour(&self, id: usize) -> bool {
        let is_small = |other: usize| {
            !self.guards_allocations
                && self.allocations[other].bytes <= BLOCK_BYTES / 2
                && self.allocations[other].step.is_some()
        };
        let nearby = id.saturating_sub(64)..self.allocations.len().min(id + 64);
        is_small(id)
            && nearby.into_iter().any(|other| {
                is_small(other)
                    && self.allocations[other].space == Space::Device
                    && self.allocations[other].life == Life::Live
            })
    }
}
