//! Tells a mistake at the line that caused it, which is often not where it shows, and drops mere consequences.

use super::nulls::{self, Why};
use super::{consequences, origins, places, tell};
use crate::device::Cause;
use crate::emulator::Use;
use crate::explain::InProgram;
use crate::program::here::{Here, NOWHERE};
use crate::program::host::{raw, stack};
use crate::program::state::{AllocatedOver, IntoParameter, Runtime};
use crate::rules::{Access, AllocationId, BadFree, Life, Missing, Mistake, Operand, Pointer, Site, Space, Type};

/// Where an undefined value is used.
#[derive(Clone, Copy)]
pub enum UsedBy {
    Host(Access),
    Kernel(Use, u32),
}

/// For a mistake that the rules found in what `here` does.
pub fn mistake(runtime: &mut Runtime, here: &Here, mistake: &Mistake) {
    use Mistake::*;
    runtime.findings.mistakes += 1;
    let is_explained = match *mistake {
        NullPointer(Access { pointer, .. }) | NoMemory { pointer, why: Missing::Null } => {
            return null_pointer(runtime, here, Some(pointer.operand), |runtime| {
                tell::mistake(runtime, here.at, mistake)
            });
        }
        UseAfterFree { freed, .. } => dangling(runtime, here.at, freed),
        Mistake::BadFree { why: self::BadFree::Again { .. }, pointer, .. } => {
            pointer.place.allocation().is_some_and(|id| dangling(runtime, here.at, id))
        }
        WrongDirection { wrong_end: pointer, .. }
        | MemsetOfPageableMemory(pointer)
        | Mistake::BadFree { pointer, .. } => stand_in(runtime, here.at, pointer),
        OutOfBounds { allocation, access, .. } => origins::undersized(runtime, allocation, access.range().end, here.at),
        _ => false,
    };
    if !is_explained {
        tell::mistake(runtime, here.at, mistake);
    }
}

/// Tells a null or unset pointer with `report`, unless an earlier line is to blame for it.
pub fn null_pointer(runtime: &mut Runtime, here: &Here, operand: Option<Operand>, report: impl FnOnce(&mut Runtime)) {
    let Why::Unknown(likely) = nulls::explain(runtime, here, operand) else { return };
    let before = runtime.findings.report.findings.len();
    report(runtime);
    if let Some((at, label)) = likely.filter(|_| runtime.findings.report.findings.len() > before) {
        runtime.findings.relate(at, label);
    }
}

/// True if a use of freed memory at `used_at` needs no finding of its own.
pub fn dangling(runtime: &mut Runtime, used_at: Site, allocation: AllocationId) -> bool {
    if !runtime.suspects.dangling.insert(allocation) {
        return true;
    }
    let (Space::Device | Space::Managed | Space::Pinned, Life::Freed { at, .. }) =
        (runtime.cuda.allocations[allocation].space, runtime.cuda.allocations[allocation].life)
    else {
        return false;
    };
    let (destructor, called_at) = match &*runtime.debug.stack(at) {
        [own, callers @ ..] if own.function.starts_with('~') => {
            (own.function.clone(), callers.first().map(|caller| Site::at_line(caller.line)))
        }
        _ => return false,
    };
    tell::in_program(runtime, at, &InProgram::FreedByDestructor { allocation, destructor, called_at, used_at });
    true
}

/// True if the pointer is to the stand-in for a `__device__` variable, which is then the finding.
pub fn stand_in(runtime: &mut Runtime, at: Site, pointer: Pointer) -> bool {
    let variable = pointer.place.allocation().and_then(|id| runtime.record(id).stands_in_for);
    variable.inspect(|&variable| tell::in_program(runtime, at, &InProgram::VariableAsPointer(variable))).is_some()
}

/// Reports the use of an undefined value, at its cause.
pub fn undefined(runtime: &mut Runtime, at: Site, cause: Cause, used_by: UsedBy) {
    match (cause, used_by) {
        (Cause::LeftOut(id), _) => {
            let (copied_at, mistake) = runtime.device.causes.short_copy(id, at);
            tell::mistake(runtime, copied_at, &mistake);
        }
        (Cause::Unwritten(origin), UsedBy::Host(access)) => {
            if is_consequence(runtime, origin) || explains_unwritten(runtime, origin) {
                return;
            }
            let declared = access.allocation().and_then(|id| runtime.names.allocation(id).dtype);
            let of_that_size = format!("u{}", 8 * access.bytes).parse().ok().map(Type::Number);
            let access = Access { dtype: declared.or(of_that_size), ..access };
            tell::mistake(runtime, at, &Mistake::UninitializedRead { access, bytes: access.range(), origin });
        }
        (Cause::Loaded(id), _) => {
            let (how, line, used_at) = match used_by {
                UsedBy::Kernel(how, line) => (how, line, None),
                UsedBy::Host(_) => (Use::Later, at.line(), Some(at)),
            };
            let (launch, mut load) = runtime.device.causes.load(id, how, line);
            // What a kernel loaded from its own shared memory is unset whatever faulted before.
            if load.unwritten.is_some_and(|id| is_consequence(runtime, id) || explains_unwritten(runtime, id)) {
                return;
            }
            load.used_at = used_at;
            // Later uses of the same values are no further mistakes.
            if runtime.findings.has_error() {
                load.found.count = 0;
            }
            tell::in_kernel(runtime, launch, &load, false);
        }
        _ => {}
    }
}

fn is_consequence(runtime: &mut Runtime, unwritten: AllocationId) -> bool {
    consequences::excuses(runtime, unwritten) || consequences::follows_fault(runtime)
}

/// True if a mistake is known that left part of it unwritten, which is then the finding.
fn explains_unwritten(runtime: &mut Runtime, id: AllocationId) -> bool {
    if let Some(suspect) = runtime.suspects.allocated_over.get(&id) {
        let old = suspect.old;
        tell_allocated_over(runtime, id, old);
        return true;
    }
    let Some((at, shape, element_bytes)) = runtime.record(id).partly_written_by else { return false };
    let len = runtime.cuda.allocations[id].bytes as u64 / element_bytes;
    tell::mistake(runtime, at, &Mistake::IncompleteLaunch { shape, len });
    true
}

/// For managed memory that has reached its end. It took the place of host memory, was given no values, and kernels used
/// it. That is the mistake if the host never looked at it, or if the old memory was one variable.
pub fn settle_allocated_over(runtime: &mut Runtime, fresh: AllocationId) {
    let Some(suspect) = runtime.suspects.allocated_over.remove(&fresh) else { return };
    let is_one_value =
        runtime.cuda.allocations[suspect.old].bytes <= 8 && runtime.record(suspect.old).size_text.is_none();
    let is_managed = runtime.cuda.allocations[fresh].space == Space::Managed;
    if is_managed && suspect.is_used_by_kernel && (is_one_value || !suspect.is_fetched) {
        tell_allocated_over(runtime, fresh, suspect.old);
    }
}

fn tell_allocated_over(runtime: &mut Runtime, fresh: AllocationId, old: AllocationId) {
    let at = runtime.cuda.allocations[fresh].allocated_at().unwrap_or(NOWHERE);
    tell::in_program(runtime, at, &InProgram::AllocatedOver { fresh, old });
}

/// Notes what an allocator is about to overwrite at `out`.
pub fn note_allocation(runtime: &mut Runtime, here: &Here, out: u64, fresh: AllocationId) {
    let old = places::place(runtime, here, raw::read(out));
    let old_allocation =
        old.allocation().filter(|&id| runtime.cuda.allocations[id].is_live() && !runtime.is_elsewhere(id));
    let variable = here.variable_at(&runtime.debug, out);
    let is_unnamed = variable.is_none() && stack::bounds().contains(&out);
    let in_array_of = here.frames.iter().map(|frame| frame.base).find(|&base| is_unnamed && base > out);
    let variable = variable.filter(|found| found.variable.shape.bytes == 8);
    let is_in_method = here.frames.first().is_some_and(|&frame| nulls::is_method(runtime, frame));
    let record = runtime.record(fresh);
    record.is_into_local = variable.as_ref().is_some_and(|found| found.frame == here.frames.first().copied());
    (record.is_allocated_in_method, record.in_array_of) = (is_in_method, in_array_of);
    match (old_allocation, variable) {
        (Some(old), _) if runtime.cuda.allocations[old].space != Space::Host => {
            runtime.record(old).repointed_at = Some(here.at)
        }
        (Some(old), Some(_)) => {
            let suspect = AllocatedOver { old, is_used_by_kernel: false, is_fetched: false };
            runtime.suspects.allocated_over.insert(fresh, suspect);
        }
        (None, Some(found)) if found.variable.is_parameter => {
            let Some(depth) = here.frames.iter().position(|frame| Some(*frame) == found.frame) else { return };
            let parameter = found.variable.name;
            let passed = nulls::passed_for(runtime, here.frames[depth], &here.frames[depth + 1..], &parameter);
            runtime.suspects.into_parameters.push(IntoParameter { allocation: fresh, parameter, passed });
        }
        _ => {}
    }
}

pub fn note_fetched(runtime: &mut Runtime, id: Option<AllocationId>) {
    id.and_then(|id| runtime.suspects.allocated_over.get_mut(&id)).into_iter().for_each(|it| it.is_fetched = true);
}
