//! Chooses where a launch is checked, and has the emulator judge what the screen suspects.
//!
//! Every kernel starts on the emulator, and moves to the GPU once that has cost, or is about to cost, more than the move.
//! With no suspect there, the GPU's results stand. Otherwise the emulator *rehearses* the suspect blocks. If that shows
//! neither a mistake nor that there is none, a launch is emulated whole, or if it is too long is left *unconfirmed*.

mod attempts;
mod costs;
mod history;
mod job;
mod judgement;
mod loans;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use self::attempts::{Attempts, End};
pub use self::costs::Costs;
use self::history::History;
use self::job::Arrays;
pub use self::job::Job;
use self::loans::LibraryCopies;
pub use self::loans::Loan;
use crate::backend;
use crate::backend::card::OpenCard;
use crate::emulator::{Extent, Progress, Run, Stop};
use crate::rules::Context;
use crate::screen::{EmulatedCard, Kernel, Screen, Unfit, Variant};

pub const TEST_VARIABLE: &str = "GPUMEM_TEST_SCREEN";

/// About what each of a large kernel's hooks takes to compile if it is pasted. It then runs about twice as fast.
const PASTING_TIME: Duration = Duration::from_millis(10);

pub type Opener = Box<dyn FnMut() -> backend::Result<Arc<OpenCard>> + Send>;

pub struct Screening {
    open: Opener,
    screen: Option<Result<Screen, Unfit>>,
    costs: Costs,
    /// The instructions of all launches so far.
    emulated: u64,
    /// By the address of the program, and the kernel's name.
    kernels: HashMap<(usize, String), History>,
    library_copies: LibraryCopies,
}

/// Where a launch was checked.
pub enum Way {
    Emulated,
    /// Though it is long.
    EmulatedSince(Unfit),
    /// With the GPU's name, if it is a real one.
    Screened(Option<String>),
}

impl Screening {
    /// `open` is called when a GPU is first wanted.
    pub fn new(open: Opener, costs: Costs) -> Self {
        let (kernels, library_copies) = Default::default();
        Self { open, screen: None, costs, emulated: 0, kernels, library_copies }
    }

    /// `open` is `None` with no GPU. `GPUMEM_TEST_SCREEN` sends every launch to the screen: on the `gpu`, or on the `emulator`.
    pub fn unless_absent(open: Option<Opener>, costs: Costs) -> Option<Self> {
        match std::env::var(TEST_VARIABLE).ok().as_deref() {
            Some("emulator") => Some(Self::on(OpenCard::unlimited(EmulatedCard::default()), Costs::NONE)),
            forced => Some(Self::new(open?, if forced.is_some() { Costs::NONE } else { costs })),
        }
    }

    /// With a card that is open already.
    pub fn on(card: Arc<OpenCard>, costs: Costs) -> Self {
        Self::new(Box::new(move || Ok(Arc::clone(&card))), Costs { opening: 0, ..costs })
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

    /// For a call of a closed library.
    pub fn loan(&mut self, cuda: &Context) -> Result<Loan<'_>, Unfit> {
        Ok(Loan::new(open_once(&mut self.screen, &mut self.open)?, &mut self.library_copies, cuda))
    }

    fn launch_known(&mut self, job: &mut Job, history: &mut History) -> (Run, Way) {
        let (threads, arguments) = (job.launch.shape.threads() as f64, job.arguments());
        let worth = self.cost(job, history, &arguments);
        let mut sample = Run::default();
        if worth > 0 && history.instructions_per_thread * threads <= worth as f64 {
            let fetched_before = self.fetched_bytes();
            sample = job.emulate(Extent::IfShort(worth));
            // A few threads may read all over an array that the GPU has written.
            let fetching = (self.fetched_bytes() - fetched_before) / self.costs.fetched_bytes;
            history.instructions_per_thread =
                sample.progress.expected_instructions().saturating_add(fetching) as f64 / threads;
            history.emulated += fetching;
            if sample.stop != Some(Stop::TooLong) {
                return (sample, Way::Emulated);
            }
        }
        let screened = self.screen(job, history, arguments.clone());
        history.was_declined = screened.is_err();
        let why = match screened {
            Ok((End::Screened(run), gpu)) => return (Run { traffic: sample.traffic, ..run }, Way::Screened(gpu)),
            Ok((End::WorthEmulating, _)) => None,
            Err(why) => Some(why),
        };
        arguments.keys().for_each(|&id| job.memory.fetch(id, 0..usize::MAX));
        let run = job.emulate(Extent::Whole);
        history.instructions_per_thread = run.progress.expected_instructions() as f64 / threads;
        let is_long = run.progress.instructions > self.costs.opening;
        (run, why.filter(|_| is_long).map_or(Way::Emulated, Way::EmulatedSince))
    }

    fn fetched_bytes(&self) -> u64 {
        self.screen.iter().flatten().map(|screen| screen.card.fetched_bytes.load(Ordering::Relaxed)).sum()
    }

    /// Also gives the GPU's name.
    fn screen(
        &mut self,
        job: &mut Job,
        history: &mut History,
        arguments: Arrays,
    ) -> Result<(End, Option<String>), Unfit> {
        let screen = open_once(&mut self.screen, &mut self.open)?;
        let name = screen.card.name().map(str::to_owned);
        if job.budget.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            let progress = Progress { blocks: job.launch.shape.blocks(), ..Progress::default() };
            return Ok((End::Screened(Run { progress, stop: Some(Stop::OutOfTime), ..Run::default() }), name));
        }
        loop {
            let variant = Variant::of(job.launch, screen.card.multiprocessors(), job.is_of_library, history.effort);
            let load = || Kernel::load(screen, job.program, job.launch.kernel, variant);
            let (mut kernel, began) = (history.loaded.remove(&variant).unwrap_or_else(load), Instant::now());
            let end = match &mut kernel {
                Ok(kernel) => Attempts::new(job, (screen, kernel), history, self.costs, arguments.clone()).run(),
                Err(why) => Err(why.clone()),
            };
            history.time_on_gpu += began.elapsed();
            if let Some(Kernel { facts, .. }) = kernel.as_ref().ok().filter(|it| it.facts.is_compact && name.is_some())
            {
                history.effort.is_hot = history.time_on_gpu > PASTING_TIME * facts.lines.len() as u32;
            }
            history.loaded.insert(variant, kernel);
            match end {
                Err(Unfit::TooDeep) => history.effort.deepenings += 1,
                end => return Ok((end?, name)),
            }
        }
    }

    /// Of moving this launch to the GPU. What is paid only once counts for less as more has been emulated without it.
    fn cost(&self, job: &Job, history: &History, arguments: &Arrays) -> u64 {
        let costs = self.costs;
        let [mut once, mut each_time] = [0, if history.was_declined { costs.doubt } else { costs.launch }];
        for &id in arguments.keys() {
            let bytes = job.cuda.allocations[id].bytes as u64;
            each_time += bytes / costs.shadowed_bytes;
            match job.memory.is_mirror(id) {
                true => each_time += 2 * bytes / costs.sent_bytes,
                false => once += if job.memory.is_on_card(id) { 0 } else { bytes / costs.sent_bytes },
            }
        }
        once += if history.loaded.is_empty() { costs.compiling } else { 0 };
        let opening = if self.screen.is_none() { costs.opening.saturating_sub(self.emulated) } else { 0 };
        opening + once.saturating_sub(history.emulated) + each_time
    }
}

fn open_once<'s>(screen: &'s mut Option<Result<Screen, Unfit>>, open: &mut Opener) -> Result<&'s Screen, Unfit> {
    screen.get_or_insert_with(|| Ok(Screen::new(open()?)?)).as_ref().map_err(Unfit::clone)
}
