//! Finds what is behind a mistake of host code, where its symptom alone would give the wrong advice. Also checks the
//! indices of host arrays, which have no forbidden bytes around them.

use super::report;
use crate::explain::{InProgram, OnHost};
use crate::program::call_site::CallSite;
use crate::program::debug::Variable;
use crate::program::findings::Stopped;
use crate::program::host::raw;
use crate::program::host::stack::Frame;
use crate::program::source::variables_in;
use crate::program::state::Runtime;
use crate::rules::{Access, Agent, AllocationId, Site, Space};

/// An index that is further out than this may change the frames that the checks rely on.
const MAX_STRAY_BYTES: u64 = 8;

fn blame(runtime: &mut Runtime, at: Site, mistake: OnHost) {
    report::in_program(runtime, at, &InProgram::OnHost(mistake));
}

/// For a copy that is too long for the allocation. True if its cause is known, which is then the finding.
pub fn blame_copy(runtime: &mut Runtime, call_site: &CallSite, access: &Access, allocation: AllocationId) -> bool {
    let (bytes, at) = (runtime.cuda.allocations[allocation].bytes as u64, call_site.at);
    if access.agent == Agent::Host && call_site.callee.is_empty() || access.pointer.place.offset != 0 || bytes == 0 {
        return false;
    }
    let arguments = runtime.source.arguments(at, call_site.callee);
    let measured = arguments.iter().find_map(|it| it.strip_prefix("sizeof(")?.strip_suffix(')'));
    let is_pointer = |name: &&str| {
        call_site.variables(&runtime.debug).any(|(_, it, _)| it.name == *name && it.shape.pointee_bytes > 0)
    };
    if let Some(pointer) = measured.filter(|_| access.bytes == 8).filter(is_pointer) {
        blame(runtime, at, OnHost::SizeOfPointer { pointer: pointer.into(), allocation });
        return true;
    }
    let (Some(allocated_at), rows) = (runtime.cuda.allocations[allocation].allocated_at(), access.bytes / bytes) else {
        return false;
    };
    let alike = match runtime.cuda.allocations[allocation].space {
        Space::Host => runtime.host.blocks.count_alike(allocated_at, bytes),
        _ => runtime
            .cuda
            .allocations
            .iter()
            .filter(|(_, it)| it.is_live() && it.allocated_at() == Some(allocated_at))
            .count(),
    };
    // The same line may have made other arrays, which are not indexed as rows are.
    let is_row = runtime.scene().text(access.pointer).contains(['[', '*']);
    let is_table = is_row && access.bytes.is_multiple_of(bytes) && rows <= alike as u64;
    if is_table {
        blame(runtime, at, OnHost::SeparateRows { row: access.pointer, rows, allocated_at });
    }
    is_table
}

/// For the host's access to device memory. True if a library's algorithm makes it, which is then the finding.
pub fn blame_algorithm(runtime: &mut Runtime, at: Site, caller: Frame, allocation: AllocationId) -> bool {
    let called = caller.and_callers().take_while(|frame| runtime.debug.site(frame.resumes_at).is_none()).last();
    let Some(name) = called.and_then(|frame| runtime.debug.function_name(frame.resumes_at)) else { return false };
    let path = Vec::from_iter(name.split('<').next().unwrap_or_default().split("::"));
    let [library @ ("std" | "thrust"), .., own] = path[..] else { return false };
    blame(runtime, at, OnHost::HostAlgorithm { function: format!("{library}::{own}"), allocation });
    true
}

/// `array_type` is as g++ spells it, such as `'int [4][5]'`. An index that only leaves a row or a member is let pass,
/// since `m[0][i]` is a common way to reach all of a matrix.
pub fn index_outside_array(runtime: &mut Runtime, caller: Frame, array_type: u64, index: i64) {
    let Some(line) = runtime.debug.site(caller.resumes_at) else { return };
    if runtime.host.array_ends.get(&caller.resumes_at) == Some(&index) {
        return;
    }
    let is_new = runtime.host.reported.insert((caller.resumes_at, line));
    if !is_new && !runtime.host.overrun_arrays.contains_key(&caller.resumes_at) {
        return;
    } else if is_new {
        let call_site = CallSite::new(&runtime.debug, "", caller);
        let Some((mistake, room)) = whole_array(runtime, &call_site, &raw::text(array_type), index) else { return };
        if let OnHost::IndexOutsideArray { names, len: Some(len), .. } = &mistake
            && index == *len as i64
            && names.iter().any(|name| runtime.source.may_take_address(call_site.at, name))
        {
            // Any other index here is still looked into.
            runtime.host.reported.remove(&(caller.resumes_at, line));
            runtime.host.array_ends.insert(caller.resumes_at, index);
            return;
        }
        runtime.host.overrun_arrays.insert(caller.resumes_at, room);
        blame(runtime, call_site.at, mistake);
    }
    if !runtime.host.overrun_arrays[&caller.resumes_at].contains(&index) {
        report::stop(runtime, Stopped::Unchecked, line, "the overrun would go on into other memory");
    }
}

/// The mistake, if the type is that of a variable which the statement indexes, and how far the run may follow it.
fn whole_array(
    runtime: &Runtime,
    call_site: &CallSite,
    array_type: &str,
    index: i64,
) -> Option<(OnHost, std::ops::Range<i64>)> {
    let statement = runtime.source.statement_text(call_site.at);
    let indexed =
        Vec::from_iter(variables_in(&statement).into_iter().filter(|name| statement.contains(&format!("{name}["))));
    let extents = Vec::from_iter(array_type.split('[').skip(1).filter_map(|part| part.split(']').next()));
    let declared = |name: &str| call_site.variables(&runtime.debug).map(|(_, it, _)| it).find(|it| it.name == name);
    if extents == ["*"] && !runtime.source.has_inner_subscript(call_site.at) {
        let names = vec![indexed.into_iter().find(|name| declared(name).is_none())?.into()];
        return Some((OnHost::IndexOutsideArray { names, index, len: None, declared_at: None }, index..index + 1));
    }
    let extents = extents.iter().map(|extent| extent.parse::<u64>().ok()).collect::<Option<Vec<_>>>()?;
    let (len, elements) = (*extents.first().filter(|&&len| len > 0)?, extents.iter().product::<u64>());
    let fits = |it: &&Variable| it.shape.is_array && it.shape.bytes == elements * it.shape.element_bytes;
    let mut arrays = Vec::from_iter(indexed.iter().filter_map(|name| declared(name)).filter(fits));
    arrays.sort_by_key(|it| &it.name);
    arrays.dedup_by_key(|it| &it.name);
    let array = *arrays.first()?;
    // g++ gives only the type, which a row or a member elsewhere in the statement may have too.
    let may_have_such_rows = |name: &&str| {
        let has_other_rows =
            |it: &Variable| it.shape.is_array && !it.shape.bytes.is_multiple_of(len * it.shape.element_bytes);
        arrays.iter().all(|it| it.name != *name) && !declared(name).is_some_and(has_other_rows)
    };
    let may_be_member = [".", "->", ")["].iter().any(|mark| statement.contains(mark));
    if extents.len() == 1
        && runtime.source.has_inner_subscript(call_site.at)
        && (may_be_member || indexed.iter().any(may_have_such_rows))
    {
        return None;
    }
    let stray = (MAX_STRAY_BYTES * len / array.shape.bytes) as i64;
    let (names, declared_at) = (arrays.iter().map(|it| it.name.clone()).collect(), array.declared_at);
    let mistake = OnHost::IndexOutsideArray { names, index, len: Some(len), declared_at };
    Some((mistake, -stray..len as i64 + stray))
}
