//! Adding a node by hand, and reading or changing one of a graph that is not instantiated.

use std::sync::Arc;

use super::handles::{Dependencies, check_graph, check_node};
use super::parameters::{self, Parameters};
use crate::device::Command;
use crate::program::calls::Caller;
use crate::program::checks::host_access::AccessKind;
use crate::program::codes::{Code, Outcome};
use crate::program::graphs::{Handle, NodeType, Task, Work};
use crate::program::host::raw;

pub fn add(caller: &mut Caller, out: u64, graph: Handle, after: Dependencies, parameters: Parameters) -> Outcome {
    check_graph(caller, graph)?;
    caller.check_out(out, 8, AccessKind::Bulk)?;
    let dependencies = after.read(caller, graph)?;
    let is_of_memory = matches!(parameters, Parameters::Allocate(_) | Parameters::Free(_));
    let is_child = caller.runtime.graphs.graphs[&graph].is_child;
    caller.require(!(is_of_memory && is_child), Code::NotSupported, "a child graph cannot allocate or free")?;
    let work = parameters.read(caller, graph).inspect_err(|_| caller.runtime.graphs.has_failed = true)?;
    let node = caller.runtime.graphs.add_node(graph, Task::new(work, &caller.call_site, false), dependencies);
    caller.give(out, node)
}

pub fn node_type(caller: &mut Caller, node: Handle, out: u64) -> Outcome {
    check_node(caller, node)?;
    caller.give(out, caller.runtime.graphs.nodes[&node].task.work.node_type() as u32)
}

pub fn get(caller: &mut Caller, node: Handle, expected: NodeType, out: u64) -> Outcome {
    task_of(caller, node, expected)?;
    parameters::give(caller, node, out)
}

pub fn set(caller: &mut Caller, node: Handle, parameters: Parameters) -> Outcome {
    let old = task_of(caller, node, parameters.node_type())?;
    let work = parameters.read_in_place_of(caller, caller.runtime.graphs.nodes[&node].graph, &old.work)?;
    if let Work::Child(replaced) = old.work {
        caller.runtime.graphs.destroy(replaced, caller.call_site.at);
    }
    caller.runtime.graphs.node(node).task = Arc::new(old.changed(work, caller.call_site.at));
    Ok(())
}

/// `attribute` is a `cudaLaunchAttributeID`, and `value` the address of its value.
pub fn set_kernel_attribute(caller: &mut Caller, node: Handle, attribute: u32, value: u64) -> Outcome {
    const COOPERATIVE: u32 = 2;
    /// The L2 window, the priority, the memory domains and the carve-out, which change only speed.
    const HINTS: [u32; 5] = [1, 8, 9, 10, 14];
    let old = task_of(caller, node, NodeType::Kernel)?;
    caller.require(value != 0, Code::InvalidValue, "its value is null")?;
    match (attribute, old.work.commands()) {
        (COOPERATIVE, [Command::Launch(launch)]) => {
            caller.written.clear();
            let kernel = parameters::describe_kernel(caller.runtime, node, launch);
            let work = parameters::read_kernel(caller, kernel, raw::read::<u32>(value) != 0)?;
            caller.runtime.graphs.node(node).task = Arc::new(Task { work, ..*old });
            Ok(())
        }
        _ if HINTS.contains(&attribute) => Ok(()),
        _ => caller.unsupported(&format!("attribute {attribute}")),
    }
}

fn task_of(caller: &mut Caller, node: Handle, expected: NodeType) -> Outcome<Arc<Task>> {
    check_node(caller, node)?;
    let task = caller.runtime.graphs.nodes[&node].task.clone();
    caller.require(task.work.node_type() == expected, Code::InvalidValue, "its node is of another type").map(|()| task)
}
