//! One call of the program into the runtime, and the steps that most functions share.

use bytemuck::Pod;

use crate::program::checks::host_access::{self, Manner};
use crate::program::checks::{blame, places};
use crate::program::codes::{Code, Outcome, require};
use crate::program::here::Here;
use crate::program::host::raw;
use crate::program::host::stack::Frame;
use crate::program::state::Runtime;
use crate::rules::{Call, Effect, Intent, Pointer, Queued, Site};

pub struct Caller<'a> {
    pub runtime: &'a mut Runtime,
    pub here: Here,
    /// The code that called, which may be a header's.
    pub frame: Frame,
    /// What led to a failure that is no mistake about memory.
    pub why: Option<String>,
    /// As the source has them. Empty if it does not show.
    pub written: Vec<String>,
    /// The kernel that it launches, if it does.
    pub kernel: Option<String>,
}

impl<'a> Caller<'a> {
    pub fn new(runtime: &'a mut Runtime, function: &'static str, frame: Frame) -> Self {
        let here = Here::new(&runtime.debug, function, frame);
        let written = if here.is_in_library { Vec::new() } else { runtime.source.arguments(here.at, function) };
        Self { runtime, here, frame, why: None, written, kernel: None }
    }

    /// For a launch with `<<<>>>` at `at`, which comes through stubs that stand at the kernel's own line.
    pub fn move_to_launch(&mut self, at: Site) {
        let debug = &self.runtime.debug;
        let stubs = self.here.frames.iter().position(|frame| debug.site(frame.resumes_at) == Some(at));
        self.here.frames.drain(..stubs.unwrap_or(0));
        self.written = self.runtime.source.launch_arguments(at);
        (self.here.at, self.here.callee) = (at, "The launch");
        // Nothing comes back from such a launch, and a library fetches the last error itself.
        self.here.is_in_library = false;
    }

    /// `position` is that of the argument.
    pub fn pointer(&mut self, position: usize, address: u64) -> Pointer {
        places::pointer(self.runtime, &self.here, address, self.written.get(position))
    }

    /// Stores a result where the program asked for it.
    pub fn give<T: Pod>(&mut self, out: u64, value: T) -> Outcome {
        self.check_out(out, size_of::<T>() as u64, Manner::Plain)?;
        raw::write(out, value);
        Ok(())
    }

    pub fn check_out(&mut self, out: u64, bytes: u64, manner: Manner) -> Outcome {
        self.require(out != 0, Code::InvalidValue, "the address for its result is null, so a & may be missing")?;
        host_access::examine(self.runtime, self.frame, out, bytes, Intent::Write, manner);
        Ok(())
    }

    pub fn require(&mut self, condition: bool, otherwise: Code, why: &str) -> Outcome {
        require(condition, otherwise).inspect_err(|_| self.why = Some(why.into()))
    }

    /// Reports what the rules found. A call that would crash the host goes on, within the memory that it was given.
    pub fn judge(&mut self, effect: &Effect) -> Outcome {
        effect.mistakes.iter().for_each(|mistake| blame::mistake(self.runtime, &self.here, mistake));
        let Some(code) = effect.failure.and_then(Code::of) else { return Ok(()) };
        self.runtime.suspects.has_skipped_work = true;
        Err(code)
    }

    /// Checks a call, and unless it fails, makes it.
    pub fn make(&mut self, call: Call) -> Outcome<Option<Queued>> {
        let mut effect = Effect::default();
        call.check(&self.runtime.cuda, &mut effect);
        self.judge(&effect)?;
        Ok(self.apply(call, &mut effect))
    }

    pub fn apply(&mut self, call: Call, effect: &mut Effect) -> Option<Queued> {
        let queued = call.apply(self.here.at, &mut self.runtime.cuda, effect);
        if queued.is_some() {
            self.runtime.queues.last_work = Some((std::time::Instant::now(), false));
        }
        queued
    }

    /// The program has learnt something that differs from one machine to another.
    pub fn depends_on_machine(&mut self) {
        self.runtime.findings.report.is_repeatable &= self.here.is_in_library;
    }
}
