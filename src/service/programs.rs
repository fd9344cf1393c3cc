//! From a whole program to its report. It is built once and cached by content, run on our own runtime, and where there
//! is a GPU on that too. The report is the emulated run alone, or what the GPU did held against it, with the compiler's
//! warnings about memory among its findings.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::OnceCell;

use super::admission::{Admission, Computer, RunOptions};
use super::compiles::{SizedCache, architecture_of, sized_cache};
use super::{Charge, Error, Outcomes, Result, obstacles};
use crate::backend::BackendName;
use crate::document;
use crate::engine::{Headcount, Owner};
use crate::explain::{FindingKind, TrafficRow, explain_compiled};
use crate::program::{
    CRASHES, CallFrame, CallRow, Checked, Hint, Line, ProgramFinding, Stopped, Verdict, note_on_silenced_fault,
};
use crate::runner::Error::NotBuilt;
use crate::runner::{
    self, Checking, Control, Ending, Input, Libraries, Printed, Ran, Runners, Turn, Turns, signal_name,
};
use crate::scenario::Outcome;
use crate::toolchain::code;
use crate::toolchain::program::{BuildError, CompilerMessage, DataFile, MemoryMistake, Nvcc, SourceFile, Sources};
use crate::worker::Worker;

/// Reads a program. It is called off the async threads, once the request is admitted.
pub type ReadProgram = Box<dyn FnOnce() -> std::result::Result<Input, document::Error> + Send>;

/// Of a program's code: as it was sent, and in the jobs that wait for their runners.
const WAITING_COPIES: usize = 4;

pub struct Programs {
    is_allowed: bool,
    pub(super) patch_time: Duration,
    admission: Arc<Admission>,
    worker: Worker,
    builds: Builds,
    runners: Arc<Runners>,
    outcomes: Arc<Outcomes>,
    /// Those under way, for their owners to stop.
    controls: Mutex<HashMap<(Owner, String), Weak<Control>>>,
}

/// A program that has been read and found valid, and has its place in the queue.
pub struct Admitted {
    pub id: String,
    pub control: Arc<Control>,
    pub(super) input: Arc<Input>,
    _turn: Turn,
}

impl Programs {
    pub(in crate::service) fn new(
        options: &runner::Options,
        admission: Arc<Admission>,
        worker: Worker,
        runners: Arc<Runners>,
        outcomes: Arc<Outcomes>,
    ) -> Self {
        let builds = Builds::new(options, worker.ledger.users(), runners.clone(), outcomes.clone());
        Self {
            is_allowed: options.allow_programs,
            patch_time: options.patch_timeout,
            admission,
            worker,
            builds,
            runners,
            outcomes,
            controls: Mutex::default(),
        }
    }

    pub fn check_allowed(&self) -> Result<()> {
        if self.is_allowed { Ok(()) } else { Err(Error::ProgramsNotAllowed) }
    }

    pub async fn admit(&self, charge: &Charge, read: ReadProgram) -> Result<Admitted> {
        self.check_allowed()?;
        let owner = charge.owner();
        let _turn = self.admission.admit(owner)?;
        let input = self.admission.computer.begin(charge, |_| read()).await?.map_err(Error::Invalid)?;
        let input = Arc::new(input);
        let text_bytes: usize = input.sources.files.iter().map(|file| file.text.len()).sum();
        charge.add((WAITING_COPIES * text_bytes) as i64)?;

        let charge = charge.clone();
        let hold = move |bytes| charge.add(bytes).map_err(|full| runner::Error::Busy(full.to_string()));
        let (id, control) = (format!("run-{:032x}", rand::random::<u128>()), Arc::new(Control::new(hold)));
        let mut controls = self.controls();
        controls.retain(|_, control| control.strong_count() > 0);
        controls.insert((owner, id.clone()), Arc::downgrade(&control));
        Ok(Admitted { id, control, input, _turn })
    }

    /// Does nothing if the run has ended, or is another's.
    pub fn stop(&self, owner: Owner, id: String) {
        if let Some(control) = self.controls().get(&(owner, id)).and_then(Weak::upgrade) {
            control.stop();
        }
    }

    pub async fn run(&self, charge: &Charge, admitted: &Admitted, options: RunOptions) -> Result<ProgramReport> {
        let (owner, Admitted { input, control, .. }) = (charge.owner(), admitted);
        let device = &self.worker.device;
        let (wants_gpu, obstacle) = self.gpu_use(options);
        if wants_gpu {
            self.runners.check_admitted_by_gpu()?;
        }
        let build = self.builds.build(owner, &input.sources, wants_gpu.then(|| architecture_of(device)));
        let build = control.unless_stopped(build).await?;

        let libraries = &build.libraries;
        // The cache may drop its own, and each run that waits has one.
        charge.add(2 * (libraries.checked.len() + libraries.plain.len()) as i64)?;
        let observe = async {
            if libraries.built.plain.is_none() {
                return Ok(None);
            }
            // Half a run on the GPU shows less than the emulator's findings and output so far.
            match self.runners.observe_program(owner, libraries, input, &self.worker, control).await {
                Err(runner::Error::Stopped) => Ok(None),
                ran => ran.map(|ran| Some(ran).filter(|ran| ran.ending != Ending::Stopped)),
            }
        };
        let checking = Checking { with_state: options.with_state, may_use_gpu: wants_gpu };
        let runs =
            tokio::try_join!(observe, self.runners.check(owner, libraries, input, &self.worker, checking, control));
        let report = runs.map(|(observed, emulated)| {
            let is_gpu_run_lost = observed.is_none() && build.libraries.built.plain.is_some();
            let mut report = ProgramReport::new(device.backend, input, build, emulated, observed);
            report.notes.extend(obstacle.map(|why| format!("The program was not run on the GPU: {why}.")));
            report.notes.extend(is_gpu_run_lost.then(|| "The run on the GPU was interrupted, and is left out.".into()));
            report
        });
        self.outcomes.count("program", report.as_ref().map_or("failed", |report| report.outcome.into()));
        Ok(report?)
    }

    /// A patched program's checked run alone, for the same architecture as its original's.
    pub(super) async fn try_out(
        &self,
        owner: Owner,
        input: &Arc<Input>,
        options: RunOptions,
        control: &Control,
    ) -> runner::Result<ProgramReport> {
        let (device, (may_use_gpu, _)) = (&self.worker.device, self.gpu_use(options));
        // Most candidates are never sent again, and would only push others' programs out of the cache.
        let libraries = self
            .builds
            .build_uncached(owner, &(input.sources.clone(), may_use_gpu.then(|| architecture_of(device))))
            .await?;
        control.hold(2 * (libraries.checked.len() + libraries.plain.len()) as i64)?;
        let checking = Checking { with_state: false, may_use_gpu };
        let emulated = self.runners.check(owner, &libraries, input, &self.worker, checking, control).await?;
        Ok(ProgramReport::new(device.backend, input, Build { libraries, was_cached: false }, emulated, None))
    }

    /// Whether a GPU is used, and why not if there is one that was wanted.
    fn gpu_use(&self, options: RunOptions) -> (bool, Option<String>) {
        let gpu = self.worker.device.attributes.as_ref().filter(|_| !options.predict);
        let obstacle = gpu.and_then(obstacles::to_any_kernel);
        (gpu.is_some() && obstacle.is_none(), obstacle)
    }

    pub(super) fn computer(&self) -> &Computer {
        &self.admission.computer
    }

    fn controls(&self) -> MutexGuard<'_, HashMap<(Owner, String), Weak<Control>>> {
        self.controls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

const MAX_CACHED_BYTES: u64 = 256 << 20;

/// With the GPU's architecture, if the program is to run there too.
type Key = (Sources, Option<String>);

pub struct Builds {
    given_nvcc: Option<PathBuf>,
    given_host_compiler: Option<PathBuf>,
    /// Looked for until it is found, so that installing it needs no restart.
    nvcc: OnceCell<Nvcc>,
    cache: SizedCache<Key, Arc<Libraries>>,
    /// Builds can be long, so one runner is left for all else.
    turns: Turns,
    runners: Arc<Runners>,
    outcomes: Arc<Outcomes>,
}

pub struct Build {
    pub libraries: Arc<Libraries>,
    pub was_cached: bool,
}

impl Builds {
    pub fn new(options: &runner::Options, users: Headcount, runners: Arc<Runners>, outcomes: Arc<Outcomes>) -> Self {
        let cache = sized_cache(MAX_CACHED_BYTES, bytes_of);
        let turns = Turns::new((options.max_runners - 1).max(1), users);
        let (given_nvcc, given_host_compiler) = (options.nvcc.clone(), options.host_compiler.clone());
        Self { given_nvcc, given_host_compiler, nvcc: OnceCell::new(), cache, turns, runners, outcomes }
    }

    /// The same program, sent while it is being built, waits for that build.
    pub async fn build(&self, owner: Owner, sources: &Sources, architecture: Option<String>) -> runner::Result<Build> {
        let key = (sources.clone(), architecture);
        let place = match self.cache.get_value_or_guard_async(&key).await {
            Ok(libraries) => {
                self.outcomes.count("build", "cached");
                return Ok(Build { libraries, was_cached: true });
            }
            Err(place) => place,
        };
        let libraries = self.build_uncached(owner, &key).await?;
        let _ = place.insert(libraries.clone());
        Ok(Build { libraries, was_cached: false })
    }

    async fn build_uncached(&self, owner: Owner, key: &Key) -> runner::Result<Arc<Libraries>> {
        let _turn = self.turns.wait(owner).await;
        let outcome = self.build_with_any_host_compiler(owner, self.nvcc().await?, key).await;
        self.outcomes.count("build", if outcome.is_ok() { "done" } else { "refused" });
        outcome.map(Arc::new)
    }

    /// A g++ that works is not remembered. One program's headers would then choose the compiler for everyone's.
    async fn build_with_any_host_compiler(&self, owner: Owner, first: Nvcc, key: &Key) -> runner::Result<Libraries> {
        let build = async |nvcc| self.runners.build(owner, nvcc, key.0.clone(), key.1.clone()).await;
        let mut refusal = match build(first.clone()).await {
            Err(NotBuilt(BuildError::Toolchain(refusal))) if self.given_host_compiler.is_none() => refusal,
            outcome => return outcome,
        };
        let (failed, target) = (first.host_version.clone(), self.runners.target());
        let others = tokio::task::spawn_blocking(move || first.with_other_host_compilers(target)).await;
        for nvcc in others.unwrap_or_default() {
            let name = format!("g++ {} ({})", nvcc.host_version, nvcc.host_compiler.display());
            match build(nvcc).await {
                Err(NotBuilt(BuildError::Toolchain(_))) => refusal += &format!(". It also fails with {name}"),
                Err(error) => return Err(error),
                Ok(mut libraries) => {
                    libraries.built.notes.push(format!(
                        "nvcc does not work with g++ {failed}, so {name} was used. Name it with --host-compiler for \
                         faster builds."
                    ));
                    return Ok(libraries);
                }
            }
        }
        Err(NotBuilt(BuildError::Toolchain(refusal)))
    }

    async fn nvcc(&self) -> runner::Result<Nvcc> {
        let (given, host, target) = (self.given_nvcc.clone(), self.given_host_compiler.clone(), self.runners.target());
        let find = async || {
            let found =
                tokio::task::spawn_blocking(move || Nvcc::find(given.as_deref(), host.as_deref(), target)).await;
            found.unwrap_or_else(|error| Err(error.to_string()))
        };
        self.nvcc.get_or_try_init(find).await.cloned().map_err(runner::Error::SourceUnsupported)
    }
}

fn bytes_of((sources, _): &Key, libraries: &Arc<Libraries>) -> usize {
    let text_bytes: usize = sources.files.iter().map(|file| file.text.len()).sum();
    text_bytes + libraries.checked.len() + libraries.plain.len()
}

pub struct ProgramReport {
    pub backend: BackendName,
    pub is_observed: bool,
    pub outcome: Outcome,
    /// Only when observed, and the emulated run reached its end.
    pub matches_model: Option<bool>,
    /// The run that is shown ended by the program's own doing.
    pub has_run_to_end: bool,
    pub stdout: Printed,
    pub stderr: Printed,
    pub written: Vec<DataFile>,
    /// What the sandbox did not let it do.
    pub refused: Vec<String>,
    pub exit_code: Option<i32>,
    pub signal: Option<String>,
    /// Those that are silenced too.
    pub findings: Vec<(ProgramFinding, Verdict)>,
    /// Unified diffs, by the index of their findings.
    pub patches: BTreeMap<usize, String>,
    /// Those together.
    pub patch: Option<String>,
    pub hints: Vec<Hint>,
    pub traffic: Vec<TrafficRow>,
    pub is_wholly_checked: bool,
    /// For its checks.
    pub has_used_gpu: bool,
    pub calls: Vec<CallRow>,
    pub notes: Vec<String>,
    /// Every `Line` is of one of these.
    pub files: Vec<SourceFile>,
    pub compiler_version: String,
    pub was_cached: bool,
    pub warnings: Vec<CompilerMessage>,
}

/// How one run ended.
#[derive(PartialEq)]
struct End {
    outcome: Outcome,
    exit_code: Option<i32>,
    signal: Option<String>,
}

impl ProgramReport {
    pub(super) fn new(
        backend: BackendName,
        input: &Input,
        Build { libraries, was_cached }: Build,
        mut emulated: Ran,
        observed: Option<Ran>,
    ) -> Self {
        let (cut_short, is_own_end) = (why_not_wholly_checked(&emulated), is_own_end(&emulated));
        let Checked {
            mut findings,
            hints,
            traffic,
            calls,
            notes: of_runtime,
            stopped,
            is_wholly_checked,
            is_repeatable,
            has_faulted,
            has_used_gpu,
            ..
        } = emulated.checked.take().unwrap_or_default();
        let has_reached_end = is_own_end && stopped.is_none();
        let (refused, lapses) = (emulated.refused.clone(), lapses(&emulated));
        let is_wholly_checked = is_wholly_checked && has_reached_end && cut_short.is_none() && lapses.is_empty();
        let mut notes = [libraries.built.notes.clone(), of_runtime, Vec::from_iter(cut_short), lapses].concat();

        let (mut end, mut matches_model) = (End::of(&emulated, stopped), None);
        if let Some(observed) = &observed {
            let predicted = std::mem::replace(&mut end, End::of(observed, None));
            notes.extend(why_ended(&observed.ending).map(|why| format!("The run on the GPU was ended: {why}.")));
            if has_reached_end {
                let is_same_output = !is_repeatable || emulated.stdout.bytes == observed.stdout.bytes;
                let mismatch = mismatch(&predicted, &end, is_same_output);
                matches_model = Some(mismatch.is_none());
                notes.extend(mismatch);
            }
            // A loop or a wait that the GPU finished was only long.
            if matches!(observed.ending, Ending::Exit(_)) {
                findings.retain(|finding| !matches!(finding.kind, FindingKind::Timeout | FindingKind::Deadlock));
            }
        }
        let files = input.sources.files.clone();
        let left_out = add_findings(&mut findings, &libraries.built.warnings, &files);
        let is_wholly_checked = is_wholly_checked && left_out.is_none();
        notes.extend(left_out);
        let judge = |finding: ProgramFinding| {
            let file_of = |line: Line| Some((files[line.file].name.clone(), files[line.file].text.as_str()));
            let verdict = input.silence.judge(&finding, file_of);
            (finding, verdict)
        };
        let findings = Vec::from_iter(findings.into_iter().map(judge));
        let is_any_silenced = findings.iter().any(|(_, verdict)| verdict.is_silenced);
        let lapse = note_on_silenced_fault(findings.iter().map(|(finding, verdict)| (finding, verdict)));
        let lapse = lapse.filter(|_| has_faulted && is_any_silenced);
        let is_wholly_checked = is_wholly_checked && lapse.is_none();
        notes.extend(lapse);

        let is_observed = observed.is_some();
        let has_run_to_end = observed.as_ref().map_or(has_reached_end, |it| why_ended(&it.ending).is_none());
        let shown = observed.unwrap_or(emulated);
        notes.extend(shown.notes);
        Self {
            backend,
            is_observed,
            outcome: end.outcome,
            matches_model,
            has_run_to_end,
            stdout: shown.stdout,
            stderr: shown.stderr,
            written: shown.written,
            refused,
            exit_code: end.exit_code,
            signal: end.signal,
            findings,
            patches: BTreeMap::new(),
            patch: None,
            hints,
            traffic,
            is_wholly_checked,
            has_used_gpu,
            calls,
            notes,
            files,
            compiler_version: libraries.nvcc.version.clone(),
            was_cached,
            warnings: libraries.built.warnings.iter().filter(|it| it.mistake.is_none()).cloned().collect(),
        }
    }
}

impl End {
    fn of(ran: &Ran, stopped: Option<Stopped>) -> Self {
        let by_calls = if ran.has_failed_call { Outcome::CudaError } else { Outcome::Ok };
        let (outcome, exit_code, signal) = match (&ran.ending, stopped) {
            // The exit was the runtime's, and its code says nothing of the program.
            (_, Some(Stopped::Timeout)) => (Outcome::Timeout, None, None),
            (_, Some(Stopped::Unchecked | Stopped::Interrupted)) | (Ending::Stopped, None) => (by_calls, None, None),
            (Ending::Exit(code), None) => (by_calls, Some(*code), None),
            (Ending::Signal(signal) | Ending::Limit { signal, .. }, None) => {
                (Outcome::HostCrash, None, Some(signal.clone()))
            }
            (Ending::Deadline(_), None) => (Outcome::Timeout, None, Some("SIGKILL".into())),
        };
        Self { outcome, exit_code, signal }
    }

    fn describe(&self) -> String {
        let how = self.exit_code.map(|code| format!("exit code {code}")).or(self.signal.clone()).unwrap_or_default();
        format!("`{}` with {how}", <&str>::from(self.outcome))
    }
}

/// What the runtime could not say itself.
fn why_not_wholly_checked(emulated: &Ran) -> Option<String> {
    let why = match &emulated.ending {
        Ending::Signal(signal) if !is_crash(signal) => format!("it got {signal}"),
        Ending::Exit(_) | Ending::Signal(_) if has_last_report(emulated) => return None,
        Ending::Exit(_) | Ending::Signal(_) => {
            return Some(
                "The program ended without the checker's last report, so findings may be missing. That follows an exit \
                 or a crash that the checker could not catch, or a fault of the checker's own."
                    .into(),
            );
        }
        ending => why_ended(ending)?,
    };
    Some(format!("The emulated run was ended, and the rest is unchecked: {why}."))
}

/// Whether the process ended as the program made it, unless the runtime says that it stopped the program.
fn is_own_end(emulated: &Ran) -> bool {
    match &emulated.ending {
        Ending::Exit(_) => true,
        // The checker aborts when it fails, and reports an abort that is the program's.
        Ending::Signal(signal) => is_crash(signal) && (signal != "SIGABRT" || has_last_report(emulated)),
        Ending::Deadline(_) | Ending::Limit { .. } | Ending::Stopped => false,
    }
}

fn is_crash(signal: &String) -> bool {
    CRASHES.map(signal_name).contains(signal)
}

fn has_last_report(emulated: &Ran) -> bool {
    emulated.checked.as_ref().is_some_and(|checked| checked.has_ended)
}

/// What went unchecked although the run went on.
fn lapses(emulated: &Ran) -> Vec<String> {
    let mut notes = Vec::new();
    if !emulated.refused.is_empty() {
        notes.push(format!(
            "The sandbox did not let the program {}. What it would have done otherwise is unchecked. It may use the \
             files of its own folder, and `gpumem run --no-sandbox` runs it unconfined.",
            emulated.refused.join(", or ")
        ));
    }
    if emulated.has_forked {
        notes.push("The program forked, and what its child processes did is unchecked.".into());
    }
    notes
}

/// Only if it was not the program's own doing.
fn why_ended(ending: &Ending) -> Option<String> {
    match ending {
        Ending::Deadline(why) | Ending::Limit { why, .. } => Some(why.clone()),
        Ending::Stopped => Some("it was interrupted".into()),
        Ending::Exit(_) | Ending::Signal(_) => None,
    }
}

fn mismatch(predicted: &End, observed: &End, is_same_output: bool) -> Option<String> {
    if predicted != observed {
        let (observed, predicted) = (observed.describe(), predicted.describe());
        return Some(format!("The run on the GPU ended as {observed}, and the emulated run as {predicted}."));
    }
    (!is_same_output).then(|| "The emulated run printed something else, which ?predict=true shows.".into())
}

/// Gives a note if that takes the place of findings of the run.
fn add_findings(
    findings: &mut Vec<ProgramFinding>,
    warnings: &[CompilerMessage],
    files: &[SourceFile],
) -> Option<String> {
    let before = findings.len();
    // The compiler puts null or nothing in place of such a function's result, and the run only sees what follows.
    if warnings.iter().any(|warning| matches!(warning.mistake, Some(MemoryMistake::ReturnsLocal { .. }))) {
        findings.retain(|finding| !matches!(finding.kind, FindingKind::UninitializedRead | FindingKind::NullPointer));
    }
    let note = "Null pointers and undefined values are put down to the function that returns a local's address, and not reported.";
    let note = (findings.len() < before).then(|| note.into());
    findings.extend(findings_from(warnings, files, findings));
    note
}

/// Leaves out those that the run has found too, since the run knows more.
fn findings_from(warnings: &[CompilerMessage], files: &[SourceFile], of_run: &[ProgramFinding]) -> Vec<ProgramFinding> {
    let finding = |warning: &CompilerMessage| {
        let (kind, severity, words) = explain_compiled(warning.mistake.as_ref()?);
        let file = files.iter().position(|file| file.name == warning.file);
        let line = file.zip(warning.line).map(|(file, number)| Line { file, number });
        let variable = words.message.split('`').nth(1);
        if of_run.iter().any(|found| is_about(found, line, variable)) {
            return None;
        }
        let (message, fix) = (words.message, words.fix);
        Some(ProgramFinding {
            kind,
            severity,
            line,
            message,
            fix,
            cure: None,
            related: Vec::new(),
            stack: Vec::from_iter(line.map(|line| {
                let function = code::function_at(&code::bare(&files[line.file].text), line.number).into();
                CallFrame { function, line }
            })),
            repeated_at: Vec::new(),
            is_provisional: false,
            race: None,
            thread: None,
            block: None,
            count: None,
        })
    };
    warnings.iter().filter_map(finding).collect()
}

fn is_about(finding: &ProgramFinding, line: Option<Line>, variable: Option<&str>) -> bool {
    let mut lines = finding.line.iter().chain(finding.related.iter().map(|(line, _)| line));
    // Only code is searched, or a variable called `a` would be found in any sentence.
    let code = finding.message.split('`').skip(1).step_by(2);
    let mut names = code.flat_map(|code| code.split(|it: char| !it.is_alphanumeric() && it != '_'));
    lines.any(|&other| Some(other) == line) || names.any(|name| Some(name) == variable)
}
