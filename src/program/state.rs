//! All that the runtime remembers. `checks` and `calls` act on it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::thread::ThreadId;
use std::time::Instant;

use rangemap::RangeMap;

use super::codes::Code;
use super::contents::{CauseId, Causes, Contents};
use super::debug::DebugInfo;
use super::device::Device;
use super::findings::Findings;
use super::here::NOWHERE;
use super::host::arena::Arena;
use super::host::blocks::Blocks;
use super::host::stack::Frame;
use super::job::Check;
use super::progress::{Meter, Publisher};
use super::report::Line;
use super::source::Source;
use crate::emulator::{EmulatorBudget, Program, skip_host_windows};
use crate::explain::{AllocationName, Diagram, FindingKind, Names, OTHER_HOST_MEMORY, RootCauses, Scene};
use crate::rules::{
    Allocation, AllocationId, Clock, Context, HOST_ADDRESSES, Operand, Origin, Shape, Site, Space, StreamId, Ticket,
    USUAL_SHARED_BYTES,
};

pub struct Runtime {
    pub job: Check,
    pub device: Device,
    pub debug: DebugInfo,
    pub source: Source,
    pub cuda: Context,
    pub budget: EmulatorBudget,
    pub memory: Memory,
    pub host: Host,
    pub code: DeviceCode,
    pub queues: Queues,
    pub errors: HashMap<ThreadId, LastError>,
    pub names: Names,
    pub operands: HashMap<String, Operand>,
    pub root_causes: RootCauses,
    pub suspects: Suspects,
    pub findings: Findings,
    pub meter: Meter,
    pub diagram: Diagram,
}

#[derive(Default)]
pub struct Memory {
    /// One for each allocation, but for those that kernels freed again.
    pub records: HashMap<AllocationId, Record>,
    pub causes: Causes,
    /// What queued work has stored where the host can read it, by address. The host sees it once it has waited.
    pub late: RangeMap<u64, LateStore>,
    /// What the host had waited for when it was last shown such stores.
    pub delivered_by: Clock,
    /// What the program has allocated, and the part of that which takes room here.
    pub device_bytes: u64,
    pub resident_bytes: u64,
    /// By `cudaLimit`, those that were set.
    pub limits: HashMap<u32, u64>,
}

#[derive(Default)]
pub struct Record {
    /// Where it starts on the host, if the host can read it. Its bytes are then there, and not in `contents`.
    pub address: Option<u64>,
    /// `None` until something touches it.
    pub contents: Option<Contents>,
    pub unwritten: CauseId,
    /// Its size as the program wrote it.
    pub size_text: Option<String>,
    /// That size has been blamed for an overrun.
    pub is_undersized: bool,
    /// The last copy into it from the host.
    pub uploaded_at: Option<Site>,
    /// The `__device__` variable that this host variable stands in for.
    pub stands_in_for: Option<AllocationId>,
    /// For memory from a pool.
    pub allocated_by: Option<Ticket>,
    /// The function that allocated it.
    pub allocated_in: Option<String>,
    /// The allocator was given one of that function's own variables.
    pub is_into_local: bool,
    /// Where an allocator overwrote a pointer to it.
    pub repointed_at: Option<Site>,
    /// The destructor that freed it, and the line that led to that.
    pub destructor: Option<(String, Option<Site>)>,
    /// The last launch whose threads each wrote one element, of this size, and were too few for all.
    pub partly_written_by: Option<(Site, Shape, u64)>,
}

#[derive(Clone)]
pub struct LateStore {
    pub by: Ticket,
    pub start: u64,
    pub contents: Arc<Contents>,
}

pub struct Host {
    pub arena: Arena,
    pub blocks: Blocks,
    /// The variables that CUDA has been given, by address.
    pub variables: HashMap<u64, AllocationId>,
    /// The stack memory that has flags or an allocation, each with the frame whose return ends it.
    pub on_stack: HashMap<ThreadId, HashSet<(u64, Range<u64>)>>,
    /// For the bytes that are flagged as undefined.
    pub causes: RangeMap<u64, CauseId>,
    /// The last address that was read too early, and how many times in a row.
    pub polled: (u64, u32),
    /// The accesses, by their code, that have been reported as outside any allocation.
    pub reported: HashSet<u64>,
    pub has_threads: bool,
}

#[derive(Default)]
pub struct DeviceCode {
    pub modules: Vec<Module>,
    /// By the address of its stub on the host.
    pub kernels: HashMap<u64, Kernel>,
    /// By the address that host code knows it by.
    pub symbols: HashMap<u64, AllocationId>,
    pub grid_workspace: Option<AllocationId>,
}

pub struct Module {
    /// Or why there is none.
    pub program: Result<Arc<Program>, String>,
    pub variables: HashMap<String, AllocationId>,
    /// What a reset puts back. The other variables start as zeros.
    pub initializers: Vec<(AllocationId, Vec<u8>)>,
}

#[derive(Clone)]
pub struct Kernel {
    pub module: usize,
    pub symbol: String,
    pub name: String,
    /// Set by opting in.
    pub most_dynamic_shared_bytes: Option<u64>,
}

#[derive(Default)]
pub struct Queues {
    /// Both by handle.
    pub streams: HashMap<u64, Stream>,
    pub events: HashMap<u64, Event>,
    pub per_thread: HashMap<ThreadId, StreamId>,
    /// What kernels have printed, which the host shows once it has waited for them.
    pub output: Vec<(Ticket, Vec<u8>)>,
    /// When work was last queued, and whether the program has since been told that some is not ready.
    pub last_work: Option<(Instant, bool)>,
}

pub struct Stream {
    pub id: StreamId,
    pub flags: u32,
    pub priority: i32,
    pub destroyed_at: Option<Site>,
}

pub struct Event {
    pub is_timed: bool,
    pub recorded: Option<(Clock, Instant)>,
    pub destroyed_at: Option<Site>,
}

#[derive(Clone)]
pub struct LastError {
    pub code: Code,
    pub function: &'static str,
    pub at: Site,
    /// The findings made because the program ignored it, and those before it since the last error was fetched.
    pub ignored: Vec<(FindingKind, Site)>,
    /// The program has looked at it, as the call's result or as the last error.
    pub is_known: bool,
    pub launched_since: Option<Site>,
}

/// What is no mistake yet, but may turn out to have caused one.
#[derive(Default)]
pub struct Suspects {
    /// Each allocation into a pointer that pointed at other memory, by the new one.
    pub allocated_over: HashMap<AllocationId, AllocatedOver>,
    /// Allocations into an unset parameter, each with its name and its frame.
    pub into_parameters: Vec<(AllocationId, String, Frame)>,
    /// For each `__device__` variable, the last line that wrote its stand-in, and whether that was an allocator.
    pub stand_in_writes: HashMap<AllocationId, (Site, bool)>,
    /// For each stream, its last wait for an event that had not been recorded.
    pub empty_waits: HashMap<StreamId, Site>,
    /// Each launch that was refused, by its kernel, and whether the program has fetched that error.
    pub refused_launches: HashMap<u64, (Site, bool)>,
    /// The size and the line of a kernel's `malloc` that gave null.
    pub failed_malloc: Option<(u64, u32)>,
    /// The loads that have made a cause, so that a loop of launches makes only one.
    pub loads: HashMap<(u32, CauseId), CauseId>,
    /// Freed memory whose later uses have been explained.
    pub dangling: HashSet<AllocationId>,
    /// A reported mistake kept some work from being done, so that undefined values are only its consequences.
    pub has_skipped_work: bool,
    /// Likewise for null pointers.
    pub has_failed_allocation: bool,
}

pub struct AllocatedOver {
    pub old: AllocationId,
    pub is_used_by_kernel: bool,
    pub is_fetched: bool,
}

impl Runtime {
    pub fn new(job: Check, debug: DebugInfo, arena: Arena, publisher: Publisher) -> Self {
        let device = Device::new(job.gpu.as_ref(), job.device_bytes);
        let file_names = Vec::from_iter(job.files.iter().map(|file| file.name.clone()));
        let describe = move |site| match Line::of(site) {
            Some(Line { file: 0, number }) => format!("line {number}"),
            Some(Line { file, number }) => format!("line {number} of {}", file_names[file]),
            None => "a library's code".into(),
        };
        let (blocks, variables, on_stack, causes, polled, reported) = Default::default();
        let mut runtime = Self {
            source: Source::new(&job.files),
            cuda: Context::new(device.platform),
            budget: EmulatorBudget { instructions: job.instructions, memory_bytes: job.memory_bytes, deadline: None },
            memory: Memory::default(),
            host: Host { arena, blocks, variables, on_stack, causes, polled, reported, has_threads: false },
            code: DeviceCode::default(),
            queues: Queues::default(),
            errors: HashMap::new(),
            names: Names::of_program(describe),
            operands: HashMap::new(),
            root_causes: RootCauses::default(),
            suspects: Suspects::default(),
            diagram: Diagram::default(),
            job,
            device,
            debug,
            meter: Meter::new(publisher.clone()),
            findings: Findings::new(publisher),
        };
        let elsewhere = runtime.add_allocation(
            Allocation::new(Space::Host, HOST_ADDRESSES.end, Origin::Allocated(NOWHERE)),
            AllocationName { name: OTHER_HOST_MEMORY.into(), dtype: None },
            Some(0),
        );
        runtime.cuda.allocations.on_host.elsewhere = Some(elsewhere);
        runtime.diagram.hidden.insert(elsewhere);
        runtime
    }

    pub fn add_allocation(
        &mut self,
        allocation: Allocation,
        name: AllocationName,
        address: Option<u64>,
    ) -> AllocationId {
        if address.is_none() {
            skip_host_windows(&mut self.cuda.allocations, NOWHERE);
        }
        let id = self.cuda.allocations.add(allocation);
        self.names.name_allocation(id, name);
        self.memory.records.insert(id, Record { address, ..Record::default() });
        id
    }

    pub fn record(&mut self, id: AllocationId) -> &mut Record {
        self.memory.records.entry(id).or_default()
    }

    pub fn is_elsewhere(&self, id: AllocationId) -> bool {
        self.cuda.allocations.on_host.elsewhere == Some(id)
    }

    /// The error of a kernel's fault, once the host has waited for that kernel.
    pub fn sticky_error(&self) -> Option<Code> {
        let has_surfaced = self.cuda.errors.has_struck_by(self.cuda.order.host());
        self.cuda.errors.sticky_error().filter(|_| has_surfaced).and_then(Code::of)
    }

    pub fn scene(&self) -> Scene<'_> {
        Scene { names: &self.names, allocations: &self.cuda.allocations }
    }
}

impl Kernel {
    pub fn allowed_dynamic_shared_bytes(&self, static_bytes: u64) -> u64 {
        self.most_dynamic_shared_bytes.unwrap_or(USUAL_SHARED_BYTES.saturating_sub(static_bytes))
    }
}

impl PartialEq for LateStore {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.contents, &other.contents)
    }
}

impl Eq for LateStore {}
