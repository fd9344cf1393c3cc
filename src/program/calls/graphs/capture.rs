//! Beginning and ending a stream capture, and asking about one. The calls in between add its nodes themselves.

use super::handles::{self, Dependencies};
use super::launch;
use crate::explain::graphs::Breach;
use crate::program::calls::{Caller, streams};
use crate::program::checks::{graphs, report};
use crate::program::codes::{Code, Outcome};
use crate::program::graphs::{Capture, CaptureMode, Handle};
use crate::program::host::raw;
use crate::program::threads::own_number;
use crate::rules::StreamId;

/// Where `cudaStreamGetCaptureInfo` is to put each result. Only `status` may not be null.
#[derive(Default)]
pub struct InfoOut {
    pub status: u64,
    pub id: u64,
    pub graph: u64,
    pub frontier: u64,
    pub edge_data: u64,
    pub count: u64,
}

/// `into` is a graph of the program's, and the nodes of it that the first captured ones depend on.
pub fn begin(caller: &mut Caller, stream: u64, mode: u32, into: Option<(Handle, Dependencies)>) -> Outcome {
    let (origin, mode) = (streams::identify(caller, stream)?, read_mode(caller, mode)?);
    let why = "the default stream cannot be captured, so create one, or use cudaStreamPerThread";
    caller.require(origin != StreamId::DEFAULT, Code::StreamCaptureUnsupported, why).inspect_err(|_| {
        caller.runtime.graphs.has_failed = true;
    })?;
    let is_free = caller.runtime.graphs.captures.number_of(origin).is_none();
    caller.require(is_free, Code::IllegalState, "its stream is being captured already")?;
    let (graph, frontier) = match into {
        Some((graph, dependencies)) => {
            handles::check_graph(caller, graph)?;
            (graph, dependencies.read(caller, graph)?)
        }
        None => (caller.runtime.graphs.create(), Vec::new()),
    };
    let (thread, began_at, frontiers) = (own_number(), caller.call_site.at, [(origin, frontier)].into());
    let capture = Capture { graph, origin, mode, thread, began_at, is_broken: false, frontiers, lent: Vec::new() };
    caller.runtime.graphs.captures.begin(capture);
    Ok(())
}

pub fn end(caller: &mut Caller, stream: u64, out: u64) -> Outcome {
    let stream = streams::identify(caller, stream)?;
    caller.give_unless_null(out, 0_u64)?;
    let Some(number) = caller.runtime.graphs.captures.number_of(stream) else {
        graphs::excuse_after_failure(caller.runtime);
        return caller.require(false, Code::IllegalState, "its stream is not being captured");
    };
    if caller.runtime.graphs.captures.active[&number].origin != stream {
        caller.runtime.graphs.has_failed = true;
        return caller.breach(&[number], Breach::EndsOnOtherStream, Code::StreamCaptureUnmatched);
    }
    let outcome = check_end(caller, number);
    let graph = caller.runtime.graphs.captures.active.remove(&number).expect("it was going on").graph;
    if outcome.is_err() {
        let steps = caller.runtime.graphs.steps(graph);
        let targets = launch::targets(caller.runtime, &steps);
        report::leave_unwritten(caller.runtime, caller.call_site.at, targets);
        caller.runtime.graphs.has_failed = true;
    }
    outcome.and_then(|()| caller.give_unless_null(out, graph))
}

fn check_end(caller: &mut Caller, number: u64) -> Outcome {
    let graphs = &caller.runtime.graphs;
    let capture = &graphs.captures.active[&number];
    let awaited = graphs.with_ancestors(&capture.frontiers[&capture.origin]);
    let loose_end = capture.frontiers.values().flatten().find(|node| !awaited.contains(node));
    if capture.mode != CaptureMode::Relaxed && capture.thread != own_number() {
        caller.breach(&[number], Breach::EndsOnOtherThread, Code::StreamCaptureWrongThread)
    } else if capture.is_broken {
        // The call that broke it is the cause.
        caller.runtime.findings.mistakes += 1;
        Err(Code::StreamCaptureInvalidated)
    } else if let Some(node) = loose_end {
        caller.breach(&[number], Breach::LeavesBranch(graphs.nodes[node].task.at), Code::StreamCaptureUnjoined)
    } else {
        Ok(())
    }
}

pub fn info(caller: &mut Caller, stream: u64, out: InfoOut) -> Outcome {
    const ACTIVE: u32 = 1;
    const INVALIDATED: u32 = 2;
    let stream = streams::identify(caller, stream)?;
    let why = "it asks about the default stream, while a blocking stream is being captured";
    caller.require(streams::captures_in_the_way(caller, stream).is_empty(), Code::StreamCaptureImplicit, why)?;
    let Some(number) = caller.runtime.graphs.captures.number_of(stream) else { return caller.give(out.status, 0_u32) };
    let capture = caller.runtime.graphs.captures.of(stream).expect("it was just found");
    if capture.is_broken {
        return caller.give(out.status, INVALIDATED);
    }
    let (graph, count) = (capture.graph, capture.frontiers[&stream].len());
    let [nodes, edge_data] = if out.frontier == 0 { [0; 2] } else { capture.lend_frontier(stream) };
    caller.give(out.status, ACTIVE)?;
    let results = [
        (out.id, number),
        (out.graph, graph),
        (out.frontier, nodes),
        (out.edge_data, edge_data),
        (out.count, count as u64),
    ];
    results.into_iter().try_for_each(|(out, value)| caller.give_unless_null(out, value))
}

pub fn set_frontier(caller: &mut Caller, stream: u64, dependencies: Dependencies, flags: u32) -> Outcome {
    const REPLACE: u32 = 1;
    caller.require(flags <= REPLACE, Code::InvalidValue, "its flags neither add nor set dependencies")?;
    let (stream, is_captured) = streams::for_work(caller, stream)?;
    caller.require(is_captured, Code::IllegalState, "its stream is not being captured")?;
    let graph = caller.runtime.graphs.captures.of(stream).expect("it is being captured").graph;
    let nodes = dependencies.read(caller, graph)?;
    let capture = caller.runtime.graphs.captures.of(stream).expect("likewise");
    if flags == REPLACE {
        capture.frontiers.remove(&stream);
    }
    capture.widen(stream, &nodes);
    Ok(())
}

/// `mode` is the address of the thread's new mode, which is given its old one.
pub fn exchange_mode(caller: &mut Caller, mode: u64) -> Outcome {
    caller.require(mode != 0, Code::InvalidValue, "the address of its mode is null")?;
    let new = read_mode(caller, raw::read(mode))?;
    let old = caller.runtime.graphs.captures.thread_modes.insert(own_number(), new);
    caller.give(mode, old.unwrap_or_default() as u32)
}

fn read_mode(caller: &mut Caller, number: u32) -> Outcome<CaptureMode> {
    let mode = CaptureMode::from_repr(number);
    caller.require_some(mode, Code::InvalidValue, "there is no such mode")
}
