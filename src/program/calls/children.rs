//! Runs a launch with all the grids that it launches in turn. Each child runs after its parent's end, in the parent's
//! stream, which is one order that a GPU may choose. `checks::children` finds what another order would change.

use std::collections::BTreeMap;

use super::call::Caller;
use super::modules;
use crate::device::Launch;
use crate::emulator::{Child, ChildStream, Run};
use crate::explain::InProgram;
use crate::explain::children::InChildren;
use crate::program::checks::children::{Parent, Used};
use crate::program::checks::{kernel, report};
use crate::program::codes::Outcome;
use crate::program::findings::Stopped;
use crate::program::gpu::PENDING_LAUNCH_LIMIT;
use crate::rules::Site;
use crate::toolchain::symbols;

/// Of generations, which take the host's stack. Tail launches do not count.
const MAX_DEPTH: usize = 256;

/// Runs one grid, which may launch so many. `None` if an earlier fault keeps it from running.
type RunGrid = fn(&mut Caller, &Launch, u64) -> Outcome<Option<Run>>;

struct Family<'l> {
    root: &'l Launch,
    run_grid: RunGrid,
    limit: u64,
    /// Those that have been launched, and have not ended with all their descendants.
    pending: u64,
}

pub fn run(caller: &mut Caller, root: &Launch, run_grid: RunGrid) -> Outcome {
    let limit = caller.runtime.limit(PENDING_LAUNCH_LIMIT)?;
    let Some(run) = run_grid(caller, root, limit)? else { return Ok(()) };
    if run.offspring.children.is_empty() && run.offspring.refused.is_empty() {
        return Ok(());
    }
    let (at, written) = (caller.call_site.at, std::mem::take(&mut caller.written));
    let outcome = Family { root, run_grid, limit, pending: 0 }.finish(caller, run, 0);
    (caller.call_site.at, caller.written) = (at, written);
    outcome.map(drop)
}

impl Family<'_> {
    /// Runs the descendants of a grid that has run. Gives what it and they have used.
    fn finish(&mut self, caller: &mut Caller, first: Run, depth: usize) -> Outcome<Used> {
        let (mut used, mut tails, mut next) = (Used::default(), Vec::new(), Some(first));
        while let Some(mut run) = next {
            self.report_refusals(caller, &run);
            let (children, mut streams) = (std::mem::take(&mut run.offspring.children), BTreeMap::<_, Vec<_>>::new());
            self.pending += children.len() as u64;
            children.into_iter().for_each(|child| streams.entry(child.stream).or_default().push(child));
            tails.extend(streams.remove(&ChildStream::Tail).into_iter().flatten().rev());
            let parent = Parent::of(&mut run);
            used.add(&Used::by(run));
            self.run_streams(caller, &parent, streams.into_values(), depth)?.values().for_each(|it| used.add(it));
            let Some(tail) = tails.pop() else { break };
            next = self.run_child(caller, &tail)?;
            self.pending -= 1;
        }
        Ok(used)
    }

    /// Gives what the children have used, by the lines of their launches.
    fn run_streams(
        &mut self,
        caller: &mut Caller,
        parent: &Parent,
        streams: impl Iterator<Item = Vec<Child>>,
        depth: usize,
    ) -> Outcome<BTreeMap<u32, Used>> {
        let mut by_line = BTreeMap::<u32, Used>::new();
        for stream in streams {
            if depth == MAX_DEPTH {
                let why = format!("kernels launch each other over {MAX_DEPTH} deep, which is not supported");
                report::stop(caller.runtime, Stopped::Unchecked, caller.call_site.at, &why);
            }
            let mut own = BTreeMap::<u32, Used>::new();
            for child in stream {
                if let Some(run) = self.run_child(caller, &child)? {
                    let used = self.finish(caller, run, depth + 1)?;
                    parent.check(caller.runtime, child.launched, &used);
                    used.check_streams(caller.runtime, child.launched.line, &by_line);
                    own.entry(child.launched.line).or_default().add(&used);
                }
                self.pending -= 1;
            }
            own.iter().for_each(|(&line, used)| by_line.entry(line).or_default().add(used));
        }
        Ok(by_line)
    }

    fn run_child(&self, caller: &mut Caller, child: &Child) -> Outcome<Option<Run>> {
        let (Child { kernel, shape, arguments, .. }, Launch { program, stream, .. }) = (child, self.root);
        let words = (0..).step_by(8).zip(arguments.as_chunks().0);
        let launch = Launch {
            pointers: words.map(|(offset, word)| (offset, caller.pointer(0, u64::from_le_bytes(*word)))).collect(),
            program: program.clone(),
            name: modules::name_of(kernel),
            symbol: kernel.clone(),
            shape: *shape,
            stream: *stream,
            is_cooperative: false,
            is_of_library: symbols::is_of_algorithms(kernel),
            stack_bytes: None,
            arguments: arguments.clone(),
        };
        caller.call_site.at = Site::at_line(child.launched.line);
        (self.run_grid)(caller, &launch, self.limit.saturating_sub(self.pending))
    }

    fn report_refusals(&self, Caller { runtime, .. }: &mut Caller, run: &Run) {
        for &(line, why) in &run.offspring.refused {
            let at = Site::at_line(line);
            report::in_program(runtime, at, &InProgram::InChildren(InChildren::Refused(why, self.limit)));
            let targets = kernel::within_reach(runtime, &self.root.program, &self.root.pointers);
            report::leave_unwritten(runtime, at, targets);
        }
    }
}
