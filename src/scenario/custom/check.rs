//! Runs a custom kernel on the device, launch after launch, and words what it finds. Its memory is the caller's
//! buffers, read from their files page by page, and its source's variables.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::request::{Array, CustomLaunch, Verdict};
use crate::array::DType;
use crate::backend::Kind;
use crate::device::{Backing, Cause, Contents, DeviceMemory, Launch, Undefined, pieces};
use crate::emulator::{self, EmulatorBudget, KernelMistake, MAX_OUTPUT_BYTES, Mark, Program, Run, Stop, Touched};
use crate::explain::{
    AllocationName, Finding, FindingKind, Lineage, Names, OperandName, RootCauses, Scene, Severity, TrafficByKernel,
    Words, reinterpreted_argument,
};
use crate::rules::{
    Allocation, AllocationId, ByteSet, Context, Mistake, Origin, Place, Platform, Pointer, Site, Space, StreamId, Type,
};
use crate::scenario::model::{launch_command, output_text};
use crate::scenario::plan::{self, Argument};
use crate::toolchain::{Compiled, FILE_NAME, Kernel};

/// There is only one place to be.
const CALLER: Site = Site(0);
/// No struct has this much padding in a row, unless it is aligned to more than a cache line.
const OVER_ANY_PADDING_BYTES: usize = 128;

struct Check<'a> {
    custom: &'a CustomLaunch,
    pointers: Vec<TypedPointer<'a>>,
    buffers: Buffers<'a>,
    causes: RootCauses,
    traffic: TrafficByKernel,
    output: Vec<u8>,
    notes: BTreeSet<String>,
    verdict: Verdict,
}

/// `files` are those of the arrays that are given. `time_flag` names the flag that set the budget's deadline.
pub fn check(
    custom: &CustomLaunch,
    (compiled, source): (&Compiled, &str),
    files: &[File],
    platform: Platform,
    (mut budget, time_flag): (EmulatorBudget, &str),
) -> std::io::Result<Verdict> {
    let mut buffers = Buffers::new(custom, files, platform, budget.memory_bytes);
    let program = buffers.load(compiled, source);
    let (causes, traffic, output, notes, verdict) = Default::default();
    let pointers = typed_pointers(custom, &compiled.kernels[&custom.launch.kernel]);
    let mut check = Check { custom, pointers, buffers, causes, traffic, output, notes, verdict };
    check.review_shape(platform, program.as_ref().ok());
    let no_parameters = || "its PTX has other parameters than its source".to_owned();
    match program.and_then(|program| check.buffers.command(&Arc::new(program)).ok_or_else(no_parameters)) {
        _ if check.verdict.is_refused => check.verdict.emulated.is_wholly_checked = true,
        Ok(launch) => check.launch_all(&launch, &mut budget, time_flag),
        Err(why) => drop(check.notes.insert(format!("The kernel was not checked: {why}."))),
    }
    check.finish()
}

impl<'a> Check<'a> {
    fn review_shape(&mut self, platform: Platform, program: Option<&Program>) {
        let (shape, name) = (self.custom.launch.shape(), &self.custom.launch.lowered_name);
        let over_bound = program.and_then(|program| program.over_launch_bounds(name, shape));
        if let Some(why) = shape.refusal(platform).or(over_bound) {
            self.causes.record(CALLER, Mistake::InvalidLaunch { shape, why }, &self.buffers.names);
            self.verdict.is_refused = true;
        }
    }

    fn launch_all(&mut self, launch: &Launch, budget: &mut EmulatorBudget, time_flag: &str) {
        let mut has_lapsed = false;
        for done in 0..self.custom.repeat {
            let mut run = self.buffers.launch(launch, budget);
            let has_error = self.note_mistakes(launch, &run);
            self.traffic.add(&self.custom.launch.kernel, &run.traffic);
            if self.output.len() <= MAX_OUTPUT_BYTES {
                self.output.append(&mut run.take_output());
            }
            for lapse in &run.lapses {
                self.notes.insert(format!("The kernel was not wholly checked: {}.", lapse.reason()));
                has_lapsed = true;
            }
            if let Some(why) = self.why_unfinished(&run, has_error, time_flag) {
                let which = if self.custom.repeat == 1 { "The kernel".into() } else { format!("Launch {}", done + 1) };
                self.notes.insert(format!("{which} was not wholly checked: {why}."));
                return;
            }
            if has_error {
                return self.verdict.emulated.is_wholly_checked = !has_lapsed;
            }
            self.keep(run);
        }
        (self.verdict.emulated.is_wholly_checked, self.verdict.has_results) = (!has_lapsed, true);
    }

    /// Says whether any is an error.
    fn note_mistakes(&mut self, launch: &Launch, run: &Run) -> bool {
        // One that is cut short may have been about to overwrite them.
        let left = if run.is_complete() { &run.touched[..] } else { &[] };
        let stored = left.iter().flat_map(|touched| self.undefined_in(touched)).map(|index| &run.undefined[index]);
        let stored = Vec::from_iter(stored.filter(|found| !found.is_explained_by(&run.found)));
        for found in run.found.iter().chain(stored.iter().copied()) {
            self.causes.record_in_kernel(CALLER, launch.describe(found));
        }
        self.verdict.emulated.hangs |= run.found.iter().any(|it| matches!(it.mistake, KernelMistake::Deadlock { .. }));
        !stored.is_empty() || run.has_error()
    }

    /// The undefined values that the caller would get back. Byte pointers, like `void *`, may carry structs.
    fn undefined_in(&self, touched: &Touched) -> BTreeSet<usize> {
        let Some(handle) = self.writable_handle(touched.id) else { return BTreeSet::new() };
        let holds_only_numbers = self.pointers.iter().any(|it| it.array.handle == handle && it.dtype.size() > 1);
        surely_values(&touched.undefined, holds_only_numbers)
    }

    fn writable_handle(&self, id: AllocationId) -> Option<&'a str> {
        let handle = &self.custom.arrays[self.buffers.ids.iter().position(|&other| other == id)?].handle;
        self.custom.launch.handles().contains(&(handle, true)).then_some(handle)
    }

    fn why_unfinished(&self, run: &Run, has_error: bool, time_flag: &str) -> Option<String> {
        let withheld = self.custom.arrays.iter().filter(|array| !array.is_given);
        let withheld = Vec::from_iter(withheld.map(|array| format!("`{}`", array.handle))).join(", ");
        match &run.stop {
            Some(Stop::OutOfMemory) if !withheld.is_empty() => {
                Some(format!("some of its buffers are too large to be copied to the emulator ({withheld})"))
            }
            Some(Stop::Hangs) | None if has_error => None,
            Some(stop) => Some(stop.reason(run.progress, time_flag)),
            None => run.has_dropped_threads.then(|| Stop::Hangs.reason(run.progress, time_flag)),
        }
    }

    fn keep(&mut self, run: Run) {
        let is_computed_here = self.custom.arrays.iter().any(|array| array.is_returned);
        if run.is_inexact && is_computed_here {
            let note = "A GPU may give other bytes: the kernel uses approximate arithmetic, depends on the order \
                        of its threads, or copies padding.";
            self.notes.insert(note.into());
        }
        for touched in &run.touched {
            // What is sure to be a value has been reported, and has ended the launches.
            self.buffers.memory.commit(touched, |_| Some(Cause::Unknown), None);
            let (id, written) = (touched.id, &touched.written);
            self.buffers.written.entry(id).or_default().insert_all(written);
            let name = &self.buffers.names.allocation(id).name;
            let note = match self.writable_handle(id) {
                Some(_) if self.buffers.memory.contents(id).is_some_and(|it| !it.undefined.is_empty()) => {
                    Some(format!(
                        "The kernel leaves undefined bytes in `{name}`. Unless they are a struct's padding, it \
                         reads memory that nothing has written."
                    ))
                }
                None if self.buffers.ids.contains(&id) && !written.is_empty() => {
                    Some(format!("The kernel writes to `{name}` through a const pointer. That is not kept."))
                }
                _ => None,
            };
            self.notes.extend(note);
        }
    }

    fn finish(self) -> std::io::Result<Verdict> {
        let Self { pointers, buffers, causes, traffic, output, notes, mut verdict, .. } = self;
        verdict.findings =
            pointers.iter().filter_map(TypedPointer::mismatch).chain(causes.findings(buffers.scene())).collect();
        if verdict.has_results && !verdict.has_error() {
            buffers.return_results()?;
        }
        verdict.emulated.output = output_text(output);
        verdict.emulated.traffic = traffic.rows().collect();
        verdict.emulated.notes = notes.into_iter().collect();
        Ok(verdict)
    }
}

pub struct Buffers<'a> {
    custom: &'a CustomLaunch,
    pub cuda: Context,
    pub names: Names,
    /// Of each array.
    pub ids: Vec<AllocationId>,
    files: Files<'a>,
    pub memory: DeviceMemory,
    /// What the launches have written, which goes back to the files.
    pub written: HashMap<AllocationId, ByteSet>,
}

/// Of the arrays that are given.
struct Files<'a>(HashMap<AllocationId, &'a File>);

impl Backing for Files<'_> {
    fn read(&mut self, _: &Context, id: AllocationId, at: usize, bytes: &mut [u8]) -> Option<Undefined> {
        self.0.get(&id)?.read_exact_at(bytes, at as u64).ok().map(|()| Undefined::default())
    }
}

impl<'a> Buffers<'a> {
    pub fn new(custom: &'a CustomLaunch, files: &'a [File], platform: Platform, memory_bytes: u64) -> Self {
        let mut memory = DeviceMemory::new(memory_bytes);
        let (mut cuda, mut names) = (Context::new(platform), Names::new(|_| "the caller".into()));
        let (mut ids, mut given, mut files) = (Vec::new(), HashMap::new(), files.iter());
        for array in &custom.arrays {
            let space = match array.kind {
                Kind::Device | Kind::Heap => Space::Device,
                Kind::Managed => Space::Managed,
                Kind::Pinned => Space::Pinned,
            };
            let id = cuda.allocations.add(Allocation::new(space, array.bytes, Origin::Allocated(CALLER)));
            names.name_allocation(
                id,
                AllocationName { name: array.handle.clone(), dtype: Some(Type::Number(array.dtype)) },
            );
            given.extend(array.is_given.then(|| files.next()).flatten().map(|file| (id, file)));
            memory.add_unread(id, array.bytes as usize);
            ids.push(id);
        }
        Self { custom, cuda, names, ids, files: Files(given), memory, written: HashMap::new() }
    }

    pub fn load(&mut self, compiled: &Compiled, source: &str) -> Result<Program, String> {
        if let Some(why) = &compiled.why_no_ptx {
            return Err(why.clone());
        }
        let mut place = |variable: emulator::GlobalVariable| {
            let id = self.cuda.allocations.add(Allocation::new(
                Space::Device,
                variable.bytes.min(i64::MAX as u64),
                Origin::Variable,
            ));
            self.names.name_allocation(id, AllocationName { name: variable.name, dtype: None });
            self.memory.add(id, Contents::filled(self.cuda.allocations[id].bytes as usize, 0));
            if variable.is_constant {
                self.names.note_constant(id);
            }
            (id, None)
        };
        let loaded = emulator::load(&[&compiled.ptx], &emulator::SourceFile::only(FILE_NAME, source), &mut place);
        let (program, initializers) = loaded.map_err(|error| format!("the emulator cannot load its PTX ({error})"))?;
        for (id, first_bytes) in initializers {
            let stored = self.memory.store(
                &self.cuda,
                &mut self.files,
                Place::start_of(id),
                &Contents::defined(first_bytes),
                None,
            );
            stored.map_err(|_| "its variables take more memory than the emulator has")?;
        }
        Ok(program)
    }

    pub fn scene(&self) -> Scene<'_> {
        Scene { names: &self.names, allocations: &self.cuda.allocations }
    }

    fn pointer(&mut self, written: &plan::Pointer) -> Pointer {
        let lineage = Lineage(self.custom.index_of(written).unwrap_or(usize::MAX));
        let name = OperandName { text: written.to_string(), lineage, held_by_variable: None };
        Pointer { place: self.place(written), operand: self.names.add_operand(name) }
    }

    pub fn command(&mut self, program: &Arc<Program>) -> Option<Launch> {
        let mut pointers = Vec::new();
        for (_, field) in self.custom.launch.arguments.iter().flat_map(Argument::scalars) {
            if let Argument::Pointer { pointer, .. } = field {
                pointers.push(self.pointer(pointer));
            }
        }
        launch_command(&self.custom.launch, program, StreamId::DEFAULT, pointers.into_iter(), &self.cuda.allocations)
    }

    pub fn launch(&mut self, launch: &Launch, budget: &mut emulator::EmulatorBudget) -> Run {
        let Self { cuda, names, files, memory, .. } = self;
        let first_new = cuda.allocations.next_id();
        let run = memory.launch(cuda, files, &launch.program, &launch.for_emulator(CALLER), None, budget);
        for (id, _) in cuda.allocations.since(first_new) {
            names.name_heap_block(id);
        }
        run
    }

    /// Writes the arrays that are wanted back to their files.
    pub fn return_results(&self) -> std::io::Result<()> {
        let returned = self.custom.arrays.iter().zip(&self.ids).filter(|(array, _)| array.is_returned);
        for (_, id) in returned {
            let (Some(file), Some(written), Some(contents)) =
                (self.files.0.get(id), self.written.get(id), self.memory.contents(*id))
            else {
                continue;
            };
            for pages in written.page_ranges() {
                for (offset, bytes) in pieces((pages.end.min(contents.len()) - pages.start) as u64) {
                    let at = pages.start + offset as usize;
                    file.write_all_at(&contents.slice(at..at + bytes as usize).to_vec(), at as u64)?;
                }
            }
        }
        Ok(())
    }

    fn place(&self, pointer: &plan::Pointer) -> Place {
        self.custom.index_of(pointer).map_or(Place::NULL, |index| Place::start_of(self.ids[index]))
    }
}

/// A pointer to numbers, or to vectors of them, and the buffer that it is given.
pub struct TypedPointer<'a> {
    index: usize,
    pub array: &'a Array,
    pub dtype: DType,
    is_to_vectors: bool,
}

fn typed_pointers<'a>(custom: &'a CustomLaunch, kernel: &Kernel) -> Vec<TypedPointer<'a>> {
    let mut pointers = Vec::new();
    for (index, argument) in custom.launch.arguments.iter().enumerate() {
        for (_, field) in argument.scalars() {
            let Argument::Pointer { pointer, to, .. } = field else { continue };
            let lane = kernel.lanes.get(&index).copied();
            let dtype = if let Some(Type::Number(dtype)) = to { Some(*dtype) } else { lane };
            let array = custom.index_of(pointer).map(|at| &custom.arrays[at]);
            pointers.extend(array.zip(dtype).map(|(array, dtype)| TypedPointer {
                index,
                array,
                dtype,
                is_to_vectors: lane.is_some(),
            }));
        }
    }
    pointers
}

impl TypedPointer<'_> {
    pub fn mismatch(&self) -> Option<Finding> {
        let (declared, used_as) = (self.array.dtype, self.dtype);
        // Any array may be seen as bytes. Vectors also carry bytes, and those of integers carry anything, 16 at a time.
        let only_carries = self.is_to_vectors && (!used_as.is_float() || declared.size() == 1);
        // With no header for them, halves are passed as their bits.
        let are_bits_of_halves = declared.size() == 2 && used_as.unsigned() == DType::U16;
        if declared.unsigned() == used_as.unsigned() || used_as.size() == 1 || only_carries || are_bits_of_halves {
            return None;
        }
        let may_be_meant = self.is_to_vectors || declared.size() == 1;
        let Words { message, fix } = reinterpreted_argument(self.index, &self.array.handle, declared, used_as);
        let severity = if may_be_meant { Severity::Warning } else { Severity::Error };
        Some(Finding { kind: FindingKind::TypeMismatch, severity, at: CALLER, message, fix, source: None })
    }
}

/// The indices, among the launch's undefined values, of those that are surely no padding.
fn surely_values(undefined: &[(Range<usize>, Mark)], holds_only_numbers: bool) -> BTreeSet<usize> {
    let least_bytes = if holds_only_numbers { 1 } else { OVER_ANY_PADDING_BYTES };
    let runs = undefined
        .chunk_by(|(a, first), (b, next)| a.end == b.start && first.value().is_some() == next.value().is_some());
    let long = runs.filter(|run| run[run.len() - 1].0.end - run[0].0.start >= least_bytes);
    long.flatten().filter_map(|(_, mark)| mark.value()).collect()
}
