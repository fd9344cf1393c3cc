//! Hears what a runner says while a user's program is in it, and trusts none of it. Allocations on the real runtime are
//! charged to the caller's budget. A report is held to what the runtime could have sent, and to a size that is fit to
//! pass on.

use std::io::ErrorKind;
use std::sync::Arc;

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use super::control::{Control, Stage};
use crate::backend::Kind;
use crate::document::{self, cut_short};
use crate::emulator::Side;
use crate::explain::{Cure, MemoryState};
use crate::program::{Checked, Line};
use crate::rules::Site;
use crate::runner::grants::Grants;
use crate::runner::protocol::{FromProgram, Granted};
use crate::runner::{Error, Result, frame};
use crate::toolchain::program::SourceFile;
use crate::worker::Worker;

const MAX_QUOTED_CHARS: usize = 400;

pub struct Listener<'a> {
    /// Only for the run on our own runtime.
    pub validator: Option<Validator>,
    /// Only then may it ask for anything of the GPU's.
    pub has_gpu: bool,
    /// The runner holds them too, until it is reaped.
    pub grants: Arc<Mutex<Grants>>,
    pub worker: &'a Worker,
}

#[derive(Default)]
pub struct Heard {
    /// The latest.
    pub checked: Option<Checked>,
    pub has_failed_call: bool,
    pub has_forked: bool,
}

impl Listener<'_> {
    /// Goes on until the channel is closed.
    pub async fn listen(
        &self,
        channel: &mut BufReader<UnixStream>,
        heard: &mut Heard,
        control: &Control,
    ) -> Result<()> {
        loop {
            let message = match frame::receive(channel).await {
                Ok(message) => message,
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    return Err(Error::InvalidReport(cut_short(&error.to_string(), MAX_QUOTED_CHARS)));
                }
                Err(_) => return Ok(()),
            };
            match (&self.validator, message) {
                (_, FromProgram::NotLoaded(why)) => {
                    let why = cut_short(&why, MAX_QUOTED_CHARS);
                    return Err(Error::SourceUnsupported(format!(
                        "the program was built, but cannot be loaded: {why}"
                    )));
                }
                (Some(validator), FromProgram::Checked(mut checked)) => {
                    validator.check(&checked).map_err(Error::InvalidReport)?;
                    validator.trim(&mut checked);
                    heard.has_failed_call = checked.has_failed_call;
                    heard.checked = Some(*checked);
                }
                (Some(_), FromProgram::Progress(mut progress)) => {
                    progress.kernel = progress.kernel.map(|name| cut_short(&name, MAX_QUOTED_CHARS));
                    control.set_stage(Stage::Running(Some(progress)));
                }
                (Some(_), FromProgram::Forked) => heard.has_forked = true,
                (Some(_), FromProgram::OpenGpu) if self.has_gpu => {
                    // The observed run has the GPU, and the caller's budget, to itself.
                    control.wait_for_observed_run().await;
                    answer(channel, self.grants.lock().await.ask_for_context()).await;
                }
                (None, FromProgram::CallFailed) => heard.has_failed_call = true,
                (validator, FromProgram::Reserve(kind, bytes))
                    if self.has_gpu && may_reserve(kind, validator.is_some()) =>
                {
                    answer(channel, self.grants.lock().await.ask(self.worker, kind, bytes).await?).await;
                }
                (None, FromProgram::Release(kind)) => self.grants.lock().await.release(kind),
                _ => return Err(Error::InvalidReport("it answered out of turn".into())),
            }
        }
    }
}

fn may_reserve(kind: Kind, is_checker: bool) -> bool {
    if is_checker { kind == Kind::Device } else { kind != Kind::Heap }
}

async fn answer(channel: &mut BufReader<UnixStream>, granted: Granted) {
    // If it has gone, the next read tells.
    let _ = channel.write_all(&frame::encode(&granted)).await;
}

const MAX_FINDINGS: usize = 500;
const MAX_HINTS: usize = 64;
const MAX_FRAMES: usize = 32;
const MAX_RELATED: usize = 16;
const MAX_TRAFFIC_ROWS: usize = 4000;
const MAX_CALLS: usize = 1000;
const MAX_NOTES: usize = 100;
/// Of variables, of allocations, and of each one's values.
const MAX_PICTURED: usize = 64;
const MAX_CHARS: usize = 4000;
const MAX_NAME_CHARS: usize = 1000;

pub struct Validator {
    line_counts: Vec<usize>,
    with_state: bool,
}

impl Validator {
    pub fn new(files: &[SourceFile], with_state: bool) -> Self {
        Self { line_counts: files.iter().map(|file| document::lines(&file.text).count()).collect(), with_state }
    }

    /// Refuses what no program can cause honestly.
    pub fn check(&self, report: &Checked) -> std::result::Result<(), String> {
        let findings = report.findings.iter().flat_map(|it| it.line.iter().chain(it.related.iter().map(|it| &it.0)));
        let calls = report.calls.iter().flat_map(|call| &call.line);
        let traffic = report.traffic.iter().filter_map(|row| Line::of(Site(row.line as usize)));
        let hints = report.hints.iter().flat_map(|hint| &hint.line);
        let mut lines = findings.chain(calls).chain(hints).copied().chain(traffic);
        if let Some(line) = lines.find(|line| line.file >= self.line_counts.len()) {
            return Err(format!("it names file {}, and the program has {}", line.file, self.line_counts.len()));
        }
        let is_known =
            |space: &str, access: &str| matches!((space, access), ("global" | "shared", "load" | "store" | "atomic"));
        if !report.traffic.iter().all(|row| is_known(&row.space, &row.access)) {
            return Err("its traffic has an unknown space or access".into());
        }
        Ok(())
    }

    /// Cuts what is only too long, and drops the lines that a file does not have, which `#line` can make.
    pub fn trim(&self, report: &mut Checked) {
        let exists = |line: &Line| {
            self.line_counts.get(line.file).is_some_and(|&count| (1..=count).contains(&(line.number as usize)))
        };
        let Checked { findings, hints, traffic, calls, notes, .. } = report;
        notes.truncate(MAX_NOTES);
        notes.iter_mut().for_each(|note| shorten(note, MAX_CHARS));
        notes.extend(keep_first(findings, MAX_FINDINGS, "findings"));
        notes.extend(keep_first(traffic, MAX_TRAFFIC_ROWS, "rows of traffic"));
        calls.truncate(MAX_CALLS);
        hints.truncate(MAX_HINTS);
        for hint in hints {
            hint.line = hint.line.filter(exists);
            shorten(&mut hint.message, MAX_CHARS);
        }
        for finding in findings {
            finding.line = finding.line.filter(exists);
            finding.cure.take_if(|cure| !is_fit_for_source(cure));
            finding.related.retain(|(line, _)| exists(line));
            finding.related.truncate(MAX_RELATED);
            finding.repeated_at.retain(exists);
            finding.repeated_at.truncate(MAX_FINDINGS);
            finding.stack.retain(|frame| exists(&frame.line));
            finding.stack.truncate(MAX_FRAMES);
            finding.stack.iter_mut().for_each(|frame| shorten(&mut frame.function, MAX_NAME_CHARS));
            let is_real = |side: &Side| Line::of(Site(side.line as usize)).is_none_or(|line| exists(&line));
            finding.race.take_if(|race| !race.sides.iter().all(is_real));
            let labels = finding.related.iter_mut().map(|(_, label)| label);
            let labels = labels.chain(finding.race.iter_mut().map(|race| &mut race.place));
            labels.chain([&mut finding.message, &mut finding.fix]).for_each(|text| shorten(text, MAX_CHARS));
        }
        traffic.retain(|row| Line::of(Site(row.line as usize)).is_some_and(|line| exists(&line)));
        for row in traffic {
            row.worst.take_if(|_| !self.with_state);
            shorten(&mut row.kernel, MAX_NAME_CHARS);
            row.advice.iter_mut().for_each(|advice| shorten(advice, MAX_CHARS));
        }
        for call in calls {
            call.line = call.line.filter(exists);
            [&mut call.name, &mut call.status].into_iter().for_each(|name| shorten(name, MAX_NAME_CHARS));
            call.state = call.state.take().filter(|_| self.with_state);
            call.state.iter_mut().for_each(trim_state);
        }
    }
}

/// A cure's texts may be written into the user's source, so one that is long or holds a control character is dropped
/// whole. Its lines are only ever searched for.
fn is_fit_for_source(cure: &Cure) -> bool {
    // In JSON a quotation mark is the only escaped character that an argument has a use for.
    let is_plain = |json: &str| !json.replace("\\\"", "").contains(|c: char| c == '\\' || c.is_control());
    serde_json::to_string(cure).is_ok_and(|json| json.len() <= MAX_CHARS && is_plain(&json))
}

fn trim_state(MemoryState { variables, allocations }: &mut MemoryState) {
    variables.truncate(MAX_PICTURED);
    variables.iter_mut().for_each(|(name, _)| shorten(name, MAX_NAME_CHARS));
    allocations.truncate(MAX_PICTURED);
    for allocation in allocations {
        shorten(&mut allocation.name, MAX_NAME_CHARS);
        allocation.values.truncate(MAX_PICTURED);
        for value in &mut allocation.values {
            let earlier = value.until_then.iter_mut().flat_map(|(text, _)| text);
            earlier.chain(&mut value.text).for_each(|text| shorten(text, MAX_NAME_CHARS));
        }
    }
}

/// Gives a note if any are left out.
fn keep_first<T>(items: &mut Vec<T>, most: usize, what: &str) -> Option<String> {
    let count = items.len();
    items.truncate(most);
    (count > most).then(|| format!("Only the first {most} of {count} {what} are given."))
}

fn shorten(text: &mut String, most_chars: usize) {
    if text.len() > most_chars {
        *text = cut_short(text, most_chars);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::HintKind;
    use crate::program::Hint;

    #[test]
    fn a_cure_that_is_long_or_has_a_line_break_is_dropped() {
        let is_fit = |new: &str| is_fit_for_source(&Cure::Argument { old: "\"offset\"".into(), new: new.into() });
        assert!(is_fit("m->data"));
        assert!(!is_fit("a\n#include") && !is_fit("\x1b[2J") && !is_fit("\u{9b}") && !is_fit(&"a".repeat(MAX_CHARS)));
    }

    #[test]
    fn hints_are_held_to_the_programs_files_and_to_a_size() {
        let validator = Validator::new(&[SourceFile { name: "main.cu".into(), text: "one line".into() }], false);
        let report = |file| {
            let (line, message) = (Some(Line { file, number: 2 }), "a".repeat(3 * MAX_CHARS));
            Checked { hints: vec![Hint { kind: HintKind::UnusedResult, line, message }; 1000], ..Checked::default() }
        };
        assert!(validator.check(&report(1)).is_err());
        let mut report = report(0);
        validator.trim(&mut report);
        assert_eq!((report.hints.len(), report.hints[0].line), (MAX_HINTS, None));
        assert!(report.hints[0].message.len() < 2 * MAX_CHARS);
    }
}
