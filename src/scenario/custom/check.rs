//! Runs a custom kernel on the device, launch after launch, and words what it finds.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::buffers::{Buffers, CALLER};
use super::request::{Array, CustomLaunch, Verdict};
use crate::array::DType;
use crate::backend::card::CardMemory;
use crate::device::{Cause, Costs, Launch, Screening, Way};
use crate::emulator::{
    EmulatorBudget, Extent, KernelMistake, Lapse, MAX_OUTPUT_BYTES, Mark, Program, Run, Stop, Touched,
};
use crate::explain::{Finding, FindingKind, RootCauses, Severity, TrafficByKernel, Words, reinterpreted_argument};
use crate::rules::{AllocationId, Mistake, Platform, Type};
use crate::scenario::model::output_text;
use crate::scenario::plan::Argument;
use crate::toolchain::{Compiled, Kernel};

/// No struct has this much padding in a row, unless it is aligned to more than a cache line.
const OVER_ANY_PADDING_BYTES: usize = 128;

/// What checks a custom kernel.
pub enum Checker<'a> {
    Emulator,
    /// Likewise, but it leaves a long one to the GPU.
    EmulatorIfShort,
    /// With what `Buffers::bring_to_card` takes.
    Gpu(Box<Screening>, &'a dyn Fn(&Array, &File) -> io::Result<CardMemory>),
}

struct Check<'a> {
    checker: Checker<'a>,
    custom: &'a CustomLaunch,
    pointers: Vec<TypedPointer<'a>>,
    buffers: Buffers<'a>,
    causes: RootCauses,
    traffic: TrafficByKernel,
    output: Vec<u8>,
    notes: BTreeSet<String>,
    verdict: Verdict,
}

/// `files` are those of the arrays that are given.
pub fn check(
    custom: &CustomLaunch,
    (compiled, source): (&Compiled, &str),
    files: &[File],
    platform: Platform,
    (checker, mut budget): (Checker, EmulatorBudget),
) -> io::Result<Verdict> {
    let mut buffers = Buffers::new(custom, files, platform, budget.memory_bytes);
    if let Checker::Gpu(_, borrow) = checker {
        buffers.bring_to_card(borrow)?;
    }
    let program = buffers.load(compiled, source);
    let (causes, traffic, output, notes, verdict) = Default::default();
    let kernel = &compiled.kernels[&custom.launch.kernel];
    let pointers = typed_pointers(custom, kernel);
    let mut check = Check { checker, custom, pointers, buffers, causes, traffic, output, notes, verdict };
    check.review_shape(platform, program.as_ref().ok());
    let no_parameters = || "its PTX has other parameters than its source".to_owned();
    match program.and_then(|program| check.buffers.command(&Arc::new(program), kernel).ok_or_else(no_parameters)) {
        _ if check.verdict.is_refused => check.verdict.emulated.is_wholly_checked = true,
        Ok(launch) => check.launch_all(&launch, &mut budget),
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

    fn launch_all(&mut self, launch: &Launch, budget: &mut EmulatorBudget) {
        let mut has_lapsed = false;
        for done in 0..self.custom.repeat {
            let mut run = self.launch(launch, budget);
            self.traffic.add(&self.custom.launch.kernel, &run.traffic);
            let is_too_much =
                matches!(run.stop, Some(Stop::TooLong | Stop::OutOfTime | Stop::OutOfMemory | Stop::OutOfInstructions));
            if is_too_much && matches!(self.checker, Checker::EmulatorIfShort) {
                return self.verdict.is_left_to_gpu = true;
            }
            let has_error = self.note_mistakes(launch, &run);
            if self.output.len() <= MAX_OUTPUT_BYTES {
                self.output.append(&mut run.take_output());
            }
            for lapse in &run.lapses {
                self.notes.insert(format!(
                    "The kernel was not wholly checked: {}.",
                    lapse.reason(|line| format!("line {line}"))
                ));
                has_lapsed = true;
            }
            if let Some(why) = why_unfinished(&run, has_error) {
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

    fn launch(&mut self, launch: &Launch, budget: &mut EmulatorBudget) -> Run {
        let (extent, screening) = match &mut self.checker {
            Checker::Emulator => (Extent::Whole, None),
            Checker::EmulatorIfShort => (Extent::IfShort(Costs::USUAL.of_move() / u64::from(self.custom.repeat)), None),
            Checker::Gpu(screening, _) => (Extent::Whole, Some(&mut **screening)),
        };
        let (run, way) = self.buffers.launch(launch, extent, screening, budget);
        match way {
            Way::Emulated => {}
            Way::EmulatedSince(why) => {
                self.notes.insert(format!("It was emulated, and not checked on the GPU, since {why}."));
            }
            Way::Screened(gpu) => {
                self.verdict.has_used_gpu |= gpu.is_some();
                self.notes
                    .extend(gpu.map(|gpu| format!("It was checked on the {gpu}, so its traffic is only a sample.")));
            }
        }
        run
    }

    /// Says whether any is an error.
    fn note_mistakes(&mut self, launch: &Launch, run: &Run) -> bool {
        // One that is cut short may have been about to overwrite them.
        let left = if run.is_complete() { &run.touched[..] } else { &[] };
        let stored = left.iter().flat_map(|touched| self.undefined_in(touched)).map(|index| &run.undefined[index]);
        let stored = Vec::from_iter(stored.filter(|found| !found.is_explained_by(&run.found)));
        for found in run.found.iter().chain(stored.iter().copied()) {
            self.causes.record_in_kernel(CALLER, launch.describe(run, found));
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

    fn keep(&mut self, run: Run) {
        let is_vague = run.lapses.contains(&Lapse::OnlyBounds);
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
                None if self.buffers.ids.contains(&id) && !written.is_empty() && !is_vague => {
                    Some(format!("The kernel writes to `{name}` through a const pointer. That is not kept."))
                }
                _ => None,
            };
            self.notes.extend(note);
        }
    }

    fn finish(self) -> io::Result<Verdict> {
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

fn why_unfinished(run: &Run, has_error: bool) -> Option<String> {
    let reason = |stop: &Stop| stop.reason(run.progress, "--scenario-timeout");
    match &run.stop {
        Some(Stop::Hangs) | None if has_error => None,
        Some(stop) => Some(reason(stop)),
        None => run.has_dropped_threads.then(|| reason(&Stop::Hangs)),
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
        let Words { message, fix, cure } = reinterpreted_argument(self.index, declared, used_as);
        let severity = if may_be_meant { Severity::Warning } else { Severity::Error };
        Some(Finding { kind: FindingKind::TypeMismatch, severity, at: CALLER, message, fix, cure, source: None })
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
