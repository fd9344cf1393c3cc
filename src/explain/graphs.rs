//! The mistakes that are made with graphs: their data, kinds, related lines and messages.

use super::cure::Cure;
use super::finding::{FindingKind, Severity, Words};
use super::names::{Scene, verb};
use super::program::Explanation;
use crate::rules::{Access, AllocationId, Intent, Life, Site};

/// A node is named by the call that added it, or that was captured.
#[derive(Debug, Clone)]
pub enum InGraph {
    /// No path of dependencies leads from `earlier` to `later`, or back.
    MissingDependency {
        earlier: Site,
        later: Site,
        need: Need,
        is_captured: bool,
    },
    /// This one and the next are reported at the graph's launch.
    FreedBeforeLaunch {
        allocation: AllocationId,
        node: Site,
    },
    /// The host variable that a node is given has ended. `None` for stack memory of no known variable.
    EndedBeforeLaunch {
        variable: Option<AllocationId>,
        node: Site,
    },
    /// An allocation node's memory is used, or freed, though that node has never run.
    NotAllocatedYet(AllocationId),
    /// A launch would allocate what its last launch left allocated.
    StillAllocated(AllocationId),
    /// A node would free memory that no graph allocates.
    FreeOfOtherMemory(AllocationId),
    SecondFreeNode {
        allocation: AllocationId,
        first_at: Site,
    },
    /// A memset node's width is its size in bytes, though its elements are wider than one.
    FillWidthInBytes {
        allocation: AllocationId,
        width: u64,
        element_bytes: u64,
    },
    /// The program does not look at the status of `cudaGraphExecUpdate`, and launches the graph as it was.
    FailedUpdate {
        why: String,
        launched_at: Site,
    },
    /// A conditional node is reached, and its condition has no default and has not been set in this launch.
    UnsetCondition {
        condition: AllocationId,
        created_at: Site,
    },
    /// A kernel sets it, and is no node of a graph that has conditions.
    ConditionSetOutside {
        condition: AllocationId,
        created_at: Site,
    },
    BrokenCapture {
        function: &'static str,
        why: Breach,
        began_at: Site,
    },
}

/// Why one node has to come after another.
#[derive(Debug, Clone, Copy)]
pub enum Need {
    /// The later one makes the access, and the earlier one uses the same bytes.
    SameBytes { access: Access, theirs: Intent },
    /// The earlier one allocates it.
    Allocated(AllocationId),
    /// The later one frees it.
    Freed(AllocationId),
}

/// What a call did that a capture does not allow.
#[derive(Debug, Clone, Copy)]
pub enum Breach {
    /// It acts at once, as allocating and waiting do, and the capture's mode forbids that.
    Unsafe {
        is_of_other_thread: bool,
    },
    /// It waits for work that is only being recorded, or asks whether that has ended.
    Waits,
    /// No kind of node could stand for it.
    HasNoNode,
    UsesDefaultStream,
    WaitsForOutsideEvent,
    MergesCaptures,
    EndsOnOtherStream,
    EndsOnOtherThread,
    /// The capture ends, though its first stream does not wait for the node from this line.
    LeavesBranch(Site),
}

pub fn explain(scene: Scene, mistake: &InGraph) -> Explanation {
    use {FindingKind as Kind, InGraph::*};
    let allocated = |id: AllocationId| scene.allocations[id].allocated_at().map(|at| (at, "allocated here"));
    let (kind, words, related) = match *mistake {
        MissingDependency { earlier, later, need, is_captured } => (
            Kind::MissingSync,
            missing_dependency(scene, [earlier, later], need, is_captured),
            vec![Some((earlier, "the other node comes from here")), Some((later, "this node comes from here"))],
        ),
        FreedBeforeLaunch { allocation, node } => {
            let freed_at = match scene.allocations[allocation].life {
                Life::Freed { at, .. } => Some(at),
                Life::Live | Life::Null => None,
            };
            let freed = freed_at.map(|at| (at, "freed here"));
            let related = vec![Some((node, "this node uses it")), freed, allocated(allocation)];
            (Kind::UseAfterFree, freed_before_launch(scene, allocation, node, freed_at), related)
        }
        EndedBeforeLaunch { variable, node } => {
            let declared = variable.and_then(allocated).map(|(at, _)| (at, "declared here"));
            let related = vec![Some((node, "this node uses it")), declared];
            (Kind::UseAfterFree, ended_before_launch(scene, variable, node), related)
        }
        NotAllocatedYet(id) => (Kind::UseAfterFree, not_allocated_yet(scene, id), vec![allocated(id)]),
        StillAllocated(id) => (Kind::InvalidLaunch, still_allocated(scene, id), vec![allocated(id)]),
        FreeOfOtherMemory(id) => (Kind::InvalidFree, free_of_other_memory(scene, id), vec![allocated(id)]),
        SecondFreeNode { allocation, first_at } => (
            Kind::DoubleFree,
            second_free_node(scene, allocation, first_at),
            vec![Some((first_at, "first freed here"))],
        ),
        FillWidthInBytes { allocation, width, element_bytes } => (
            Kind::OutOfBounds,
            fill_width_in_bytes(scene, allocation, width, element_bytes),
            vec![allocated(allocation)],
        ),
        FailedUpdate { ref why, launched_at } => {
            (Kind::InvalidArgument, failed_update(scene, why, launched_at), vec![Some((launched_at, "launched here"))])
        }
        UnsetCondition { condition, created_at } => {
            (Kind::UninitializedRead, unset_condition(scene, condition), vec![Some((created_at, "created here"))])
        }
        ConditionSetOutside { condition, created_at } => {
            (Kind::InvalidArgument, condition_set_outside(scene, condition), vec![Some((created_at, "created here"))])
        }
        BrokenCapture { function, why, began_at } => {
            let branch = if let Breach::LeavesBranch(at) = why { Some((at, "nothing waits for this")) } else { None };
            let related = vec![branch, Some((began_at, "the capture begins here"))];
            (Kind::BrokenCapture, broken_capture(scene, function, why, began_at), related)
        }
    };
    Explanation { kind, severity: Severity::Error, words, related: related.into_iter().flatten().collect() }
}

fn missing_dependency(scene: Scene, nodes: [Site; 2], need: Need, is_captured: bool) -> Words {
    let [earlier, later] = nodes.map(|at| format!("the node from {}", scene.site(at)));
    let earlier = if nodes[0] == nodes[1] { "another node from that line".into() } else { earlier };
    let (what, effect) = match need {
        Need::SameBytes { access, theirs } => (
            format!(
                "{later} {} `{}`, which {earlier} {}",
                verb(access.intent),
                scene.text(access.pointer),
                verb(theirs)
            ),
            "They may run in either order or at once, with no error",
        ),
        Need::Allocated(id) => {
            (format!("{later} uses `{}`, which {earlier} allocates", scene.name(id)), "The memory may not exist yet")
        }
        Need::Freed(id) => {
            (format!("{later} frees `{}`, which {earlier} uses", scene.name(id)), "The memory may be gone too soon")
        }
    };
    let fix = match is_captured {
        false if nodes[0] == nodes[1] => "Make the one depend on the other, or give each memory of its own.".into(),
        true => format!(
            "Capture both on one stream. Or record an event after {}, and have the other stream wait for it before {}.",
            scene.site(nodes[0]),
            scene.site(nodes[1])
        ),
        false if !scene.is_program() => format!(
            "Name {earlier} in the `after` of {}, which are the dependencies that cudaGraphAddKernelNode takes.",
            scene.site(nodes[1])
        ),
        false => {
            format!("List {earlier} among the dependencies of {later}, or add the edge with cudaGraphAddDependencies.")
        }
    };
    Words::new(format!("In this graph {what}, and neither depends on the other. {effect}."), fix)
}

fn freed_before_launch(scene: Scene, id: AllocationId, node: Site, freed_at: Option<Site>) -> Words {
    let (name, freer) = (scene.name(id), freed_at.map_or("something".into(), |at| scene.site(at)));
    Words::new(
        format!(
            "The graph's node from {} uses `{name}`, which {freer} freed. A graph keeps the addresses that it was built \
             with, whatever the pointers hold by now. It often seems to work, until the memory is handed out again.",
            scene.site(node)
        ),
        format!(
            "Keep `{name}` until the graph's last launch. If it has to move, build the graph again, and instantiate \
             that or pass it to cudaGraphExecUpdate."
        ),
    )
}

fn ended_before_launch(scene: Scene, variable: Option<AllocationId>, node: Site) -> Words {
    let what = variable.map_or("memory on the stack".into(), |id| format!("the local variable `{}`", scene.name(id)));
    Words::new(
        format!(
            "The graph's node from {} is given {what}, which has gone out of scope. A node keeps only the address, and \
             uses it at each launch, so it now reads or overwrites whatever lies there.",
            scene.site(node)
        ),
        "Use memory that lasts until the graph's last launch, such as that of cudaMallocHost. Or pass a value that \
         never changes as a kernel's argument, which the node does keep.",
    )
}

fn not_allocated_yet(scene: Scene, id: AllocationId) -> Words {
    Words::new(
        format!(
            "A graph's node allocates `{}`, and that node has not run. Adding or capturing it only settles the address.",
            scene.name(id)
        ),
        "Launch that graph first, and order this after it. Within the graph, make this depend on the allocation.",
    )
}

fn still_allocated(scene: Scene, id: AllocationId) -> Words {
    let name = scene.name(id);
    Words::new(
        format!(
            "The graph allocates `{name}`, which is still allocated from its last launch. So this launch fails with \
             cudaErrorInvalidValue, and runs nothing."
        ),
        format!(
            "Free `{name}` inside the graph or between its launches, or instantiate it with \
             cudaGraphInstantiateFlagAutoFreeOnLaunch."
        ),
    )
}

fn free_of_other_memory(scene: Scene, id: AllocationId) -> Words {
    Words::new(
        format!(
            "A graph can only free what a graph allocates, and this is {}. The call fails, and the memory stays allocated.",
            scene.memory(id)
        ),
        "Free it outside the graph, after the last launch. Or allocate it inside the graph too.",
    )
}

fn second_free_node(scene: Scene, id: AllocationId, first_at: Site) -> Words {
    Words::new(
        format!("The node from {} already frees `{}`, so the call fails.", scene.site(first_at), scene.name(id)),
        "Free each allocation once.",
    )
}

fn fill_width_in_bytes(scene: Scene, id: AllocationId, width: u64, element_bytes: u64) -> Words {
    Words::new(
        format!(
            "A memset node's width counts elements, not bytes. With an elementSize of {element_bytes}, a width of \
             {width} is {} bytes, which is more than `{}` has room for. The call fails.",
            width * element_bytes,
            scene.name(id)
        ),
        format!("Set width to {}, the number of elements in a row.", width / element_bytes),
    )
}

fn failed_update(scene: Scene, why: &str, launched_at: Site) -> Words {
    let launch = scene.site(launched_at);
    Words::new(
        format!(
            "This update fails: {why}. The program ignores that, and {launch} launches the graph as it was before."
        ),
        "Test what cudaGraphExecUpdate returns. If it fails, destroy the executable graph, and instantiate the new one.",
    )
}

fn unset_condition(scene: Scene, id: AllocationId) -> Words {
    Words::new(
        format!(
            "This conditional node tests `{}`, which has no default, and which no kernel has set in this launch of the \
             graph. Its value is undefined: often zero at first, and then whatever the last launch left.",
            scene.name(id)
        ),
        "Create the handle with a default and cudaGraphCondAssignDefault. Or have a kernel before the node call \
         cudaGraphSetConditional on every path.",
    )
}

fn condition_set_outside(scene: Scene, id: AllocationId) -> Words {
    Words::new(
        format!(
            "This kernel calls cudaGraphSetConditional for `{}`, and does not run as a node of that handle's graph. An \
             H100 faults with cudaErrorIllegalAddress.",
            scene.name(id)
        ),
        "Add the kernel to the graph, before the conditional node. To choose from outside, store the choice in device \
         memory for such a kernel to read.",
    )
}

fn broken_capture(scene: Scene, function: &str, why: Breach, began_at: Site) -> Words {
    let (what, fix) = match why {
        Breach::Unsafe { is_of_other_thread: false } => (
            "would act at once, and not at each launch of the graph, which the capture's mode forbids".into(),
            "Move it before the capture or after it. For memory of the graph's own, use cudaMallocAsync and \
             cudaFreeAsync on the captured stream.",
        ),
        Breach::Unsafe { is_of_other_thread: true } => (
            "is forbidden to every thread while another captures in cudaStreamCaptureModeGlobal".into(),
            "Capture in cudaStreamCaptureModeThreadLocal, or keep this thread from such calls meanwhile.",
        ),
        Breach::Waits => (
            "waits for captured work, or asks about it, but that is only recorded and does not run".into(),
            "Wait after cudaGraphLaunch. Within the graph, order work with streams and events, and run host code with \
             cudaLaunchHostFunc.",
        ),
        Breach::HasNoNode => ("cannot be captured".into(), "Move it before the capture or after it."),
        Breach::UsesDefaultStream => (
            "uses the default stream, which would have to wait for a stream that is being captured".into(),
            "Give it the captured stream, and use the Async form of a copy or a memset. Or move it out of the capture.",
        ),
        Breach::WaitsForOutsideEvent => (
            "makes a captured stream wait for an event that was recorded outside the capture".into(),
            "Record the event in the capture, on a stream that has first waited for the captured one. Or pass \
             cudaEventWaitExternal, to wait for it at each launch.",
        ),
        Breach::MergesCaptures => (
            "would join two captures".into(),
            "Begin the capture on one stream only. The others join it by waiting for an event of that stream.",
        ),
        Breach::EndsOnOtherStream => {
            ("is given another stream than the capture began on".into(), "End it on the stream that began it.")
        }
        Breach::EndsOnOtherThread => (
            "is called by another thread than the capture began on".into(),
            "End it on the thread that began it, or capture in cudaStreamCaptureModeRelaxed.",
        ),
        Breach::LeavesBranch(at) => (
            format!("finds that its stream does not wait for {}, on another stream of the capture", scene.site(at)),
            "Record an event after each other stream's last work, and have the first stream wait for it before the end.",
        ),
    };
    let began = scene.site(began_at);
    Words::new(format!("{function} {what}. It fails, and the capture that {began} began gives no graph."), fix)
        .cured_by(matches!(why, Breach::Waits).then_some(Cure::Remove))
}
