//! Finds verified patches for a report's findings. Each candidate edit is built and run as the program was, and
//! `verification` judges the run.
//!
//! One mistake may need several edits, as a loop may lack two barriers. So if no candidate passes, the search goes on
//! from one that left a finding of the same sort. It never follows another sort, since that would paper over the first
//! edit: a guard that leaves elements unwritten could always be "cured" by zeroing them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::programs::{Admitted, ProgramReport, Programs};
use super::verification::{self, Judgement};
use super::{Charge, Error, Result, RunOptions};
use crate::patch::{self, Changes, Mistake};
use crate::program::ProgramFinding;
use crate::runner::{self, Control, Input};
use crate::toolchain::program::{SourceFile, Sources};

const MAX_FINDINGS: usize = 8;
/// In one patch.
const MAX_EDITS: usize = 3;
/// Builds and runs, for one finding.
const MAX_TRIALS: usize = 8;
/// Of the program's code: each finding's patch, each trial that is gone on from, and the candidates.
const HELD_COPIES: usize = MAX_FINDINGS + MAX_TRIALS + 8;

const NOT_TOGETHER: &str =
    "Some patches do not go together, so the one for the whole program leaves them out. Apply it, and run again.";

struct Search<'a> {
    programs: &'a Programs,
    charge: &'a Charge,
    input: &'a Input,
    options: RunOptions,
    /// The code as it was sent, which is what a diff has to fit.
    files: Arc<Vec<SourceFile>>,
    original: &'a ProgramReport,
}

#[derive(Default)]
struct Found {
    /// Each with its finding's index.
    patches: Vec<(usize, Changes)>,
    /// As many of them as have been verified together.
    together: Option<Changes>,
    note: Option<String>,
}

impl Programs {
    /// Whatever goes wrong here, the report stands, with the patches that were verified by then and a note.
    pub async fn add_patches(
        &self,
        charge: &Charge,
        admitted: &Admitted,
        options: RunOptions,
        report: &mut ProgramReport,
    ) {
        let is_wanted =
            |&index: &usize| !report.findings[index].1.is_silenced && report.findings[index].0.cure.is_some();
        let wanted = Vec::from_iter((0..report.findings.len()).filter(is_wanted));
        if wanted.is_empty() {
            return;
        }
        let Admitted { input, control, .. } = admitted;
        let files = Arc::new(input.code_as_sent());
        let search = Search { programs: self, charge, input, options, files: files.clone(), original: report };
        let (mut found, time) = (Found::default(), self.patch_time);
        control.begin_patching();
        let outcome =
            control.unless_stopped(async { Ok(tokio::time::timeout(time, search.run(&wanted, &mut found)).await) });
        let cut_short = match outcome.await {
            Ok(Ok(Ok(()))) => None,
            Ok(Ok(Err(error))) => Some(error.to_string()),
            Ok(Err(_)) => Some(format!("it passed the limit of {time:?} (--patch-timeout)")),
            Err(_) => Some("it was interrupted".into()),
        };
        let diff = |changes: &Changes| patch::unified(&files, &changes.apply(&files));
        report.patches = found.patches.iter().map(|(index, changes)| (*index, diff(changes))).collect();
        report.patch = found.together.as_ref().map(diff);
        report.notes.extend(cut_short.map(|why| format!("The search for patches was ended: {why}.")).or(found.note));
    }
}

impl Search<'_> {
    async fn run(&self, wanted: &[usize], found: &mut Found) -> Result<()> {
        self.charge.add((HELD_COPIES * self.files.iter().map(|file| file.text.len()).sum::<usize>()) as i64)?;
        if wanted.len() > MAX_FINDINGS {
            found.note = Some(format!("Patches were tried for only {MAX_FINDINGS} of the findings."));
        }
        for &index in wanted.iter().take(MAX_FINDINGS) {
            let candidates = self.candidates(self.files.clone(), &self.original.findings[index].0).await?;
            if let Some(changes) = self.first_to_pass(candidates, &[index]).await? {
                found.together.get_or_insert_with(|| changes.clone());
                found.patches.push((index, changes));
            }
        }
        let Some(first) = found.together.clone() else { return Ok(()) };
        let mut joined = first.clone();
        let cured = found.patches.iter().filter(|(_, changes)| joined.join(changes));
        let cured = Vec::from_iter(cured.map(|(index, _)| *index));
        let together = match joined == first {
            true => Some(joined),
            false => self.first_to_pass(vec![joined.apply(&self.files)], &cured).await?,
        };
        if together.is_none() || cured.len() < found.patches.len() {
            found.note = Some(NOT_TOGETHER.into());
        }
        found.together = together.or(Some(first));
        Ok(())
    }

    /// Breadth first, so that further edits are made only if no candidate passes as it is.
    async fn first_to_pass(&self, mut candidates: Vec<Vec<SourceFile>>, cured: &[usize]) -> Result<Option<Changes>> {
        let (mut unfinished, mut edits, mut trials) = (VecDeque::new(), 1, 0);
        loop {
            for edited in candidates.into_iter().take(MAX_TRIALS - trials) {
                trials += 1;
                let Some(report) = self.trial(&edited).await? else { continue };
                let changes = Changes::between(&self.files, &edited);
                match verification::judge(self.original, &report, &changes, cured) {
                    Judgement::Passed => return Ok(Some(changes)),
                    Judgement::Failed { why, next } => {
                        tracing::debug!(why, "a candidate patch was refused");
                        if let Some(next) = next.filter(|_| edits < MAX_EDITS) {
                            unfinished.push_back((edited, next.clone(), edits));
                        }
                    }
                }
            }
            let Some((files, finding, made)) = unfinished.pop_front().filter(|_| trials < MAX_TRIALS) else {
                return Ok(None);
            };
            (candidates, edits) = (self.candidates(Arc::new(files), &finding).await?, made + 1);
        }
    }

    async fn candidates(&self, files: Arc<Vec<SourceFile>>, finding: &ProgramFinding) -> Result<Vec<Vec<SourceFile>>> {
        let Some(mistake) = Mistake::of(finding) else { return Ok(Vec::new()) };
        Ok(self.programs.computer().run_prepaid(self.charge, move |_| patch::candidates(&files, &mistake)).await)
    }

    /// `None` if it does not compile.
    async fn trial(&self, files: &[SourceFile]) -> Result<Option<ProgramReport>> {
        let (files, options) = (files.to_vec(), self.input.sources.options.clone());
        let sources = self.programs.computer().run_prepaid(self.charge, |_| Sources::new(files, options)).await;
        let Ok(sources) = sources else { return Ok(None) };
        let input = Arc::new(Input { sources, ..self.input.clone() });
        let loan = Loan { charge: self.charge.clone(), bytes: AtomicI64::new(0) };
        let control = Control::new(move |bytes| loan.add(bytes));
        match self.programs.try_out(self.charge.owner(), &input, self.options, &control).await {
            Ok(report) => Ok(Some(report)),
            Err(runner::Error::NotBuilt(_)) => Ok(None),
            Err(error) => Err(Error::from(error)),
        }
    }
}

/// What a trial holds of its request's budget, until it ends.
struct Loan {
    charge: Charge,
    bytes: AtomicI64,
}

impl Loan {
    fn add(&self, bytes: i64) -> runner::Result<()> {
        self.charge.add(bytes).map_err(|full| runner::Error::Busy(full.to_string()))?;
        self.bytes.fetch_add(bytes, Relaxed);
        Ok(())
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // To hold less never fails.
        let _ = self.charge.add(-self.bytes.load(Relaxed));
    }
}
