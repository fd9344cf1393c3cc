//! Runs a custom kernel on the emulator, launch after launch, and words what it finds.

use std::collections::BTreeSet;
use std::fs::File;
use std::sync::Arc;

use super::arguments::{TypedPointer, typed_pointers};
use super::launch::CustomLaunch;
use super::undefined::surely_values;
use super::verdict::Verdict;
use super::world::{HERE, World};
use crate::device::{Cause, Launch};
use crate::emulator::{EmulatorBudget, KernelMistake, MOST_OUTPUT_BYTES, Program, Run, Stop, Touched};
use crate::explain::{RootCauses, TrafficByKernel};
use crate::rules::{AllocationId, Mistake, Platform};
use crate::scenario::model::output_text;
use crate::toolchain::Compiled;

struct Check<'a> {
    custom: &'a CustomLaunch,
    pointers: Vec<TypedPointer<'a>>,
    world: World<'a>,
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
    let mut world = World::new(custom, files, platform, budget.memory_bytes);
    let program = world.load(compiled, source);
    let (causes, traffic, output, notes, verdict) = Default::default();
    let pointers = typed_pointers(custom, &compiled.kernels[&custom.launch.kernel]);
    let mut check = Check { custom, pointers, world, causes, traffic, output, notes, verdict };
    check.review_shape(platform, program.as_ref().ok());
    let no_parameters = || "its PTX has other parameters than its source".to_owned();
    match program.and_then(|program| check.world.command(&Arc::new(program)).ok_or_else(no_parameters)) {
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
            self.causes.record(HERE, Mistake::InvalidLaunch { shape, why }, &self.world.names);
            self.verdict.is_refused = true;
        }
    }

    fn launch_all(&mut self, launch: &Launch, budget: &mut EmulatorBudget, time_flag: &str) {
        let mut has_lapsed = false;
        for done in 0..self.custom.repeat {
            let mut run = self.world.launch(launch, budget);
            let has_error = self.note_mistakes(launch, &run);
            self.traffic.add(&self.custom.launch.kernel, &run.traffic);
            if self.output.len() <= MOST_OUTPUT_BYTES {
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
        let left = run.touched.iter().filter(|_| run.is_complete());
        let stored = left.flat_map(|touched| self.undefined_in(touched)).map(|index| &run.undefined[index]);
        let stored = Vec::from_iter(stored.filter(|found| !found.is_explained_by(&run.found)));
        for found in run.found.iter().chain(stored.iter().copied()) {
            self.causes.record_in_kernel(HERE, launch.describe(found));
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
        let handle = &self.custom.arrays[self.world.ids.iter().position(|&other| other == id)?].handle;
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
            let note = "A GPU may give other bytes: the kernel uses approximate arithmetic, depends on the order of its threads, or copies padding.";
            self.notes.insert(note.into());
        }
        for touched in &run.touched {
            // What is sure to be a value has been reported, and has ended the launches.
            self.world.memory.commit(touched, |_| Some(Cause::Unknown), None);
            let (id, written) = (touched.id, &touched.written);
            self.world.written.entry(id).or_default().insert_all(written);
            let name = &self.world.names.allocation(id).name;
            let note = match self.writable_handle(id) {
                Some(_) if self.world.memory.contents(id).is_some_and(|it| !it.undefined.is_empty()) => Some(format!(
                    "The kernel leaves undefined bytes in `{name}`. Unless they are a struct's padding, it reads memory that nothing has written."
                )),
                None if self.world.ids.contains(&id) && !written.is_empty() => {
                    Some(format!("The kernel writes to `{name}` through a const pointer. That is not kept."))
                }
                _ => None,
            };
            self.notes.extend(note);
        }
    }

    fn finish(self) -> std::io::Result<Verdict> {
        let Self { pointers, world, causes, traffic, output, notes, mut verdict, .. } = self;
        verdict.findings =
            pointers.iter().filter_map(TypedPointer::mismatch).chain(causes.findings(world.scene())).collect();
        if verdict.has_results && !verdict.has_error() {
            world.return_results()?;
        }
        verdict.emulated.output = output_text(output);
        verdict.emulated.traffic = traffic.rows().collect();
        verdict.emulated.notes = notes.into_iter().collect();
        Ok(verdict)
    }
}
