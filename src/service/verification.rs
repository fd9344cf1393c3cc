//! Judges a patch, by the reports of a program's runs before and after it. A wrong patch costs far more than a missing
//! one, so whatever is in doubt fails.

use std::mem::discriminant;

use super::programs::ProgramReport;
use crate::explain::{Cure, HintKind, Severity};
use crate::patch::Changes;
use crate::program::{CallRow, Hint, Line, ProgramFinding, Verdict};
use crate::rules::Site;

pub enum Judgement<'a> {
    Passed,
    Failed {
        why: &'static str,
        /// A finding of the patched program that may be more of the same mistake.
        next: Option<&'a ProgramFinding>,
    },
}

struct Runs<'a, 'b> {
    before: &'b ProgramReport,
    after: &'a ProgramReport,
    changes: &'b Changes,
}

/// `cured` has the indices of the findings that the changes are for.
pub fn judge<'a>(
    before: &ProgramReport,
    after: &'a ProgramReport,
    changes: &Changes,
    cured: &[usize],
) -> Judgement<'a> {
    let runs = Runs { before, after, changes };
    let (targets, others): (Vec<_>, Vec<_>) =
        before.findings.iter().enumerate().partition(|(index, _)| cured.contains(index));
    let targets = Vec::from_iter(targets.into_iter().map(|(_, (finding, _))| finding));
    let is_old = |(new, verdict): &&(ProgramFinding, Verdict)| {
        others.iter().any(|(_, (old, was))| runs.is_same(old, new) && was.is_silenced == verdict.is_silenced)
    };
    let (old, new): (Vec<_>, Vec<_>) = after.findings.iter().partition(is_old);
    let has_stayed =
        |new: &ProgramFinding| targets.iter().any(|old| runs.is_same(old, new) && changes.leads_to(old.line, new.line));
    let why = if after.findings.iter().any(|(it, _)| has_stayed(it)) {
        "the finding is still there"
    } else if !new.is_empty() {
        "it has a new finding"
    } else if let Some(why) = runs.flaw(&targets) {
        why
    } else {
        return Judgement::Passed;
    };
    let is_more_of_it = |finding: &ProgramFinding| {
        let Some(next) = &finding.cure else { return false };
        let is_of_sort = targets.iter().flat_map(|it| &it.cure).any(|cure| is_same_sort(cure, next));
        // Only barriers are needed twice between the same lines. Any other edit that left its finding did nothing.
        is_of_sort && (is_barrier(next) || !has_stayed(finding))
    };
    // An old finding of the sort may be what keeps the run from being checked to its end.
    let left = if new.is_empty() { old } else { new };
    let mut shown = left.into_iter().filter(|(_, verdict)| !verdict.is_silenced).map(|(finding, _)| finding);
    Judgement::Failed { why, next: shown.find(|it| is_more_of_it(it)) }
}

fn is_same_sort(a: &Cure, b: &Cure) -> bool {
    let is_size = |cure: &Cure| matches!(cure, Cure::SizeInBytes { .. } | Cure::SizeOfElement { .. });
    let is_wait = |cure: &Cure| matches!(cure, Cure::Wait { .. } | Cure::WaitForEvent);
    discriminant(a) == discriminant(b) || [is_size, is_wait, is_barrier].iter().any(|is_of| is_of(a) && is_of(b))
}

fn is_barrier(cure: &Cure) -> bool {
    matches!(cure, Cure::Barrier { .. } | Cure::SplitUpdate { .. })
}

fn changes_pointers(cure: &Cure) -> bool {
    matches!(cure, Cure::SwapArguments { .. } | Cure::Argument { .. } | Cure::ThroughSymbol { .. } | Cure::Remove)
}

impl Runs<'_, '_> {
    fn is_same(&self, old: &ProgramFinding, new: &ProgramFinding) -> bool {
        let mut lines = [old.line].into_iter().chain(old.repeated_at.iter().copied().map(Some));
        old.kind == new.kind && lines.any(|line| self.changes.leads_to(line, new.line))
    }

    /// Anything but a finding that speaks against the patch.
    fn flaw(&self, targets: &[&ProgramFinding]) -> Option<&'static str> {
        let Self { before, after, changes } = *self;
        // With no error left to explain it, a program that still fails, as by its own test, has not been mended.
        let has_error = after.findings.iter().any(|(it, _)| it.severity == Severity::Error);
        let has_ended_as_before = (&after.exit_code, &after.signal) == (&before.exit_code, &before.signal);
        // An error holds back the hint that nothing reads a result. Only an edit of a call's pointers can be its cause.
        let may_lose_result = targets.iter().flat_map(|it| &it.cure).any(changes_pointers);
        let is_old_hint = |new: &Hint| {
            (new.kind == HintKind::UnusedResult && !may_lose_result)
                || before.hints.iter().any(|old| old.kind == new.kind && changes.leads_to(old.line, new.line))
        };
        let failed_before =
            |new: &CallRow| before.calls.iter().any(|old| has_failed(old) && changes.leads_to(old.line, new.line));
        // It only hands over another call's failure.
        let is_own_failure = |call: &&CallRow| has_failed(call) && call.name != "cudaGetLastError";
        let flaws = [
            (!after.is_wholly_checked || !after.has_run_to_end, "a check lapsed"),
            (after.exit_code != Some(0) && !(has_error && has_ended_as_before), "the program fails"),
            (!after.calls.iter().filter(is_own_failure).all(failed_before), "another call fails"),
            (!after.hints.iter().all(is_old_hint), "it has a new hint"),
            (after.warnings.len() > before.warnings.len(), "the compiler has a new warning"),
            (
                !before.traffic.iter().all(|old| after.traffic.iter().any(|new| new.kernel == old.kernel)),
                "a kernel does nothing",
            ),
            (!targets.iter().all(|it| self.still_accesses(it) && self.still_calls(it)), "the faulty line does nothing"),
        ];
        flaws.into_iter().find_map(|(is_so, why)| is_so.then_some(why))
    }

    fn still_accesses(&self, finding: &ProgramFinding) -> bool {
        let accesses = |report: &ProgramReport| {
            let rows = report.traffic.iter().filter(|row| row.requests > 0);
            Vec::from_iter(rows.map(|row| (Line::of(Site::at_line(row.line)), row.access != "load")))
        };
        let (old, new) = (accesses(self.before), accesses(self.after));
        let is_still_made = |must_store: bool| {
            new.iter().any(|&(line, stores)| self.changes.leads_to(finding.line, line) && (stores || !must_store))
        };
        // An access that is out of bounds is not counted, so a line may have had no traffic to compare with.
        let needs_any =
            finding.thread.is_some() && matches!(finding.cure, Some(Cure::Guard { .. } | Cure::StrictBound));
        old.iter().filter(|(line, _)| *line == finding.line).all(|&(_, stores)| is_still_made(stores))
            && (!needs_any || is_still_made(false))
    }

    fn still_calls(&self, finding: &ProgramFinding) -> bool {
        let was_call = self.before.calls.iter().any(|call| call.line == finding.line);
        // These take the call from its line, or make it one of libc's.
        let may_go = matches!(finding.cure, Some(Cure::Remove | Cure::FreeLater { .. } | Cure::Callee { .. }));
        let calls =
            Vec::from_iter(self.after.calls.iter().filter(|call| self.changes.leads_to(finding.line, call.line)));
        (!was_call || may_go || !calls.is_empty()) && !calls.into_iter().any(has_failed)
    }
}

fn has_failed(call: &CallRow) -> bool {
    !call.status.to_ascii_lowercase().ends_with("success")
        && !["cudaErrorNotReady", "CUDA_ERROR_NOT_READY"].contains(&call.status.as_str())
}
