//! Checks the handles that a program passes, and moves lists of them in and out of its memory.

use std::collections::HashSet;

use crate::explain::InProgram;
use crate::program::calls::Caller;
use crate::program::checks::host_access::{self, AccessKind};
use crate::program::checks::{graphs, report};
use crate::program::codes::{Code, Outcome};
use crate::program::graphs::Handle;
use crate::program::host::raw;
use crate::rules::Intent;

/// A longer list is taken for a wrong count.
const MAX_LIST: u64 = 1 << 24;

pub fn check_graph(caller: &mut Caller, handle: Handle) -> Outcome {
    check(caller, handle, caller.runtime.graphs.graphs.contains_key(&handle), "graph")
}

pub fn check_node(caller: &mut Caller, handle: Handle) -> Outcome {
    check(caller, handle, caller.runtime.graphs.nodes.contains_key(&handle), "node")
}

pub fn check_executable(caller: &mut Caller, handle: Handle) -> Outcome {
    check(caller, handle, caller.runtime.graphs.executables.contains_key(&handle), "executable graph")
}

fn check(caller: &mut Caller, handle: Handle, is_live: bool, what: &'static str) -> Outcome {
    if is_live {
        return Ok(());
    }
    let runtime = &mut *caller.runtime;
    if let Some(destroyed_at) = runtime.graphs.destroyed_at(handle) {
        report::in_program(runtime, caller.call_site.at, &InProgram::DestroyedHandle { what, destroyed_at });
    } else {
        graphs::excuse_after_failure(runtime);
    }
    caller.require(false, Code::InvalidValue, &format!("its {what} was never created"))
}

/// An array of `count` words.
pub fn read_list(caller: &mut Caller, address: u64, count: u64) -> Outcome<Vec<u64>> {
    let is_there = count == 0 || (count <= MAX_LIST && raw::is_mapped(address));
    caller.require(is_there, Code::InvalidValue, "it is given no array of that many nodes")?;
    if count > 0 {
        host_access::examine(caller.runtime, caller.frame, address, 8 * count, Intent::Read, AccessKind::Bulk);
    }
    Ok((0..count).map(|index| raw::read(address + 8 * index)).collect())
}

pub fn read_nodes(caller: &mut Caller, graph: Handle, address: u64, count: u64) -> Outcome<Vec<Handle>> {
    let nodes = read_list(caller, address, count)?;
    for &node in &nodes {
        check_node(caller, node)?;
        let is_own = caller.runtime.graphs.nodes[&node].graph == graph;
        caller.require(is_own, Code::InvalidValue, "one of its nodes belongs to another graph")?;
    }
    Ok(nodes)
}

/// The dependencies of a node that is yet to be added.
#[derive(Clone, Copy)]
pub struct Dependencies {
    pub address: u64,
    pub count: u64,
    /// The address of a `cudaGraphEdgeData` for each, or null.
    pub data: u64,
}

impl Dependencies {
    pub fn plain(address: u64, count: u64) -> Self {
        Self { address, count, data: 0 }
    }

    pub(super) fn read(self, caller: &mut Caller, graph: Handle) -> Outcome<Vec<Handle>> {
        let nodes = read_nodes(caller, graph, self.address, self.count)?;
        let are_distinct = HashSet::<&Handle>::from_iter(&nodes).len() == nodes.len();
        caller.require(are_distinct, Code::InvalidValue, "it names one dependency twice")?;
        require_plain_edges(caller, self.data, self.count).map(|()| nodes)
    }
}

/// An edge with data lets a kernel start before the one before it has ended.
pub fn require_plain_edges(caller: &mut Caller, data: u64, count: u64) -> Outcome {
    if data != 0 && read_list(caller, data, count)?.iter().any(|&edge| edge != 0) {
        caller.unsupported("an edge with ports or a programmatic type");
    }
    Ok(())
}

/// Fills arrays of one length, which is at `count`, and pads them with nulls. With no array it only gives the length.
pub fn give_lists(caller: &mut Caller, lists: &[(u64, &[u64])], count: u64) -> Outcome {
    caller.require(count != 0, Code::InvalidValue, "the address for its count is null")?;
    let (first_array, length) = (lists[0].0, lists[0].1.len() as u64);
    if first_array == 0 {
        return caller.give(count, length);
    }
    let room: u64 = raw::read(count);
    caller.require((1..=MAX_LIST).contains(&room), Code::InvalidValue, "its count is not the length of an array")?;
    for &(array, items) in lists.iter().filter(|(array, _)| *array != 0) {
        caller.check_out(array, 8 * room, AccessKind::Bulk)?;
        (0..room).for_each(|index| raw::write(array + 8 * index, items.get(index as usize).copied().unwrap_or(0)));
    }
    caller.give(count, room.min(length))
}
