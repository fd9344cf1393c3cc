//! Words a mistake and adds it to the report, or ends a run that cannot go on.
//!
//! It also knows which memory a reported mistake kept from being written. To use that is only a consequence, and is not
//! reported again. That is known only of an allocation as a whole, so it could hide a second mistake, and a note says so.

use crate::document::cut_short;
use crate::emulator::{Memory, Touch, UndefinedValue};
use crate::explain::graphs::{self, InGraph};
use crate::explain::{self, Explanation, InKernel, InProgram, Severity, Unusual, Words};
use crate::program::call_site::NOWHERE;
use crate::program::findings::{CallFrame, Ending, Hint, Line, ProgramFinding, Stopped, finding};
use crate::program::host::raw;
use crate::program::state::Runtime;
use crate::ptx;
use crate::rules::{AllocationId, Mistake, Site};
use crate::toolchain::symbols;
use crate::units::Bytes;

pub fn mistake(runtime: &mut Runtime, at: Site, mistake: &Mistake) {
    at_most(runtime, at, mistake, Severity::Error);
}

/// For what the run makes likely to be a mistake, though it may be meant.
pub fn warning(runtime: &mut Runtime, at: Site, mistake: &Mistake) {
    at_most(runtime, at, mistake, Severity::Warning);
}

fn at_most(runtime: &mut Runtime, at: Site, mistake: &Mistake, gravest: Severity) {
    runtime.findings.mistakes += 1;
    if runtime.root_causes.admit(at, mistake, &runtime.names) {
        let explain::Finding { kind, severity, message, fix, cure, .. } =
            explain::explain(runtime.scene(), at, mistake);
        let related = explain::related(mistake, &runtime.cuda.allocations);
        let found = finding((kind, severity.max(gravest)), at, Words { message, fix, cure }, related);
        let is_provisional = matches!(mistake, Mistake::InvalidLaunch { .. });
        add(runtime, ProgramFinding { stack: stack_of(runtime, at), is_provisional, ..found });
    } else if let Some((kind, first)) = runtime.root_causes.repeated(at, mistake, &runtime.names) {
        runtime.findings.note_repeats((kind, Line::of(first)), Line::of(at));
    }
}

pub fn in_program(runtime: &mut Runtime, at: Site, mistake: &InProgram) {
    add_worded(runtime, at, explain::explain_in_program(runtime.scene(), at, mistake), false);
}

/// For one that is withdrawn if the program turns out to deal with it.
pub fn provisional(runtime: &mut Runtime, at: Site, mistake: &InProgram) {
    add_worded(runtime, at, explain::explain_in_program(runtime.scene(), at, mistake), true);
}

/// One kind at one line is one hint.
pub fn hint(runtime: &mut Runtime, at: Site, unusual: &Unusual) {
    const MAX_HINTS: usize = 32;
    let (kind, line, message) = (unusual.kind(), Line::of(at), unusual.message(runtime.scene()));
    let hints = &mut runtime.findings.report.hints;
    if hints.len() < MAX_HINTS && !hints.iter().any(|old| (old.kind, old.line) == (kind, line)) {
        hints.push(Hint { kind, line, message });
    }
}

pub fn in_graph(runtime: &mut Runtime, at: Site, mistake: &InGraph) {
    add_worded(runtime, at, graphs::explain(runtime.scene(), mistake), false);
}

fn add_worded(runtime: &mut Runtime, at: Site, worded: Explanation, is_provisional: bool) {
    runtime.findings.mistakes += 1;
    let found = finding((worded.kind, worded.severity), at, worded.words, worded.related);
    add(runtime, ProgramFinding { stack: stack_of(runtime, at), is_provisional, ..found });
}

/// A mistake of a graph's node also names the graph's launch, and the call that last changed the node.
fn add(runtime: &mut Runtime, mut finding: ProgramFinding) {
    if let Some(running) = runtime.graphs.running_here() {
        let changed = running.task.changed_at.map(|at| (at, "the node's parameters are set here"));
        for (at, label) in changed.into_iter().chain([(running.launched_at, "the graph is launched here")]) {
            if let Some(line) = Line::of(at).filter(|&line| Some(line) != finding.line) {
                finding.related.push((line, label.into()));
            }
        }
    }
    runtime.findings.add(finding);
}

fn stack_of(runtime: &Runtime, at: Site) -> Vec<CallFrame> {
    let frame = |function: &str, site| {
        let function = if function.is_empty() { runtime.files.function_at(site) } else { function.into() };
        Some(CallFrame { function, line: Line::of(site)? })
    };
    match &*runtime.debug.stack(at) {
        [] => Vec::from_iter(frame("", at)),
        frames => frames.iter().filter_map(|it| frame(&it.full_name, Site::at_line(it.line))).collect(),
    }
}

/// The kernel's frames from `line` outward. They were taken where the mistake showed, which may be elsewhere.
fn stack_in_kernel(runtime: &Runtime, mistake: &InKernel, line: u32) -> Vec<CallFrame> {
    let frames = mistake.found.stack.iter().skip_while(|frame| frame.line != line).filter_map(|frame| {
        let function = cut_short(&symbols::demangle(ptx::without_suffix(&frame.function)), 200);
        Some(CallFrame { function, line: Line::of(Site::at_line(frame.line))? })
    });
    let frames = Vec::from_iter(frames);
    if frames.is_empty() { stack_of(runtime, Site::at_line(line)) } else { frames }
}

/// It is reported at the kernel's own line, unless the launch is to blame or the kernel is a library's.
pub fn in_kernel(runtime: &mut Runtime, launch: Site, mistake: &InKernel, blames_launch: bool) {
    runtime.findings.mistakes += 1;
    let mistake = &with_local_from_source(runtime, mistake.clone());
    let explain::Finding { kind, severity, message, fix, cure, source, .. } =
        explain::explain_in_kernel(runtime.scene(), launch, mistake);
    let Some(source) = source else { return };
    let own = Site::at_line(source.line);
    let (at, other) = match blames_launch || source.line == 0 {
        true => (launch, (own, "the kernel meets it here".to_owned())),
        false => (own, (launch, "launched here".to_owned())),
    };
    let related = source.related.into_iter().map(|(line, label)| (Site::at_line(line), label));
    let related = related.chain(explain::related_in_kernel(mistake, &runtime.cuda.allocations)).chain([other]);
    let on_device = if blames_launch { Vec::new() } else { stack_in_kernel(runtime, mistake, source.line) };
    let found = ProgramFinding {
        stack: [on_device, stack_of(runtime, launch)].concat(),
        thread: Some(source.thread),
        block: Some(source.block),
        count: Some(source.count),
        race: source.race,
        repeated_at: mistake.found.also_at.iter().filter_map(|&line| Line::of(Site::at_line(line))).collect(),
        ..finding((kind, severity), at, Words { message, fix, cure }, related)
    };
    add(runtime, found);
}

/// The code does not name a variable that is kept in a register, and what `-G` makes of a sum is hard to follow.
fn with_local_from_source(runtime: &Runtime, mut mistake: InKernel) -> InKernel {
    let at = Site::at_line(mistake.found.line);
    let name = match mistake.found.mistake.undefined_value() {
        Some(UndefinedValue::Unset) => runtime.source.unset_variable(at),
        Some(UndefinedValue::Loaded(Touch { memory: Memory::Local { variable: Some((name, _)), .. }, .. })) => {
            Some(name.clone())
        }
        _ => return mistake,
    };
    mistake.is_sum = name.as_ref().is_some_and(|name| runtime.source.adds_to(at, name));
    InKernel { own_name: name, ..mistake }
}

/// Whatever the program did next would rest on results that it does not have, and could lead to false findings.
pub fn stop(runtime: &mut Runtime, how: Stopped, at: Site, why: &str) -> ! {
    let place = if at == NOWHERE { String::new() } else { format!(" at {}", runtime.scene().site(at)) };
    (runtime.findings.report.stopped, runtime.findings.report.is_repeatable) = (Some(how), false);
    runtime.findings.lapse(format!("The emulated run ends{place}: {why}."));
    runtime.findings.publish_last();
    raw::flush_and_exit(0)
}

/// Ends the run as the real program would end.
pub fn crash(runtime: &mut Runtime, signal: i32) -> ! {
    runtime.findings.report.ending = Some(Ending::Signal(signal));
    runtime.findings.publish_last();
    raw::crash(signal)
}

/// `need` says what needs how much.
pub fn out_of_room(runtime: &mut Runtime, at: Site, need: &str) -> ! {
    let [on_host, of_cuda, limit] =
        [runtime.host.blocks.resident_bytes(), runtime.device.memory.used_bytes(), runtime.job.memory_bytes].map(Bytes);
    let limit = match runtime.is_standalone {
        true => format!("this machine has {limit} of memory"),
        false => format!("its limit is {limit} of host memory (--program-memory)"),
    };
    let why = format!("{need}. The program holds {of_cuda} from CUDA and {on_host} from the heap, and {limit}");
    stop(runtime, Stopped::Unchecked, at, &why)
}

pub fn leave_unwritten(runtime: &mut Runtime, at: Site, allocations: impl IntoIterator<Item = AllocationId>) {
    for id in allocations {
        runtime.record(id).left_unwritten_by.get_or_insert(at);
    }
}

/// For a mistake that the program turns out to deal with.
pub fn withdraw_excuses(runtime: &mut Runtime, at: Site) {
    for record in runtime.memory.records.values_mut() {
        record.left_unwritten_by.take_if(|by| *by == at);
    }
}

/// True if an undefined value that comes from the allocation is put down to an earlier mistake.
pub fn excuse_unwritten(runtime: &mut Runtime, origin: AllocationId) -> bool {
    let Some(by) = runtime.record(origin).left_unwritten_by else { return false };
    let scene = runtime.scene();
    let (name, site) = (scene.name(origin), scene.site(by));
    runtime
        .findings
        .lapse(format!("The undefined values in `{name}` are put down to the mistake at {site}, and not reported."));
    true
}

/// True if a kernel has faulted, after which no call or launch does anything.
pub fn excuse_after_fault(runtime: &mut Runtime) -> bool {
    let has_faulted = runtime.cuda.errors.sticky_error().is_some();
    if has_faulted {
        runtime.findings.lapse(
            "Values and pointers that are unset after the kernel's fault are put down to it, and not reported.".into(),
        );
    }
    has_faulted
}
