//! A scenario may crash its process, but may not read or write that process's own memory. This decides, from a step's
//! mistakes, whether a runner must skip it. The runner checks again with the real addresses.

use std::ops::Range;

use crate::explain::{Scene, deallocator};
use crate::rules::{Access, AfterFree, AllocationId, Base, Context, Missing, Mistake, Overrun, Pointer, Space, Ticket};
use crate::scenario::plan::{HOST_GUARD_BYTES, StepId};

/// No process has anything mapped this low.
const NULL_PAGE: Range<i64> = 0..1 << 16;

#[derive(Debug, Clone, Copy)]
pub enum Verdict {
    Safe,
    /// It depends on the real addresses.
    RunnerDecides,
    Withheld(Danger),
}

#[derive(Debug, Clone, Copy)]
pub enum Danger {
    UnknownPlace(Pointer),
    UnknownStoredPointer { slot: Pointer },
    UnknownName(Pointer),
    MadeUpFromNull(Pointer),
    PastGuardPages(Pointer),
    StartsOutside(Pointer),
    GoesOutside(Pointer),
    StraysIntoHostMemory(Pointer),
    Freed(Pointer),
    NamesNoMemory(Pointer, Missing),
    CorruptsAllocator(Pointer, Space),
    OverwritesOwnPointer,
    OverwritesPointerOf(Ticket),
}

pub fn review(cuda: &Context, mistake: &Mistake) -> Verdict {
    let withheld_if = |is_dangerous, danger| if is_dangerous { Verdict::Withheld(danger) } else { Verdict::Safe };
    match *mistake {
        Mistake::NullPointer(Access { pointer, .. }) => withheld_if(
            pointer.place.base == Base::Null && !NULL_PAGE.contains(&pointer.place.offset),
            Danger::MadeUpFromNull(pointer),
        ),
        Mistake::HostAccessToDeviceMemory { access: Access { pointer, .. }, allocation } => withheld_if(
            !(0..cuda.allocations[allocation].padded_bytes()).contains(&pointer.place.offset),
            Danger::StartsOutside(pointer),
        ),
        Mistake::UseAfterFree { access, freed: allocation, then: AfterFree::StillInHostHeap, .. }
        | Mistake::DeviceAccessToHostMemory { access, allocation, works_here: false }
        | Mistake::OutOfBounds { access, allocation, then: Overrun::InHostMemory } => {
            withheld_if(passes_guard_pages(cuda, &access, allocation), Danger::PastGuardPages(access.pointer))
        }
        Mistake::UseAfterFree { access, then: AfterFree::StillMapped, .. }
        | Mistake::OutOfBounds { access, then: Overrun::InDeviceMemory { .. }, .. } => {
            if cuda.platform.kernels_reach_pageable_memory() {
                Verdict::Withheld(Danger::StraysIntoHostMemory(access.pointer))
            } else {
                Verdict::RunnerDecides
            }
        }
        Mistake::UseAfterFree { then: AfterFree::Refused, .. }
        | Mistake::OutOfBounds { then: Overrun::RefusedUnlessAllocated, .. } => Verdict::RunnerDecides,
        Mistake::UseAfterFree { access, then: AfterFree::Unknown, .. } => {
            Verdict::Withheld(Danger::Freed(access.pointer))
        }
        Mistake::OutOfBounds { access, then: Overrun::Unknown, .. } => {
            Verdict::Withheld(Danger::GoesOutside(access.pointer))
        }
        Mistake::BadFree { pointer, deallocator, .. } => {
            withheld_if(!deallocator.deallocator_checks_pointers(), Danger::CorruptsAllocator(pointer, deallocator))
        }
        Mistake::NoMemory { pointer, why } => {
            withheld_if(why != Missing::Null || pointer.place.offset != 0, Danger::NamesNoMemory(pointer, why))
        }
        Mistake::OverwritesFollowedPointer(_) => Verdict::Withheld(Danger::OverwritesOwnPointer),
        _ => Verdict::Safe,
    }
}

/// The guard pages catch a near miss. Past them lies the runner's own memory.
fn passes_guard_pages(cuda: &Context, access: &Access, id: AllocationId) -> bool {
    let range = access.range();
    range.start < -HOST_GUARD_BYTES || range.end > cuda.allocations[id].padded_bytes() + HOST_GUARD_BYTES
}

impl Danger {
    pub fn reason(self, scene: Scene) -> String {
        let text = |pointer: Pointer| &scene.names.operand(pointer.operand).text;
        let because = match self {
            Self::UnknownPlace(it) => format!("where `{}` points is not known", text(it)),
            Self::UnknownStoredPointer { slot } => {
                format!("what `{}` holds is not known to be one of the scenario's pointers", text(slot))
            }
            Self::UnknownName(it) => format!("`{}` is not known", text(it)),
            Self::MadeUpFromNull(it) => format!("`{}` is an address made up from null", text(it)),
            Self::NamesNoMemory(it, Missing::Null) => format!("`{}` is null or was never set", text(it)),
            Self::PastGuardPages(it) => format!("it goes past the guard pages around `{}`", text(it)),
            Self::StartsOutside(it) => format!("`{}` is outside its allocation", text(it)),
            Self::NamesNoMemory(it, Missing::Outside(id)) => format!("`{}` is outside {}", text(it), scene.memory(id)),
            Self::GoesOutside(it) => format!("it goes outside `{}`", text(it)),
            Self::StraysIntoHostMemory(it) => {
                format!("it goes outside `{}` on a system where kernels reach host memory", text(it))
            }
            Self::Freed(it) => format!("`{}` was freed, and its address may have been reused", text(it)),
            Self::NamesNoMemory(it, Missing::Freed(at)) => {
                format!("`{}` was freed by step {}", text(it), StepId::from(at))
            }
            Self::CorruptsAllocator(it, space) => {
                format!("{} would take the bytes around `{}` for its own records", deallocator(space), text(it))
            }
            Self::OverwritesOwnPointer => "it could overwrite a pointer while it follows it".into(),
            Self::OverwritesPointerOf(kernel) => format!(
                "it could change a pointer that the kernel of step {} has yet to follow",
                StepId::from(kernel.queued_at)
            ),
        };
        format!("{because}, so it could reach the runner's own memory")
    }
}

#[cfg(test)]
mod tests {
    use crate::rules::Platform;
    use crate::scenario::{Format, Scenario, analyze};

    #[test]
    fn where_kernels_reach_the_host_a_followed_pointer_needs_a_promised_wait() {
        let text = "steps:
          - {op: alloc, name: d, space: device, dtype: i32, len: 4}
          - {op: stream, name: s, blocking: false}
          - {op: bind, symbol: multiplier, value: d}
          - {op: launch, kernel: multiply, buffer: d, symbol: multiplier, stream: s}";
        let scenario = Scenario::parse(text.as_bytes(), Format::Yaml).unwrap();
        for has_hmm in [false, true] {
            let platform = Platform { pageable_access: Some(has_hmm), ..Platform::UNKNOWN };
            assert_eq!(analyze(&scenario, None, platform, false, &|| false).unwrap().plan.steps[3].withheld, has_hmm);
        }
    }
}
