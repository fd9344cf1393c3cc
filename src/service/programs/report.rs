//! A program's report: the emulated run alone, or what the GPU did, held against it.

use super::builds::Build;
use super::warnings::add_findings;
use crate::backend::BackendName;
use crate::explain::{FindingKind, TrafficRow};
use crate::program::{CRASHES, CallRow, Checked, ProgramFinding, Stopped};
use crate::runner::{Ending, Printed, Ran, signal_name};
use crate::scenario::Outcome;
use crate::toolchain::program::{CompilerMessage, DataFile, SourceFile};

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
    pub findings: Vec<ProgramFinding>,
    pub traffic: Vec<TrafficRow>,
    pub is_wholly_checked: bool,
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
        files: Vec<SourceFile>,
        Build { libraries, was_cached }: Build,
        mut emulated: Ran,
        observed: Option<Ran>,
    ) -> Self {
        let (cut_short, is_own_end) = (why_not_wholly_checked(&emulated), is_own_end(&emulated));
        let Checked {
            mut findings, traffic, calls, notes: of_runtime, stopped, is_wholly_checked, is_repeatable, ..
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
        let left_out = add_findings(&mut findings, &libraries.built.warnings, &files);
        let is_wholly_checked = is_wholly_checked && left_out.is_none();
        notes.extend(left_out);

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
            traffic,
            is_wholly_checked,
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
