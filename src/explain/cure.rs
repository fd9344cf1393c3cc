//! A finding's fix as data, for the causes that are mechanical. `patch` turns one into edits, and tries them.

use serde::{Deserialize, Serialize};

/// "Here" is the finding's own line. Other lines are as `ptx::line_code` gives them, and names are as the user wrote them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Cure {
    // In a kernel.
    /// Keep the threads that have no element from coming here. The array, by the kernel's name for it, has `len`.
    /// `parameters` are the kernel's integers, each with its value in this launch.
    Guard { array: String, len: u64, parameters: Vec<(String, i64)> },
    /// A `<=` that leads here should be `<`. This one is also for host code.
    StrictBound,
    /// Put a barrier between two lines, which may be one line in a loop.
    Barrier { lines: [u32; 2] },
    /// The statement at `line` reads other threads' elements and writes its own. Put a barrier between the two halves.
    SplitUpdate { line: u32 },
    /// Every thread has to reach the barrier here.
    BarrierForAll,
    /// Make the update at this line one atomic.
    Atomic { line: u32 },
    /// An index that is used here adds `blockIdx` along this axis, from 0, with no `blockDim`. Or it leaves the block out.
    BlockOffset { axis: usize },
    /// The load here should not go through the read-only cache.
    PlainLoad,
    /// Compute the product here in 64 bits.
    Widen,
    /// Zero this `__shared__` variable before the update here.
    ZeroShared { name: String },
    /// Zero this local variable where it is declared.
    ZeroLocal { name: String },

    // At a launch.
    /// The grid here needs this many blocks along each axis.
    Grid { blocks: [u32; 3] },
    /// A `dim3` that the launch here uses is given `(a, b)`, which is only `b`.
    CommaInShape,
    /// The grid and the block of the launch at this line have changed places.
    SwapShape { line: u32 },
    /// The launch here needs at least so much dynamic shared memory.
    SharedBytes { bytes: u64, element_bytes: u64 },
    /// The kernel that is launched here has to opt in to so much.
    OptIn { bytes: u64 },
    /// Zero an allocation before the launch at this line. `size` is its size as it was written, if that is known.
    Zero { pointer: String, size: Option<String>, bytes: u64, launch: u32 },

    // At a call.
    /// The size, or the width or pitch, that is given here counts the elements of `pointer`, and should count bytes.
    SizeInBytes { pointer: String },
    /// A `sizeof` here is of a pointer or of another type, where it should be of an element of `pointer`. For a copy of
    /// a whole allocation, `whole` is that one's size as it was written.
    SizeOfElement { pointer: String, whole: Option<String> },
    /// The copy here should have this `cudaMemcpyKind`.
    Direction { kind: String },
    /// These two arguments, from 0, of the call or the launch at this line have changed places.
    SwapArguments { line: u32, positions: [usize; 2] },
    /// The argument that is written as `old` here should be `new`.
    Argument { old: String, new: String },
    /// The call here, or the `delete`, should be of this function.
    Callee { name: String },
    /// Reach this `__device__` or `__constant__` variable through its symbol, in the copy or the statement here.
    ThroughSymbol { name: String },
    /// The function that this line is in should take this parameter by reference.
    ByReference { parameter: String },
    /// The function that is called at this line should take an object of this class by reference.
    ObjectByReference { class: String, call: u32 },
    /// The local variable here hides another of its name, and its declaration should go.
    Undeclare { name: String },
    /// The call here should go.
    Remove,

    // Between calls.
    /// Wait, before this line, for the work that is queued at the line `work`.
    Wait { work: u32 },
    /// Call `cudaEventSynchronize` on the later event before this line.
    WaitForEvent,
    /// Record the event that is waited for here, after the work at this line and on its stream.
    RecordEvent { work: u32 },
    /// Fetch the last error after the failed call at this line has been dealt with.
    ClearError { failed: u32 },
    /// Move the free at this line to after the last use.
    FreeLater { free: u32 },
    /// Free what is allocated here with this function, before the pointer is lost.
    Free { pointer: String, function: String },
}
