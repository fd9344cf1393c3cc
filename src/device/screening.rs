//! Chooses where a launch is checked, and has the emulator judge what the screen suspects.
//!
//! Every kernel starts on the emulator, and moves to the GPU once that has cost, or is about to cost, more than the move.
//! There it works on copies of the arrays that it changes. With no suspect, the copies take the arrays' place. Otherwise
//! the emulator *rehearses* the suspect blocks, from the untouched arrays. CUDA lets any blocks run first, so a mistake
//! in a rehearsal is a true one. If it shows neither a mistake nor that there is none, the whole launch is emulated.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::memory::{Backing, DeviceMemory};
use crate::backend;
use crate::backend::card::{Card, CardMemory};
use crate::emulator::{
    EmulatorBudget, Extent, KernelMistake, Lapse, Launch, Program, Progress, Run, Stop, Touched, Wait, Watch, place_at,
    place_of,
};
use crate::rules::{AllocationId, ByteSet, Context};
use crate::screen::{Array, Attempt, Detail, Kernel, Outcome, Suspects, Unfit};

/// Each launch learns of a few more of the arrays that it reaches through pointers in memory.
const MAX_ATTEMPTS: usize = 24;
const WAITS: &str = "its blocks may wait for each other";
/// A kernel that never ends must not hold the GPU for ever.
const MAX_PATIENCE: Duration = Duration::from_secs(60);
const REHEARSAL_INSTRUCTIONS: u64 = 100_000_000;
/// A kernel is compiled for blocks of a power of two, and of at least so many threads.
const LEAST_MAX_THREADS: u64 = 256;

/// What things cost, as the instructions that could be emulated in that time.
#[derive(Clone, Copy)]
pub struct Costs {
    opening: u64,
    compiling: u64,
    launch: u64,
    /// So many are sent for the price of one instruction.
    bytes: u64,
    /// Of an attempt that the emulator may have to repeat.
    doubt: u64,
    /// What a kernel's mistakes are worth, to have them all named and counted.
    exactness: u64,
    /// A block that takes longer on the GPU is looked at, in case it never ends. If it seems sound, it gets more time.
    patience: Duration,
}

pub type Opener = Box<dyn Fn() -> backend::Result<Arc<dyn Card>> + Send>;

pub struct Screening {
    open: Opener,
    card: Option<Result<Arc<dyn Card>, Unfit>>,
    costs: Costs,
    /// The instructions of all launches so far.
    emulated: u64,
    /// By the address of the program, and the kernel's name.
    kernels: HashMap<(usize, String), History>,
}

/// Where a launch was checked.
pub enum Way {
    Emulated,
    /// Though it is long.
    EmulatedSince(Unfit),
    /// With the GPU's name, if it is a real one.
    Screened(Option<String>),
}

/// A launch, with all that it runs on.
pub struct Job<'a> {
    pub memory: &'a mut DeviceMemory,
    pub cuda: &'a mut Context,
    pub backing: &'a mut dyn Backing,
    pub program: &'a Arc<Program>,
    pub launch: &'a Launch<'a>,
    pub watch: Watch<'a>,
    pub budget: &'a mut EmulatorBudget,
}

/// What a kernel's launches so far have shown.
#[derive(Default)]
struct History {
    /// It keeps the program's address from being used again.
    _program: Option<Arc<Program>>,
    emulated: u64,
    emulated_for_exactness: u64,
    instructions_per_thread: f64,
    was_declined: bool,
    /// By the threads of the largest block.
    loaded: HashMap<u64, Result<Kernel, Unfit>>,
    details: HashMap<Role, Detail>,
    /// These are read where they are undefined, if only after the launch has written there.
    read_while_undefined: HashSet<Role>,
    /// An address in each array that it reached through a pointer in memory.
    reached: Vec<u64>,
}

/// What an array is to a kernel. An argument may be another array in each launch, but is mostly used alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Argument(usize),
    Itself(AllocationId),
}

/// Each with its address in the emulator.
type Arrays = BTreeMap<AllocationId, (u64, Role)>;

/// What becomes of an attempt that has suspects.
enum Judgement {
    /// Its results stand, with what this rehearsal adds.
    Keep(Run),
    /// They are dropped, and this is all that is known.
    Drop(Run),
    NeedsTime,
}

impl Costs {
    pub const USUAL: Self = Self {
        opening: 100_000_000,
        compiling: 25_000_000,
        launch: 100_000,
        bytes: 16,
        doubt: 10_000_000,
        exactness: 50_000_000,
        patience: Duration::from_secs(2),
    };
    /// For tests: every launch goes to the card.
    pub const NONE: Self = Self {
        opening: 0,
        compiling: 0,
        launch: 0,
        bytes: u64::MAX,
        doubt: 0,
        patience: Duration::from_micros(100),
        ..Self::USUAL
    };
    /// And no mistake is worth emulating the whole launch.
    #[cfg(test)]
    pub const OF_NO_EXACTNESS: Self = Self { exactness: 0, patience: Duration::from_nanos(10), ..Self::NONE };
}

impl Screening {
    /// `open` is called when a GPU is first wanted.
    pub fn new(open: Opener, costs: Costs) -> Self {
        Self { open, card: None, costs, emulated: 0, kernels: HashMap::new() }
    }

    /// As `DeviceMemory::launch`. The traffic of a screened launch is that of its first blocks, or none.
    pub fn launch(&mut self, mut job: Job) -> (Run, Way) {
        let key = (Arc::as_ptr(job.program).addr(), job.launch.kernel.to_owned());
        let mut history = self.kernels.remove(&key).unwrap_or_default();
        history._program.get_or_insert_with(|| Arc::clone(job.program));
        let (run, way) = self.launch_known(&mut job, &mut history);
        if !matches!(way, Way::Screened(_)) {
            history.emulated += run.progress.instructions;
            self.emulated += run.progress.instructions;
        }
        self.kernels.insert(key, history);
        (run, way)
    }

    fn launch_known(&mut self, job: &mut Job, history: &mut History) -> (Run, Way) {
        let (threads, arguments) = (job.launch.shape.threads() as f64, job.arguments());
        let worth = self.cost(job, history, &arguments);
        let mut sample = Run::default();
        if worth > 0 && history.instructions_per_thread * threads <= worth as f64 {
            sample = job.emulate(Extent::IfShort(worth));
            history.instructions_per_thread = sample.progress.expected_instructions() as f64 / threads;
            if sample.stop != Some(Stop::TooLong) {
                return (sample, Way::Emulated);
            }
        }
        let card = self.card.get_or_insert_with(|| Ok((self.open)()?)).clone();
        let screened = card.and_then(|card| Ok((job.screen(&card, history, self.costs, arguments.clone())?, card)));
        history.was_declined = screened.is_err();
        let why = match screened {
            Ok((Some(run), card)) => {
                return (Run { traffic: sample.traffic, ..run }, Way::Screened(card.name().map(str::to_owned)));
            }
            Ok((None, _)) => None,
            Err(why) => Some(why),
        };
        arguments.keys().for_each(|&id| job.memory.fetch(id, 0..usize::MAX));
        let run = job.emulate(Extent::Whole);
        history.instructions_per_thread = run.progress.expected_instructions() as f64 / threads;
        let is_long = run.progress.instructions > self.costs.opening;
        (run, why.filter(|_| is_long).map_or(Way::Emulated, Way::EmulatedSince))
    }

    /// Of moving this launch to the GPU. What is paid only once counts for less as more has been emulated without it.
    fn cost(&self, job: &Job, history: &History, arguments: &Arrays) -> u64 {
        let costs = self.costs;
        let [mut once, mut each_time] = [0, if history.was_declined { costs.doubt } else { costs.launch }];
        for &id in arguments.keys() {
            let sending = job.cuda.allocations[id].bytes as u64 / costs.bytes;
            match job.memory.is_mirror(id) {
                true => each_time += sending,
                false => once += if job.memory.is_on_card(id) { 0 } else { sending },
            }
        }
        once += if history.loaded.is_empty() { costs.compiling } else { 0 };
        let opening = if self.card.is_none() { costs.opening.saturating_sub(self.emulated) } else { 0 };
        opening + once.saturating_sub(history.emulated) + each_time
    }
}

impl Job<'_> {
    fn emulate(&mut self, extent: Extent) -> Run {
        let mut budget = *self.budget;
        if let Extent::Rehearsal(_) = extent {
            budget.instructions = budget.instructions.min(REHEARSAL_INSTRUCTIONS);
        }
        let launch = Launch { extent, ..self.launch.clone() };
        let run = self.memory.launch(self.cuda, self.backing, self.program, &launch, self.watch, &mut budget);
        if !run.is_undone(extent) {
            *self.budget = budget;
        }
        run
    }

    /// The arrays that its arguments point into.
    fn arguments(&self) -> Arrays {
        let mut arrays = Arrays::new();
        for (index, word) in self.launch.arguments.as_chunks().0.iter().enumerate() {
            let address = u64::from_le_bytes(*word);
            if place_of(address, &self.cuda.allocations).is_some() {
                self.add(&mut arrays, address, Some(Role::Argument(index)));
            }
        }
        arrays
    }

    /// Adds the array that an address derives from. False if it is there already, or is none that a kernel may use.
    fn add(&self, arrays: &mut Arrays, address: u64, role: Option<Role>) -> bool {
        let place = place_at(address, &self.cuda.allocations);
        let Some((id, offset)) = place.and_then(|place| Some((place.allocation()?, place.offset))) else {
            return false;
        };
        let allocation = &self.cuda.allocations[id];
        let is_usable = allocation.is_live() && allocation.bytes > 0 && !allocation.is_unmapped_for_kernels();
        let is_new = is_usable && !arrays.contains_key(&id);
        if is_new {
            arrays.insert(id, (address.wrapping_sub(offset as u64), role.unwrap_or(Role::Itself(id))));
        }
        is_new
    }

    /// `None` if it has a mistake, and is short enough to be emulated for that.
    fn screen(
        &mut self,
        card: &Arc<dyn Card>,
        history: &mut History,
        costs: Costs,
        mut arrays: Arrays,
    ) -> Result<Option<Run>, Unfit> {
        if self.launch.grid_workspace.is_some() {
            return Err(Unfit("it is a cooperative launch".into()));
        }
        let max_threads = self.launch.shape.block_threads().next_power_of_two().max(LEAST_MAX_THREADS);
        let load = || Kernel::load(card, self.program, self.launch.kernel, max_threads);
        let kernel = history.loaded.entry(max_threads).or_insert_with(load).as_mut().map_err(|why| why.clone())?;
        kernel.facts.variables.iter().for_each(|&address| _ = self.add(&mut arrays, address, None));
        history.reached.retain(|&address| self.add(&mut arrays, address, None));

        let (mut patience, mut addresses) = (costs.patience, HashMap::new());
        for _ in 0..MAX_ATTEMPTS {
            let (mut copies, mut planned) = (HashMap::new(), Vec::new());
            for (&id, &(start, role)) in &arrays {
                let (bytes, detail) =
                    (self.cuda.allocations[id].bytes as u64, history.details.get(&role).copied().unwrap_or_default());
                let mut data = match addresses.get(&id) {
                    Some(&address) => address,
                    None => self.memory.send_to_card(self.cuda, self.backing, card, id)?,
                };
                addresses.insert(id, data);
                if detail.is_changed {
                    let copy = CardMemory::new(card, bytes)?;
                    card.copy(copy.address, data, bytes)?;
                    data = copy.address;
                    copies.insert(id, copy);
                }
                let is_constant = self.program.constant_variables.contains(&id);
                planned.push(Array { id, start, data, bytes, detail, is_constant, undefined: None });
            }
            let undefined_in = |id| self.memory.contents(id).map(|it| it.undefined.bytes()).filter(|it| !it.is_empty());
            for array in planned.iter_mut().filter(|it| history.read_while_undefined.contains(&arrays[&it.id].1)) {
                array.undefined = undefined_in(array.id);
            }
            let attempt = Attempt { program: self.program, launch: self.launch, arrays: planned, patience };
            let Outcome { details, mut needs_more, misses, suspects, touched } = kernel.run(&attempt)?;

            history.details.extend(arrays.values().map(|(_, role)| *role).zip(details));
            for Touched { id, read, .. } in &touched {
                if undefined_in(*id).is_some_and(|undefined| undefined.first_shared_with(read).is_some()) {
                    needs_more |= history.read_while_undefined.insert(arrays[id].1);
                }
            }
            for address in misses {
                if self.add(&mut arrays, address, None) {
                    history.reached.push(address);
                    needs_more = true;
                }
            }
            if needs_more {
                continue;
            }
            let mut rehearsal = Run::default();
            if let Some(suspects) = suspects {
                // What the suspects wait for may be a block that is not among them.
                if kernel.facts.may_wait_for_blocks {
                    return Err(Unfit(WAITS.into()));
                }
                rehearsal = self.emulate(Extent::Rehearsal(&suspects.blocks));
                let whole = self.expected_instructions(&rehearsal).saturating_add(history.emulated_for_exactness);
                if rehearsal.has_error() && whole <= costs.exactness {
                    history.emulated_for_exactness = whole;
                    return Ok(None);
                }
                rehearsal = match judge(rehearsal, &suspects, kernel.facts.may_differ_in_emulator)? {
                    Judgement::Keep(rehearsal) => rehearsal,
                    Judgement::Drop(rehearsal) => return Ok(Some(rehearsal)),
                    Judgement::NeedsTime => {
                        patience *= 16;
                        if patience > MAX_PATIENCE {
                            return Err(Unfit("one of its blocks does not seem to end".into()));
                        }
                        continue;
                    }
                };
            }
            return Ok(Some(self.keep(touched, copies, rehearsal)));
        }
        Err(Unfit("it reaches too many arrays through pointers in memory".into()))
    }

    fn expected_instructions(&self, rehearsal: &Run) -> u64 {
        (rehearsal.progress.instructions / rehearsal.progress.blocks.max(1)).saturating_mul(self.launch.shape.blocks())
    }

    /// Puts the copies in the arrays' place, and adds to what the screen saw all that a rehearsal has shown.
    fn keep(
        &mut self,
        touched: Vec<Touched>,
        mut copies: HashMap<AllocationId, CardMemory>,
        mut rehearsal: Run,
    ) -> Run {
        let mut all = BTreeMap::new();
        for touched in touched {
            if let Some(copy) = copies.remove(&touched.id) {
                self.memory.take_from_card(touched.id, copy, &touched.written);
            }
            all.insert(touched.id, touched);
        }
        for Touched { id, read, undefined, .. } in std::mem::take(&mut rehearsal.touched) {
            // The screen leaves out what `printf` reads.
            let touched = all.entry(id).or_insert(Touched { is_only_atomic: false, ..Touched::nowhere(id) });
            touched.read.insert_all(&read);
            touched.undefined = undefined;
        }
        let blocks = self.launch.shape.blocks();
        let progress = Progress { blocks_done: blocks, blocks, instructions: 0 };
        Run { touched: all.into_values().collect(), progress, is_inexact: true, ..rehearsal }
    }
}

fn judge(mut rehearsal: Run, suspects: &Suspects, may_differ_in_emulator: bool) -> Result<Judgement, Unfit> {
    let is_spinning = |it: &KernelMistake| matches!(it, KernelMistake::Deadlock { wait: Wait::Spinning { .. }, .. });
    if rehearsal.found.iter().any(|found| is_spinning(&found.mistake)) {
        return Err(Unfit(WAITS.into()));
    }
    // A library's own lines have mistakes that the front end may excuse.
    let has_error = rehearsal.found.iter().any(|found| found.mistake.is_error() && found.line != 0);
    // Each suspect block has done just what it did on the GPU.
    let is_exact = suspects.are_all && !suspects.has_halted && !may_differ_in_emulator;
    match &rehearsal.stop {
        Some(Stop::Interrupted | Stop::OutOfMemory) => {}
        None if has_error && !suspects.has_halted => {
            rehearsal.lapses.extend((!is_exact).then_some(Lapse::OnlySomeSuspects));
            return Ok(Judgement::Keep(rehearsal));
        }
        None | Some(Stop::Hangs | Stop::OutOfInstructions) if has_error => {
            rehearsal.stop.take_if(|stop| *stop == Stop::OutOfInstructions);
            rehearsal.lapses.push(Lapse::OnlySomeSuspects);
            rehearsal.has_dropped_threads = true;
        }
        None if is_exact && !suspects.has_refused && !rehearsal.has_dropped_threads => {
            return Ok(Judgement::Keep(rehearsal));
        }
        _ if suspects.has_timed_out => return Ok(Judgement::NeedsTime),
        _ if suspects.has_halted => return Err(Unfit("it does something that only the emulator checks".into())),
        _ => return Err(Unfit("the checks on the GPU suspect it in too many blocks, or between blocks".into())),
    }
    for touched in &mut rehearsal.touched {
        (touched.written, touched.undefined) = (ByteSet::default(), Vec::new());
    }
    Ok(Judgement::Drop(rehearsal))
}
