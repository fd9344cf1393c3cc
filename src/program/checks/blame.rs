//! Reports a mistake at the line that caused it, which is often not where it shows, and drops mere consequences.
//! Blame moves only where the run shows the way. It also explains a crash of host code that no check saw coming.

use super::pointers::{self, Why};
use super::{graphs, host_causes, places, report};
use crate::device::Cause;
use crate::emulator::{Run, Use, place_at};
use crate::explain::launches::InLaunch;
use crate::explain::{FindingKind, InProgram, OnHost, Undersized};
use crate::program::call_site::{CallSite, NOWHERE, site_of};
use crate::program::findings::{Line, ProgramFinding};
use crate::program::host::raw;
use crate::program::host::stack::{self, Frame};
use crate::program::source::element_in;
use crate::program::state::{AllocatedOver, IntoParameter, Runtime};
use crate::rules::{Access, Agent, AllocationId, BadFree, Life, Missing, Mistake, Operand, Pointer, Site, Space, Type};

/// A variable this large is more likely to have filled the stack than recursion is.
const LARGE_BYTES: u64 = 1 << 20;

/// Where an undefined value is used.
#[derive(Clone, Copy)]
pub enum UsedBy {
    Host(Access),
    Kernel(Use, u32),
}

/// For a mistake that the rules found in what `call_site` does.
pub fn mistake(runtime: &mut Runtime, call_site: &CallSite, mistake: &Mistake) {
    use Mistake::*;
    runtime.findings.mistakes += 1;
    if let OutOfBounds { access: Access { pointer, .. }, .. }
    | WrongDirection { wrong_end: pointer, .. }
    | Mistake::BadFree { pointer, .. } = *mistake
        && runtime.textures.handled_at(pointer.place).is_some()
    {
        return report::in_program(runtime, call_site.at, &InProgram::ArrayAsPointer(pointer));
    }
    let is_explained = match *mistake {
        NullPointer(Access { pointer, .. }) | NoMemory { pointer, why: Missing::Null } => {
            return null_pointer(runtime, call_site, Some(pointer.operand), |runtime| {
                report::mistake(runtime, call_site.at, mistake)
            });
        }
        UseAfterFree { freed, access, .. } => blame_free(runtime, call_site, freed, access.agent == Agent::Driver),
        Mistake::BadFree { why: self::BadFree::Again { .. }, pointer, .. } => {
            pointer.place.allocation().is_some_and(|id| blame_free(runtime, call_site, id, false))
        }
        WrongDirection { wrong_end: pointer, .. }
        | MemsetOfPageableMemory(pointer)
        | Mistake::BadFree { pointer, .. } => stand_in(runtime, call_site.at, pointer),
        OutOfBounds { allocation, access, .. } => {
            blame_size(runtime, allocation, access.range().end, call_site.at)
                || host_causes::blame_copy(runtime, call_site, &access, allocation)
        }
        _ => false,
    };
    if !is_explained {
        report::mistake(runtime, call_site.at, mistake);
    }
}

/// Reports a null or unset pointer with `report`, unless an earlier line is to blame for it.
pub fn null_pointer(
    runtime: &mut Runtime,
    call_site: &CallSite,
    operand: Option<Operand>,
    report: impl FnOnce(&mut Runtime),
) {
    let Why::Unknown(likely) = pointers::explain_null(runtime, call_site, operand) else { return };
    let before = runtime.findings.report.findings.len();
    report(runtime);
    if let Some((at, label)) = likely
        && runtime.findings.report.findings.len() > before
    {
        runtime.findings.relate(at, label);
    }
}

/// True if a use of freed memory needs no finding of its own. `is_given` if a copy, a fill or a kernel was handed it.
pub fn blame_free(runtime: &mut Runtime, call_site: &CallSite, allocation: AllocationId, is_given: bool) -> bool {
    graphs::blame_lifetime(runtime, call_site, allocation, is_given)
        || blame_destructor(runtime, call_site.at, allocation)
}

fn blame_destructor(runtime: &mut Runtime, used_at: Site, allocation: AllocationId) -> bool {
    if let Some(&first) = runtime.suspects.dangling.get(&allocation) {
        let is_first = |it: &&ProgramFinding| {
            let is_there = it.stack.iter().any(|frame| Some(frame.line) == Line::of(first));
            is_there && matches!(it.kind, FindingKind::UseAfterFree | FindingKind::DoubleFree)
        };
        if let Some(found) = runtime.findings.report.findings.iter().find(is_first) {
            runtime.findings.note_repeats((found.kind, found.line), Line::of(used_at));
        }
        return true;
    }
    runtime.suspects.dangling.insert(allocation, used_at);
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
    report::in_program(runtime, at, &InProgram::FreedByDestructor { allocation, destructor, called_at, used_at });
    true
}

/// True if the pointer is to the stand-in for a `__device__` variable, which is then the finding.
pub fn stand_in(runtime: &mut Runtime, at: Site, pointer: Pointer) -> bool {
    let Some(variable) = pointer.place.allocation().and_then(|id| runtime.record(id).stands_in_for) else {
        return false;
    };
    report::in_program(runtime, at, &InProgram::VariableAsPointer(variable));
    true
}

/// Reports the use of an undefined value, at its cause.
pub fn undefined(runtime: &mut Runtime, at: Site, cause: Cause, used_by: UsedBy) {
    match (cause, used_by) {
        (Cause::LeftOut(id), _) => {
            let (copied_at, mistake) = runtime.device.causes.short_copy(id, at);
            report::mistake(runtime, copied_at, &mistake);
        }
        (Cause::ReadByLibrary(index), _) => {
            let (read_at, origin, mistake) = runtime.libraries.unwritten_reads.get(index);
            if !excuse_consequence(runtime, origin) && !blame_earlier_cause(runtime, origin) {
                report::in_program(runtime, read_at, &InProgram::InLibrary(mistake));
            }
        }
        (Cause::Unwritten(origin), UsedBy::Host(access)) => {
            if excuse_consequence(runtime, origin) || blame_earlier_cause(runtime, origin) {
                return;
            }
            let declared = access.allocation().and_then(|id| runtime.names.allocation(id).dtype);
            let of_that_size = format!("u{}", 8 * access.bytes).parse().ok().map(Type::Number);
            let access = Access { dtype: declared.or(of_that_size), ..access };
            report::mistake(runtime, at, &Mistake::UninitializedRead { access, bytes: access.range(), origin });
        }
        (Cause::Loaded(id), _) => {
            let (how, line, used_at) = match used_by {
                UsedBy::Kernel(how, line) => (how, line, None),
                UsedBy::Host(_) => (Use::Later, at.line(), Some(at)),
            };
            let (launch, mut load) = runtime.device.causes.load(id, how, line);
            // What a kernel loaded from its own shared memory is unset whatever faulted before.
            if load.unwritten.is_some_and(|id| excuse_consequence(runtime, id) || blame_earlier_cause(runtime, id)) {
                return;
            }
            load.used_at = used_at;
            // Later uses of the same values are no further mistakes.
            if runtime.findings.has_error() {
                load.found.count = 0;
            }
            report::in_kernel(runtime, launch, &load, false);
        }
        _ => {}
    }
}

fn excuse_consequence(runtime: &mut Runtime, unwritten: AllocationId) -> bool {
    report::excuse_unwritten(runtime, unwritten) || report::excuse_after_fault(runtime)
}

/// True if a mistake is known that left part of it unwritten, which is then the finding.
fn blame_earlier_cause(runtime: &mut Runtime, id: AllocationId) -> bool {
    if let Some(suspect) = runtime.suspects.allocated_over.get(&id) {
        let old = suspect.old;
        report_allocated_over(runtime, id, old);
        return true;
    } else if let Some(at) = runtime.cuda.allocations[id].last_write.filter(|&at| runtime.source.has_comma_in_shape(at))
    {
        report::in_program(runtime, at, &InProgram::InLaunch(InLaunch::CommaInShape(id)));
        return true;
    } else if let Some((at, mistake)) = runtime.record(id).left_out_by.clone() {
        report::in_program(runtime, at, &InProgram::InLaunch(mistake));
        return true;
    } else if let Some((at, width, element_bytes)) = runtime.record(id).narrow_copy {
        report::in_program(runtime, at, &InProgram::WidthInElements { allocation: id, width, element_bytes });
        return true;
    }
    let Some((at, shape, element_bytes)) = runtime.record(id).partly_written_by else { return false };
    let len = runtime.cuda.allocations[id].bytes as u64 / element_bytes;
    report::mistake(runtime, at, &Mistake::IncompleteLaunch { shape, len });
    true
}

/// For managed memory that has reached its end. It took the place of host memory, was given no values, and kernels used
/// it. That is the mistake if the host never looked at it, or if the old memory was one variable.
pub fn settle_allocated_over(runtime: &mut Runtime, fresh: AllocationId) {
    let Some(suspect) = runtime.suspects.allocated_over.remove(&fresh) else { return };
    let is_one_value =
        runtime.cuda.allocations[suspect.old].bytes <= 8 && runtime.names.details(suspect.old).size_text.is_none();
    let is_managed = runtime.cuda.allocations[fresh].space == Space::Managed;
    if is_managed && suspect.is_used_by_kernel && (is_one_value || !suspect.is_fetched) {
        report_allocated_over(runtime, fresh, suspect.old);
    }
}

fn report_allocated_over(runtime: &mut Runtime, fresh: AllocationId, old: AllocationId) {
    let at = runtime.cuda.allocations[fresh].allocated_at().unwrap_or(NOWHERE);
    report::in_program(runtime, at, &InProgram::AllocatedOver { fresh, old });
}

/// Notes what an allocator is about to overwrite at `out`.
pub fn note_allocation(runtime: &mut Runtime, call_site: &CallSite, out: u64, fresh: AllocationId) {
    let old = places::place(runtime, call_site, raw::read(out));
    let old_allocation =
        old.allocation().filter(|&id| runtime.cuda.allocations[id].is_live() && !runtime.is_elsewhere(id));
    let variable = call_site.variable_at(&runtime.debug, out);
    let is_unnamed = variable.is_none() && stack::bounds().contains(&out);
    let in_array_of = call_site.frames.iter().map(|frame| frame.base).find(|&base| is_unnamed && base > out);
    let variable = variable.filter(|found| found.variable.shape.bytes == 8);
    let is_in_method = call_site.frames.first().is_some_and(|&frame| pointers::is_method(runtime, frame));
    let record = runtime.record(fresh);
    record.is_into_local = variable.as_ref().is_some_and(|found| found.frame == call_site.frames.first().copied());
    (record.is_allocated_in_method, record.in_array_of) = (is_in_method, in_array_of);
    match (old_allocation, variable) {
        (Some(old), _) if runtime.cuda.allocations[old].space != Space::Host => {
            runtime.record(old).repointed_at = Some(call_site.at)
        }
        (Some(old), Some(_)) => {
            let suspect = AllocatedOver { old, is_used_by_kernel: false, is_fetched: false };
            runtime.suspects.allocated_over.insert(fresh, suspect);
        }
        (None, Some(found)) if found.variable.is_parameter => {
            let Some(depth) = call_site.frames.iter().position(|frame| Some(*frame) == found.frame) else { return };
            let parameter = found.variable.name;
            let passed =
                pointers::passed_for(runtime, call_site.frames[depth], &call_site.frames[depth + 1..], &parameter);
            runtime.suspects.into_parameters.push(IntoParameter { allocation: fresh, parameter, passed });
        }
        _ => {}
    }
}

pub fn note_fetched(runtime: &mut Runtime, id: Option<AllocationId>) {
    if let Some(it) = id.and_then(|id| runtime.suspects.allocated_over.get_mut(&id)) {
        it.is_fetched = true;
    }
}

/// True if an overrun at `used_at`, as far as the byte `end`, is the fault of the allocation's size.
pub fn blame_size(runtime: &mut Runtime, allocation: AllocationId, end: i64, used_at: Site) -> bool {
    if runtime.record(allocation).is_undersized {
        return true;
    }
    let (Some(at), Some(why)) =
        (runtime.cuda.allocations[allocation].allocated_at(), why_undersized(runtime, allocation, end, used_at))
    else {
        return false;
    };
    runtime.record(allocation).is_undersized = true;
    report::leave_unwritten(runtime, at, [allocation]);
    report::in_program(runtime, at, &InProgram::Undersized { allocation, why, used_at });
    true
}

fn why_undersized(runtime: &Runtime, id: AllocationId, end: i64, used_at: Site) -> Option<Undersized> {
    let (name, bytes) = (runtime.names.allocation(id), runtime.cuda.allocations[id].bytes);
    let size = runtime.names.details(id).size_text.as_deref().filter(|_| end > bytes)?;
    let element_bytes = name.dtype.map(Type::size).map(|size| size as i64);
    if size == format!("sizeof({})", name.name) && bytes == 8 {
        Some(Undersized::SizeOfPointer)
    } else if let Some(counted) = element_in(size) {
        let is_narrower = (counted.size() as i64) < element_bytes?;
        (is_narrower && end * counted.size() as i64 == bytes * element_bytes?).then_some(Undersized::OtherType(counted))
    } else {
        let element_bytes = element_bytes.filter(|&it| it > 1 && !runtime.source.has_sizeof_in(size))?;
        // As in `n * 4`, which is the size in bytes already.
        let factor = element_bytes.to_string();
        let is_in_bytes = size.contains('*') && size.split('*').any(|it| it.trim() == factor);
        let is_count = (end == bytes * element_bytes && !is_in_bytes) || runtime.source.loops_up_to(used_at, size);
        is_count.then_some(Undersized::Elements)
    }
}

/// True if a kernel got to `address`, which is in the host memory `target`, through a pointer that a copy brought along.
pub fn blame_shallow_copy(runtime: &mut Runtime, run: &Run, target: AllocationId, offset: i64, used_at: Site) -> bool {
    /// How far past a pointer into memory of no known size the kernel may have been.
    const REACH_BYTES: u64 = 1024;
    let start = places::address_of(runtime, target);
    let pointers = match runtime.is_elsewhere(target) {
        true => (offset as u64).saturating_sub(REACH_BYTES)..offset as u64 + 1,
        false => start..start + runtime.cuda.allocations[target].bytes as u64,
    };
    let carried = run.touched.iter().find_map(|touched| {
        let at = runtime.memory.records.get(&touched.id)?.uploaded_at?;
        let mut loaded = runtime.device.memory.words(touched.id, &touched.read);
        loaded.any(|(_, word)| pointers.contains(&word)).then_some((touched.id, at))
    });
    let Some((holder, at)) = carried else { return false };
    let mistake = match runtime.is_elsewhere(target) && runtime.debug.is_in_virtual_table(offset as u64) {
        true => InProgram::CopiedVirtualObject { holder, used_at },
        false => InProgram::ShallowCopy { holder, target, used_at },
    };
    report::in_program(runtime, at, &mistake);
    true
}

pub struct Crash {
    pub is_segfault: bool,
    pub is_division: bool,
    pub frame: Frame,
    pub stack_pointer: u64,
    /// Those that hold a function's arguments, or its own pointers.
    pub registers: Vec<u64>,
}

pub fn explain_crash(runtime: &mut Runtime, crash: &Crash) {
    let whole = stack::whole();
    if crash.is_segfault && crash.stack_pointer < whole.start + LARGE_BYTES && crash.frame.base < whole.end {
        let at = large_variable(runtime, crash.frame).unwrap_or_else(|| site_of(&runtime.debug, crash.frame));
        return report::in_program(runtime, at, &InProgram::HostStackOverflow);
    }
    // libc keeps no frame pointers, so this takes the unwinder.
    let at = stack::return_addresses().into_iter().find_map(|address| runtime.debug.site(address)).unwrap_or(NOWHERE);
    if at == NOWHERE || runtime.findings.has_error() {
        return;
    } else if crash.is_division {
        return report::in_program(runtime, at, &InProgram::OnHost(OnHost::DivisionByZero));
    }
    let allocations = &runtime.cuda.allocations;
    let on_device = |&address: &u64| {
        place_at(address, allocations)?
            .allocation()
            .filter(|&id| runtime.memory.records.contains_key(&id) && !allocations[id].space.is_host_visible())
    };
    let is_in_library = crash.is_segfault && runtime.debug.site(crash.frame.resumes_at).is_none();
    match crash.registers.iter().find_map(on_device) {
        Some(allocation) if is_in_library => {
            report::in_program(runtime, at, &InProgram::DevicePointerInLibrary(allocation))
        }
        _ => runtime.findings.note(format!("The host code crashed at {}.", runtime.scene().site(at))),
    }
}

fn large_variable(runtime: &Runtime, innermost: Frame) -> Option<Site> {
    let functions = innermost.and_callers().filter_map(|frame| runtime.debug.function(frame.resumes_at));
    let variables = functions.flat_map(|function| &function.variables).map(|(_, variable)| variable);
    variables.max_by_key(|it| it.shape.bytes).filter(|it| it.shape.bytes >= LARGE_BYTES)?.declared_at
}
