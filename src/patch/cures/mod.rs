//! The edits that each cure may mean, best first. A run can show that an edit ends a finding, but not that it is what
//! the author meant. So where the code leaves that in doubt, no edit is given.

mod arguments;
mod atomics;
mod barriers;
mod guards;
mod indices;
mod launches;
mod lifetimes;
mod sizes;
mod symbols;
#[cfg(test)]
mod tests;
mod waits;
mod zeroing;

use super::edit::{self, Edit};
use super::syntax::Program;
use crate::explain::Cure;
use crate::program::{Line, ProgramFinding};
use crate::ptx::file_and_line;
use crate::toolchain::program::SourceFile;

const MAX_CANDIDATES: usize = 4;

/// What is needed of a finding.
pub struct Mistake {
    cure: Cure,
    line: Line,
    /// The lines of its stack, innermost first.
    stack: Vec<Line>,
    related: Vec<Line>,
}

impl Mistake {
    pub fn of(finding: &ProgramFinding) -> Option<Self> {
        Some(Self {
            cure: finding.cure.clone()?,
            line: finding.line?,
            stack: finding.stack.iter().map(|frame| frame.line).collect(),
            related: finding.related.iter().map(|&(line, _)| line).collect(),
        })
    }
}

/// Each is the whole program, edited.
pub fn candidates(files: &[SourceFile], mistake: &Mistake) -> Vec<Vec<SourceFile>> {
    let program = Program::new(files);
    let all = edits(&program, mistake).filter(|_| !program.is_out_of_time()).unwrap_or_default();
    let mut found = Vec::new();
    for edited in all.into_iter().take(4 * MAX_CANDIDATES).filter_map(|edits| edit::apply(files, edits)) {
        if edited != files && !found.contains(&edited) && found.len() < MAX_CANDIDATES {
            found.push(edited);
        }
    }
    found
}

fn edits<'a>(program: &'a Program<'a>, mistake: &Mistake) -> Option<Vec<Vec<Edit>>> {
    let Mistake { cure, line: here, stack, related } = mistake;
    let (here, only) = (*here, |edits: Option<Vec<Edit>>| Some(vec![edits?]));
    let involved = [&[here], &stack[..], related].concat();
    let line = |&code: &u32| {
        let (file, number) = file_and_line(code);
        Line { file, number }
    };
    match cure {
        Cure::Guard { array, len, parameters } => guards::guard(program, here, array, *len, parameters),
        Cure::StrictBound => Some(guards::strict_bound(program, &involved)),
        Cure::Barrier { lines } => Some(barriers::between(program, lines.each_ref().map(line))),
        Cure::SplitUpdate { line: at } => only(barriers::split_update(program, line(at))),
        Cure::BarrierForAll => only(barriers::for_all(program, here)),
        Cure::Atomic { line: at } => Some(atomics::atomic(program, line(at))),
        Cure::BlockOffset { axis } => indices::block_offset(program, here, *axis),
        Cure::PlainLoad => Some(indices::plain_load(program, here)),
        Cure::Widen => Some(indices::widen(program, here)),
        Cure::ZeroShared { .. } | Cure::ZeroLocal { .. } | Cure::Zero { .. }
            if zeroing::needs_other_start(program, &involved) =>
        {
            None
        }
        Cure::ZeroShared { name } => only(zeroing::shared(program, here, name)),
        Cure::ZeroLocal { name } => only(zeroing::local(program, here, name)),
        Cure::Zero { pointer, size, bytes, launch } => {
            zeroing::allocation(program, line(launch), pointer, &size.clone().unwrap_or(bytes.to_string()))
        }
        Cure::Grid { blocks } => launches::grid(program, here, *blocks),
        Cure::CommaInShape => only(launches::comma_in_shape(program, &involved)),
        Cure::SwapShape { line: at } => only(launches::swap_shape(program, line(at))),
        Cure::SharedBytes { bytes, element_bytes } => launches::shared_bytes(program, here, *bytes, *element_bytes),
        Cure::OptIn { .. } => only(launches::opt_in(program, &involved)),
        Cure::SizeInBytes { pointer } => sizes::in_bytes(program, here, pointer),
        Cure::SizeOfElement { pointer, whole } => sizes::of_element(program, here, pointer, whole.as_deref()),
        Cure::Direction { kind } => only(arguments::direction(program, here, kind)),
        Cure::SwapArguments { line: at, positions } => only(arguments::swap(program, line(at), *positions)),
        Cure::Argument { old, new } => Some(arguments::replace(program, &involved, old, new)),
        Cure::ByReference { parameter } => only(arguments::by_reference(program, here, parameter)),
        Cure::ObjectByReference { class, call } => only(arguments::object_by_reference(program, line(call), class)),
        Cure::ThroughSymbol { name } => only(symbols::through_symbol(program, here, name)),
        Cure::Wait { work } => waits::wait(program, here, stack, line(work)),
        Cure::WaitForEvent => only(waits::for_event(program, here)),
        Cure::RecordEvent { work } => only(waits::record_event(program, here, line(work))),
        Cure::ClearError { failed } => only(waits::clear_error(program, line(failed))),
        Cure::Callee { name } => only(lifetimes::deallocator(program, here, name)),
        Cure::Undeclare { name } => only(lifetimes::undeclare(program, here, name)),
        Cure::Remove => only(lifetimes::remove(program, here)),
        Cure::FreeLater { free } => only(lifetimes::free_later(program, line(free), &involved)),
        Cure::Free { pointer, function } => only(lifetimes::free(program, here, pointer, function)),
    }
}
