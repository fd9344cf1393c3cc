//! One call of the program into the runtime, and the steps that most functions share.

use std::time::Instant;

use bytemuck::Pod;

use crate::program::checks::host_access::{self, Manner};
use crate::program::checks::{blame, places};
use crate::program::codes::{Code, Outcome, require};
use crate::program::here::Here;
use crate::program::host::raw;
use crate::program::host::stack::{self, Frame};
use crate::program::progress::thread_time;
use crate::program::source::{sole_arguments, variables_in};
use crate::program::state::{LastWork, Runtime};
use crate::rules::{AllocationId, Call, Effect, Intent, Pointer, Queued, Site};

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
    pub has_queued: bool,
    /// What goes unwritten if it fails.
    pub targets: Vec<AllocationId>,
    /// The address of the pointer that it sets, if it does.
    pub sets_pointer: Option<u64>,
}

impl<'a> Caller<'a> {
    /// `first` is the value of its first argument.
    pub fn new(runtime: &'a mut Runtime, function: &'static str, frame: Frame, first: u64) -> Self {
        let here = Here::new(&runtime.debug, function, frame);
        let mut caller = Self {
            runtime,
            here,
            frame,
            why: None,
            written: Vec::new(),
            kernel: None,
            has_queued: false,
            targets: Vec::new(),
            sets_pointer: None,
        };
        if !caller.here.is_in_library {
            caller.find_arguments(function, first);
        }
        caller
    }

    /// Of several such calls on the line, it is the one whose first argument leads to `first`.
    pub fn find_arguments(&mut self, function: &str, first: u64) {
        let (mut calls, debug) = (self.runtime.source.calls(self.here.at, function), &self.runtime.debug);
        let leads_there = |name: &str| {
            let variable = self.here.variables(debug).find(|(_, it, _)| it.name == name);
            variable.is_some_and(|(address, it, _)| {
                (address..address + it.shape.bytes).contains(&first)
                    || (it.shape.bytes == 8 && raw::read::<u64>(address) == first)
            })
        };
        if calls.len() > 1 {
            calls.retain(|call| variables_in(&call.arguments[0]).into_iter().any(leads_there));
        }
        self.written = sole_arguments(calls);
    }

    /// For a launch with `<<<>>>` at `at`, which comes through stubs that stand at the kernel's own line.
    pub fn move_to_launch(&mut self, at: Site, stub: u64) {
        let debug = &self.runtime.debug;
        let stubs = self.here.frames.iter().position(|frame| debug.site(frame.resumes_at) == Some(at));
        self.here.frames.drain(..stubs.unwrap_or(0));
        let mut launches = self.runtime.source.calls(at, ">>>");
        if let Some(kernel) = self.runtime.code.kernels.get(&stub).filter(|_| launches.len() > 1) {
            let name = kernel.name.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or_default();
            launches.retain(|launch| launch.kernel.contains(&name));
        }
        self.written = sole_arguments(launches);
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
        self.check_out(out, size_of::<T>() as u64, Manner::Bulk)?;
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
        effect.failure.and_then(Code::of).map_or(Ok(()), Err)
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
        self.has_queued |= queued.is_some();
        queued
    }

    /// Called at its end, since the time that emulating took is none of the program's.
    pub fn note_work_queued(&mut self) {
        let last = LastWork { queued: Instant::now(), cpu_time: thread_time(), times_asleep: stack::times_asleep() };
        self.runtime.queues.last_work = Some(last);
    }

    /// The program has learnt something that differs from one machine to another.
    pub fn depends_on_machine(&mut self) {
        self.runtime.findings.report.is_repeatable &= self.here.is_in_library;
    }
}
