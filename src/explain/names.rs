//! The user's names for the allocations, pointers, streams and call sites that the rules only number, and the phrases
//! that messages build from them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::array::DType;
use crate::emulator::Thread;
use crate::rules::{
    Access, Agent, AllocationId, Allocations, Intent, Operand, Origin, Pointer, Shape, Site, Space, StreamId, Type,
};

/// The name of each block that a kernel takes from the device heap. No variable can have it.
pub(super) const HEAP_BLOCK_NAME: &str = "device heap block";

/// The name of the host memory that a program's front end knows nothing about.
pub const OTHER_HOST_MEMORY: &str = "ordinary host memory";

pub(super) const AXES: [&str; 3] = ["x", "y", "z"];

pub struct Names {
    /// As in "step 3".
    describe_site: Box<dyn Fn(Site) -> String + Send>,
    is_program: bool,
    allocations: HashMap<AllocationId, AllocationName>,
    details: HashMap<AllocationId, Details>,
    constants: HashSet<AllocationId>,
    operands: Vec<OperandName>,
    streams: HashMap<StreamId, String>,
    /// The hidden streams of graphs, each with the graph's last launch.
    lanes: HashMap<StreamId, Site>,
}

pub struct AllocationName {
    pub name: String,
    /// `None` for untyped bytes.
    pub dtype: Option<Type>,
}

/// What only a whole program tells of an allocation.
#[derive(Default)]
pub struct Details {
    /// Its size as the program wrote it.
    pub size_text: Option<String>,
    /// Of one element, structs included. Zero if that is not known.
    pub element_bytes: u64,
    /// The other end of its last copy between the host and the device.
    pub counterpart: Option<AllocationId>,
    /// Its first copy to the host went over values that the host had set, and that were not zeros.
    pub has_replaced_values: bool,
    /// The bytes from one row to the next, if CUDA chose them.
    pub pitch: Option<u64>,
}

pub struct OperandName {
    pub text: String,
    pub lineage: Lineage,
    /// The `__device__` variable that the pointer was loaded from, if it was.
    pub held_by_variable: Option<AllocationId>,
}

/// Identifies a pointer value across assignments: all copies of one pointer share it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lineage(pub usize);

/// The context that a message is written in: the user's names, and the state of each allocation.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub names: &'a Names,
    pub allocations: &'a Allocations,
}

impl Names {
    pub fn new(describe_site: fn(Site) -> String) -> Self {
        Self { is_program: false, ..Self::of_program(describe_site) }
    }

    /// For a whole program, whose messages use C++ terms in place of a scenario's.
    pub fn of_program(describe_site: impl Fn(Site) -> String + Send + 'static) -> Self {
        let (allocations, details, constants, operands, streams, lanes) = Default::default();
        let describe_site = Box::new(describe_site);
        Self { describe_site, is_program: true, allocations, details, constants, operands, streams, lanes }
    }

    pub fn name_allocation(&mut self, id: AllocationId, name: AllocationName) {
        self.allocations.insert(id, name);
    }

    /// Marks a `__constant__` variable, which the rules treat as plain device memory.
    pub fn note_constant(&mut self, id: AllocationId) {
        self.constants.insert(id);
    }

    pub fn is_constant(&self, id: AllocationId) -> bool {
        self.constants.contains(&id)
    }

    /// Names an allocation that a kernel took from the device heap.
    pub fn name_heap_block(&mut self, id: AllocationId) {
        self.name_allocation(id, AllocationName { name: HEAP_BLOCK_NAME.into(), dtype: None });
    }

    pub fn name_stream(&mut self, id: StreamId, name: &str) {
        self.streams.insert(id, name.to_owned());
    }

    pub fn name_lane(&mut self, id: StreamId, launched_at: Site) {
        self.lanes.insert(id, launched_at);
    }

    /// For a stream that is a graph's lane.
    pub(super) fn launch_of(&self, id: StreamId) -> Option<Site> {
        self.lanes.get(&id).copied()
    }

    pub fn add_operand(&mut self, name: OperandName) -> Operand {
        self.operands.push(name);
        Operand(self.operands.len() - 1)
    }

    pub fn allocation(&self, id: AllocationId) -> &AllocationName {
        &self.allocations[&id]
    }

    pub fn details(&self, id: AllocationId) -> &Details {
        static NONE: Details =
            Details { size_text: None, element_bytes: 0, counterpart: None, has_replaced_values: false, pitch: None };
        self.details.get(&id).unwrap_or(&NONE)
    }

    pub fn details_mut(&mut self, id: AllocationId) -> &mut Details {
        self.details.entry(id).or_default()
    }

    pub fn operand(&self, operand: Operand) -> &OperandName {
        &self.operands[operand.0]
    }
}

impl<'a> Scene<'a> {
    /// As in "step 3".
    pub fn site(self, site: Site) -> String {
        (self.names.describe_site)(site)
    }

    pub(super) fn is_program(self) -> bool {
        self.names.is_program
    }

    /// Picks the wording that suits the front end.
    pub(super) fn scenario_or_program<T>(self, for_scenario: T, for_program: T) -> T {
        if self.is_program() { for_program } else { for_scenario }
    }

    /// What a call site is called, as in "Drop this step".
    pub(super) fn site_noun(self) -> &'static str {
        self.scenario_or_program("step", "line")
    }

    /// As `site`, to open a sentence.
    pub(super) fn site_capitalized(self, site: Site) -> String {
        capitalized(self.site(site))
    }

    pub fn text(self, pointer: Pointer) -> &'a str {
        &self.names.operand(pointer.operand).text
    }

    /// As in `&d`, where `d` is a pointer.
    pub(super) fn is_address_of_pointer(self, pointer: Pointer) -> bool {
        let is_pointer = |id| self.names.allocation(id).dtype == Some(Type::Ptr) && self.allocations[id].bytes == 8;
        self.text(pointer).starts_with('&') && pointer.place.allocation().is_some_and(is_pointer)
    }

    pub fn name(self, id: AllocationId) -> &'a str {
        &self.names.allocation(id).name
    }

    /// As in "the device memory `a` from step 0".
    pub fn memory(self, id: AllocationId) -> String {
        let (allocation, name) = (&self.allocations[id], self.name(id));
        match allocation.origin {
            Origin::Allocated(at) if name == HEAP_BLOCK_NAME => format!("heap memory from {}", self.site(at)),
            Origin::Allocated(_) if name == OTHER_HOST_MEMORY => name.into(),
            Origin::Allocated(at) => format!("the {} memory `{name}` from {}", allocation.space, self.site(at)),
            Origin::Variable => format!("the {} variable `{name}`", self.qualifier(id)),
        }
    }

    /// The qualifier that a variable is declared with.
    pub(super) fn qualifier(self, id: AllocationId) -> &'static str {
        match self.allocations[id].space {
            Space::Managed => "__managed__",
            _ if self.names.is_constant(id) => "__constant__",
            _ => "__device__",
        }
    }

    /// As in "10 i32 (40 bytes)".
    pub(super) fn size(self, id: AllocationId) -> String {
        let bytes = self.allocations[id].bytes as u64;
        match self.names.allocation(id).dtype {
            Some(dtype) => format!("{} {} ({bytes} bytes)", bytes / dtype.size(), self.dtype(dtype)),
            None => match self.element_bytes(id) {
                Some(size) => format!("{} elements ({bytes} bytes)", bytes / size),
                None => format!("{bytes} bytes"),
            },
        }
    }

    /// As it was declared.
    pub fn element_bytes(self, id: AllocationId) -> Option<u64> {
        let of_struct = Some(self.names.details(id).element_bytes).filter(|&bytes| bytes > 1);
        self.names.allocation(id).dtype.map(Type::size).or(of_struct)
    }

    /// The name of the live memory on the other side that it was last copied to or from, if the source shows one.
    pub(super) fn counterpart(self, id: AllocationId) -> Option<&'a str> {
        let other = self.names.details(id).counterpart.filter(|&other| self.allocations[other].is_live())?;
        Some(self.name(other)).filter(|name| !name.contains(' ') && *name != self.name(id))
    }

    /// A scenario's `i32` is a program's `int`.
    pub(super) fn dtype(self, dtype: Type) -> String {
        use DType::*;
        let in_cpp = match dtype {
            Type::Ptr => "pointer",
            Type::Number(I8) => "char",
            Type::Number(U8) => "unsigned char",
            Type::Number(I16) => "short",
            Type::Number(U16) => "unsigned short",
            Type::Number(I32) => "int",
            Type::Number(U32) => "unsigned",
            Type::Number(I64) => "long",
            Type::Number(U64) => "unsigned long",
            Type::Number(F16) => "half",
            Type::Number(Bf16) => "bfloat16",
            Type::Number(F32) => "float",
            Type::Number(F64) => "double",
        };
        self.scenario_or_program(dtype.to_string(), format!("`{in_cpp}`"))
    }

    pub(super) fn deallocator(self, space: Space) -> &'static str {
        if space == Space::Host { self.scenario_or_program("free", "free or delete") } else { deallocator(space) }
    }

    pub(super) fn stream(self, id: StreamId) -> String {
        if id == StreamId::DEFAULT {
            "the default stream".into()
        } else if let Some(at) = self.names.launch_of(id) {
            format!("the graph that {} launches", self.site(at))
        } else {
            format!("stream `{}`", self.names.streams[&id])
        }
    }
}

/// As in "element 10", "elements 2 to 5" or, with no `element_bytes`, "bytes 8 to 23".
pub fn extent(Range { start, end }: Range<i64>, element_bytes: Option<i64>) -> String {
    match element_bytes {
        Some(size) if end - start == size => format!("element {}", start / size),
        Some(size) => format!("elements {} to {}", start / size, end / size - 1),
        None => format!("bytes {start} to {}", end - 1),
    }
}

/// As in "thread 10", or "thread (1, 2) of block 3".
pub fn thread(thread: Thread, shape: Shape) -> String {
    let block = (shape.blocks() > 1).then(|| format!(" of block {}", coordinates(thread.block, shape.grid)));
    format!("thread {}{}", coordinates(thread.index, shape.block), block.unwrap_or_default())
}

/// As many of them as `extents` has dimensions.
pub fn coordinates(index: [u32; 3], extents: [u32; 3]) -> String {
    match (index, extents) {
        ([x, ..], [_, 1, 1]) => x.to_string(),
        ([x, y, _], [.., 1]) => format!("({x}, {y})"),
        ([x, y, z], _) => format!("({x}, {y}, {z})"),
    }
}

pub fn capitalized(mut text: String) -> String {
    text[..1].make_ascii_uppercase();
    text
}

/// As in "The kernel writes".
pub fn agent_and_verb(access: &Access) -> String {
    let subject = match access.agent {
        Agent::Host => "The host",
        Agent::Kernel => "The kernel",
        Agent::Driver => "The call",
    };
    format!("{subject} {}", verb(access.intent))
}

pub fn verb(intent: Intent) -> &'static str {
    match intent {
        Intent::Read => "reads",
        Intent::Write => "writes",
    }
}

pub fn deallocator(space: Space) -> &'static str {
    match space {
        Space::Host => "free",
        Space::Pinned => "cudaFreeHost",
        Space::Device | Space::Managed => "cudaFree",
        Space::Heap => "delete[] in a kernel",
    }
}
