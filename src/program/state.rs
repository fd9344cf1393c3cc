//! All that the runtime is given about a program, and all that it remembers. `checks` and `calls` act on it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rangemap::RangeMap;
use serde::{Deserialize, Serialize};

use super::call_site::{CallSite, NOWHERE};
use super::codes::{Code, Outcome};
use super::debug::DebugInfo;
use super::driver::Driver;
use super::files::Files;
use super::findings::{Findings, Meter, Publisher};
use super::gpu::{DEFAULT_LIMITS, Gpu, USUAL_REGISTERS};
use super::graphs::{CapturedEvent, Graphs};
use super::host::arena::Arena;
use super::host::blocks::Blocks;
use super::host::loader;
use super::host::machine_code::Fate;
use super::host::stack::Frame;
use super::libraries::Libraries;
use super::source::Source;
use super::textures::Textures;
use super::threads::{ThreadNumber, Threads};
use crate::backend::Attributes;
use crate::device::{Cause, Contents, Device, Screening};
use crate::emulator::{EmulatorBudget, PointerOrigin, Program, Wrap, skip_host_windows};
use crate::explain::launches::InLaunch;
use crate::explain::{
    AllocationName, Diagram, FindingKind, Names, OTHER_HOST_MEMORY, RootCauses, Scene, ShortGrid, WhyUnread,
};
use crate::rules::{
    Allocation, AllocationId, ByteSet, Clock, Context, HOST_ADDRESSES, Mistake, Operand, Origin, Shape, Site, Space,
    StreamId, Ticket, USUAL_SHARED_BYTES,
};
use crate::toolchain::fatbin::DeviceImages;
use crate::toolchain::program::{Kernels, Resources};

/// Tells how many threads the emulator may use now.
pub type ThreadShare = Box<dyn Fn() -> usize + Send>;

#[derive(Serialize, Deserialize)]
pub struct Check {
    pub kernels: Kernels,
    /// Of the toolkit: 12 or 13.
    pub cuda_major: u32,
    pub cuda_minor: u32,
    pub gpu: Option<Attributes>,
    /// What the program may allocate on that GPU. `None` with no GPU.
    pub device_bytes: Option<u64>,
    pub with_state: bool,
    /// The emulator's budget, for all launches together.
    pub instructions: u64,
    /// `--program-memory`: for its arrays, on the host and the device, and for checking a launch.
    pub memory_bytes: u64,
}

pub struct Runtime {
    pub job: Check,
    /// The process is the program's own, and no runner.
    pub is_standalone: bool,
    /// It is the child of a fork, whose parent had begun to use CUDA. Every call fails there.
    pub is_forked_too_late: bool,
    pub files: &'static Files,
    pub gpu: Gpu,
    pub device: Device,
    /// Where long launches may be checked on a GPU.
    pub screening: Option<Screening>,
    pub debug: DebugInfo,
    pub source: Source,
    pub cuda: Context,
    pub budget: EmulatorBudget,
    thread_share: ThreadShare,
    pub memory: Allocated,
    pub host: Host,
    pub threads: Threads,
    pub code: DeviceCode,
    pub queues: Queues,
    pub graphs: Graphs,
    pub textures: Textures,
    pub driver: Driver,
    pub libraries: Libraries,
    pub errors: HashMap<ThreadNumber, LastError>,
    pub names: Names,
    pub operands: HashMap<String, Operand>,
    pub root_causes: RootCauses,
    pub suspects: Suspects,
    pub findings: Findings,
    pub meter: Meter,
    pub diagram: Diagram,
}

#[derive(Default)]
pub struct Allocated {
    /// One for each allocation, but for those that kernels freed again.
    pub records: HashMap<AllocationId, Record>,
    /// What the host had waited for when it was last shown the stores of queued work.
    pub delivered_by: Clock,
    /// What the program has allocated.
    pub device_bytes: u64,
    /// The number of the first allocation since the device was last reset.
    pub first_since_reset: usize,
    /// By `cudaLimit`, those that were set.
    pub limits: HashMap<u32, u64>,
}

#[derive(Default)]
pub struct Record {
    /// Where it starts on the host, if the host can read it.
    pub address: Option<u64>,
    /// It is a function's parameter, and so never unset.
    pub is_parameter: bool,
    /// It is a local variable, whose function has returned.
    pub has_ended: bool,
    /// The sizes of the floating-point numbers that it was last given, or'ed together. Zero if that is not known.
    pub float_sizes: u32,
    /// The copy that gave it those, if the declared types of that differ.
    pub doubtful_copy: Option<(Site, Mistake)>,
    /// The line of a reported mistake that kept something from writing it.
    pub left_unwritten_by: Option<Site>,
    /// The latest work on it that was forgotten before every thread had waited for it.
    pub forgotten: Option<Ticket>,
    /// A finding already explains why it is never freed.
    pub is_loss_explained: bool,
    /// That size has been blamed for an overrun.
    pub is_undersized: bool,
    /// The last copy into it from the host.
    pub uploaded_at: Option<Site>,
    /// The `__device__` variable that this host variable stands in for.
    pub stands_in_for: Option<AllocationId>,
    /// Only `cudaFree` and `cudaFreeAsync` end such memory, and no reset does.
    pub is_from_pool: bool,
    /// For memory from a pool.
    pub allocated_by: Option<Ticket>,
    /// The user's own code allocated it, and not a library's.
    pub is_users: bool,
    /// The allocator was given one of that function's own variables.
    pub is_into_local: bool,
    pub is_allocated_in_method: bool,
    /// The base of the frame whose variable-length array the allocator stored into.
    pub in_array_of: Option<u64>,
    /// Where an allocator overwrote a pointer to it.
    pub repointed_at: Option<Site>,
    /// The last launch whose threads each wrote one element, of this size, and were too few for all.
    pub partly_written_by: Option<(Site, Shape, u64)>,
    /// A launch's mistake, which is the finding if an unwritten part of it is used.
    pub left_out_by: Option<(Site, InLaunch)>,
    pub has_had_upload: bool,
    /// The last copy in rows into it, if its width looks like a count of elements: that width, and their size.
    pub narrow_copy: Option<(Site, u64, u64)>,
}

pub struct Host {
    pub arena: Arena,
    pub blocks: Blocks,
    /// The code that owns the process was built for checking, so that every `free` and the end of `main` are seen.
    pub is_program_checked: bool,
    /// The memory that the program has mapped for itself.
    pub mappings: rangemap::RangeSet<u64>,
    /// What checked modules hold that is not checked. It only matters once the process uses CUDA.
    pub plain_inputs: Vec<&'static str>,
    /// The modules that have used CUDA, by their base, and whether they did from checked code.
    pub noted_callers: HashSet<(u64, bool)>,
    /// The variables that CUDA has been given, by address.
    pub variables: BTreeMap<u64, AllocationId>,
    /// The stack memory that has flags or an allocation, each with the frame whose return ends it.
    pub on_stack: HashMap<ThreadNumber, HashSet<(u64, Range<u64>)>>,
    /// For the bytes that are flagged as undefined.
    pub causes: RangeMap<u64, Cause>,
    /// The last address that was read too early, and how many times in a row.
    pub polled: (u64, u32),
    /// The accesses, by their code and their line, that have been reported as outside any allocation.
    pub reported: HashSet<(u64, Site)>,
    /// By their code, the subscripts that have left their array, each with the indices that the run may go on with.
    pub overrun_arrays: HashMap<u64, Range<i64>>,
    /// For each subscript that may only give the address of an array's end, that index.
    pub array_ends: HashMap<u64, i64>,
    /// Of the loads that have met undefined bytes, by their code.
    pub fates: HashMap<u64, Arc<Fate>>,
    /// For each thread, a store of a call's result that would be too early, unless that call waits.
    pub early_results: HashMap<ThreadNumber, EarlyResult>,
}

pub struct EarlyResult {
    pub call_site: CallSite,
    pub bytes: Range<u64>,
    /// The frame that makes the store, as the call returns to it.
    pub waiting: Frame,
}

#[derive(Default)]
pub struct DeviceCode {
    pub modules: Vec<Module>,
    /// By the address of its stub on the host.
    pub kernels: HashMap<u64, Kernel>,
    /// By the address that host code knows it by.
    pub symbols: HashMap<u64, AllocationId>,
    pub grid_workspace: Option<AllocationId>,
    /// Once a finding has needed it: by the name and the size of each array of structs, the size of one.
    pub struct_arrays: Option<BTreeMap<(String, u64), u64>>,
}

/// The kernels of one source file, or of several that were linked together.
#[derive(Default)]
pub struct Module {
    /// Until it is first needed.
    pub unloaded: Vec<DeviceImages>,
    /// After that: the program, or why there is none.
    pub program: Option<Result<Arc<Program>, String>>,
    /// Once it has been looked for: the same code, compiled with `-G`.
    pub unoptimised: Option<Option<Arc<Program>>>,
    /// By symbol. A library's own kernels may have none.
    pub resources: BTreeMap<String, Resources>,
    pub variables: HashMap<String, AllocationId>,
    /// What a reset puts back. The other variables start as zeros.
    pub initializers: Vec<(AllocationId, Vec<u8>)>,
}

#[derive(Clone)]
pub struct Kernel {
    pub module: usize,
    pub symbol: String,
    /// Empty until its module is loaded.
    pub name: String,
    /// It is Thrust's or CUB's.
    pub is_of_library: bool,
    pub resources: Option<Resources>,
    /// Set by opting in.
    pub max_dynamic_shared_bytes: Option<u64>,
}

#[derive(Default)]
pub struct Queues {
    /// Both by handle.
    pub streams: HashMap<u64, Stream>,
    pub events: HashMap<u64, Event>,
    pub per_thread: HashMap<ThreadNumber, StreamId>,
    /// What kernels have printed to standard output and standard error. The host shows it once it has waited for them.
    pub output: Vec<(Ticket, Vec<u8>, Vec<u8>)>,
    /// `None` once the program has been told that some work is not ready.
    pub last_work: Option<LastWork>,
    /// The lines that have reset the device.
    pub resets: HashSet<Site>,
    pub host_functions: HashSet<Ticket>,
    /// Only once there are threads: how work that does not merely update an allocation uses it.
    pub uses: HashMap<(Ticket, AllocationId), WholeUse>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WholeUse {
    /// It puts other values there, whatever was there before.
    Overwrite,
    Download,
}

/// The calling thread as it was when work was last queued.
#[derive(Clone, Copy)]
pub struct LastWork {
    pub queued: Instant,
    /// These two cost system calls, so they may be from a moment before: from `sampled`.
    pub sampled: Instant,
    pub cpu_time: Duration,
    pub times_asleep: i64,
}

pub struct Stream {
    pub id: StreamId,
    pub flags: u32,
    pub priority: i32,
    pub destroyed_at: Option<Site>,
}

#[derive(Default)]
pub struct Event {
    pub is_timed: bool,
    pub recorded: Option<(Clock, Instant)>,
    pub recorded_on: Option<(Site, StreamId)>,
    /// In place of that, if it was last recorded in a capture.
    pub captured: Option<CapturedEvent>,
    /// The line that asked for its time before anything had waited for it.
    pub timed_early_at: Option<Site>,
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
    pub into_parameters: Vec<IntoParameter>,
    pub failed_allocations: Vec<FailedAllocation>,
    /// For each `__device__` variable, the last line that wrote its stand-in, and whether that was an allocator.
    pub stand_in_writes: HashMap<AllocationId, (Site, bool)>,
    /// For each stream, its last wait for an event.
    pub event_waits: HashMap<StreamId, EventWait>,
    /// Each launch that was refused, by its kernel, and whether the program has fetched that error.
    pub refused_launches: HashMap<u64, (Site, bool)>,
    /// For each allocation where a launch stored nulls after its `malloc` failed: those bytes, and that call's size
    /// and line.
    pub nulls_from_malloc: HashMap<AllocationId, (ByteSet, (u64, u32))>,
    /// Likewise for those that were copied to the host, by their addresses there.
    pub fetched_nulls: BTreeMap<u64, (u64, u32)>,
    /// Freed memory whose later uses have been explained.
    pub dangling: HashMap<AllocationId, Site>,
    pub left_behind: BTreeMap<AllocationId, LeftBehind>,
    pub reaches: HashMap<AllocationId, Vec<Reach>>,
    /// Those that may yet turn out to be mostly unread.
    pub uploads: BTreeMap<AllocationId, Upload>,
    /// By each kernel's name.
    pub results: BTreeMap<String, Results>,
    /// The program has asked for the time between two events.
    pub is_timed: bool,
    /// By a program's address, and a kernel's number in it.
    pub probed: HashMap<(usize, Option<usize>), Probed>,
    pub probed_instructions: u64,
}

pub struct EventWait {
    pub at: Site,
    /// Unless the event had no record: its line, its stream, and all that was queued there by the time of the wait.
    pub record: Option<(Site, StreamId, Clock)>,
}

/// Values that a launch's grid was too small to reach.
pub struct LeftBehind {
    pub at: Site,
    pub kernel: String,
    pub grid: ShortGrid,
    /// The first and the last of them, and a byte that the launch did reach.
    pub watched: [Range<usize>; 2],
    pub done_at: usize,
    pub has_values: bool,
    /// The allocation still holds them.
    pub is_on_device: bool,
    pub is_used: bool,
    /// Where the host has the watched ones, and which of those it has loaded but not yet stored.
    pub on_host: Vec<Range<u64>>,
    pub loaded: Vec<Range<u64>>,
}

/// A launch that stored to an allocation, from the byte `start` on.
pub struct Reach {
    pub kernel: String,
    pub grid: [u32; 3],
    pub start: usize,
}

/// The first copy from the host to an allocation's start.
pub struct Upload {
    pub at: Site,
    pub bytes: u64,
    /// What kernels have read or written since.
    pub used: ByteSet,
    pub why: Option<(Site, WhyUnread)>,
    /// How many there had been before it.
    pub launches: u64,
}

/// Of all the launches of one kernel.
pub struct Results {
    pub launched_at: Site,
    pub written: BTreeSet<AllocationId>,
    pub is_used: bool,
    /// The number of its last launch, and whether any has read global memory.
    pub last_launch: u64,
    pub has_input: bool,
    /// An upload over one of them, since the last launch.
    pub overwritten: Option<(Site, AllocationId)>,
}

/// What has been learnt of one kernel, beside its launches.
#[derive(Default)]
pub struct Probed {
    pub shapes: Vec<Shape>,
    /// Each with the accesses whose addresses it gives.
    pub wraps: Vec<(Shape, Wrap, Vec<usize>)>,
    /// If it loads an unset variable, its later launches are probed too, for so many instructions in all.
    pub later_instructions: u64,
    pub loads: Option<Arc<Loads>>,
}

/// The pointers that a kernel loads through with an index that is data or in a search, and with one that has an unscaled `blockIdx`.
#[derive(Default)]
pub struct Loads {
    pub by_data: Vec<PointerOrigin>,
    /// It calls a function, which may load anything.
    pub has_call: bool,
    /// Each with the axis and the line.
    pub unscaled: Vec<(PointerOrigin, usize, u32)>,
}

/// A variable that an expression names. A member that is named without its `this` has no address.
#[derive(Debug, Clone, PartialEq)]
pub struct Named {
    pub name: String,
    pub address: Option<u64>,
    pub bytes: u64,
    pub frame: Option<Frame>,
}

/// An allocation into a parameter that was unset.
#[derive(Clone)]
pub struct IntoParameter {
    pub allocation: AllocationId,
    pub parameter: String,
    /// What the caller passed for it.
    pub passed: Vec<Named>,
}

/// A call that failed, with a finding, and so left a pointer unset.
pub struct FailedAllocation {
    pub at: Site,
    /// Where the pointer is.
    pub out: u64,
    pub holders: Vec<Named>,
}

pub struct AllocatedOver {
    pub old: AllocationId,
    pub is_used_by_kernel: bool,
    pub is_fetched: bool,
}

impl Runtime {
    pub fn new(
        job: Check,
        files: &'static Files,
        arena: Arena,
        publisher: Publisher,
        thread_share: ThreadShare,
    ) -> Self {
        let gpu = Gpu::new(job.gpu.as_ref(), job.kernels.architecture, job.device_bytes);
        let blocks = Blocks::new(job.memory_bytes);
        let debug = DebugInfo::new(files);
        let executable = || debug.open(loader::all().first()?.code.start);
        let is_program_checked = !files.are_on_disk() || executable().is_some_and(|it| it.is_checked);
        let (noted_callers, variables, on_stack, causes, polled, reported, fates, early_results) = Default::default();
        let mut runtime = Self {
            source: Source::new(files),
            is_standalone: files.are_on_disk(),
            is_forked_too_late: false,
            files,
            cuda: Context::new(gpu.platform),
            device: Device::new(job.memory_bytes),
            screening: None,
            budget: EmulatorBudget {
                instructions: job.instructions,
                memory_bytes: job.memory_bytes,
                threads: 1,
                deadline: None,
            },
            thread_share,
            memory: Allocated::default(),
            host: Host {
                arena,
                blocks,
                is_program_checked,
                mappings: Default::default(),
                plain_inputs: Vec::new(),
                noted_callers,
                variables,
                on_stack,
                causes,
                polled,
                reported,
                overrun_arrays: HashMap::new(),
                array_ends: HashMap::new(),
                fates,
                early_results,
            },
            threads: Threads::default(),
            code: DeviceCode::default(),
            queues: Queues::default(),
            graphs: Graphs::default(),
            textures: Textures::default(),
            driver: Driver::default(),
            libraries: Libraries::default(),
            errors: HashMap::new(),
            names: Names::of_program(move |site| files.describe(site)),
            operands: HashMap::new(),
            root_causes: RootCauses::default(),
            suspects: Suspects::default(),
            diagram: Diagram::default(),
            job,
            gpu,
            debug,
            meter: Meter::new(publisher.clone()),
            findings: Findings::new(publisher, files.are_on_disk()),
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
        let len = allocation.bytes as usize;
        let id = self.cuda.allocations.add(allocation);
        if address.is_none() {
            self.device.memory.add(id, Contents::filled(len, 0));
        }
        self.names.name_allocation(id, name);
        self.memory.records.insert(id, Record { address, ..Record::default() });
        id
    }

    /// What the program's own blocks on the host leave of its limit, for CUDA's memory and for checking a launch.
    pub fn room_bytes(&self) -> u64 {
        self.job.memory_bytes.saturating_sub(self.host.blocks.resident_bytes())
    }

    /// Before each launch.
    pub fn refresh_budget(&mut self) {
        (self.budget.memory_bytes, self.budget.threads) = (self.room_bytes(), (self.thread_share)());
    }

    pub fn record(&mut self, id: AllocationId) -> &mut Record {
        self.memory.records.entry(id).or_default()
    }

    /// By `cudaLimit`.
    pub fn limit(&self, which: u32) -> Outcome<u64> {
        self.memory.limits.get(&which).copied().or(DEFAULT_LIMITS[which as usize]).ok_or(Code::UnsupportedLimit)
    }

    /// The function that allocated it.
    pub fn allocated_in(&self, id: AllocationId) -> Option<String> {
        Some(self.debug.stack(self.cuda.allocations[id].allocated_at()?).first()?.function.clone())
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
    pub fn registers(&self) -> u32 {
        self.resources.map_or(USUAL_REGISTERS, |it| it.registers)
    }

    pub fn allowed_dynamic_shared_bytes(&self, static_bytes: u64) -> u64 {
        self.max_dynamic_shared_bytes.unwrap_or(USUAL_SHARED_BYTES.saturating_sub(static_bytes))
    }
}
