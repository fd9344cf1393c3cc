//! Sends a program with all that goes with it, shows its progress on a terminal, stops it after Ctrl-C, and lays out
//! what came back.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::answer::{Answer, Comparison, Ending, Ran};
use super::expect;
use super::options::{Format, Options};
use super::patch_file::PatchFile;
use super::program_report::{Report, Stream, compiler_remark};
use super::save::Destination;
use super::sources::{self, Gathered, Given};
use crate::cli::Failure;
use crate::cli::baseline::whole_path;
use crate::cli::client::{self, Client, REPLY_TIME, Refusal};
use crate::cli::diagnostic::inert;
use crate::cli::interrupt::is_interrupted;
use crate::cli::remark::{File, Remark, Tally};
use crate::cli::terminal::{BLUE, Exit, GREEN, Page, RED, YELLOW};
use crate::document::{Base64, excerpt};
use crate::explain::FindingKind;
use crate::patch;
use crate::program::{Known, Silence};
use crate::toolchain::code::includes;
use crate::units::Bytes;

/// With more characters than this that a terminal cannot show, output is taken for data and is only saved.
const MAX_UNPRINTABLE: usize = 100;
const MAX_LISTED_FILES: usize = 10;

/// What is the same for every program of one command.
pub struct Inputs<'a> {
    options: &'a Options,
    given: Given,
    stdin: Vec<u8>,
    expected: Option<Vec<u8>>,
    silence: Silence,
    /// Among several reports, so that no program's output passes for another's report.
    indent: &'static str,
    /// A line of progress for each program that is under way.
    pub bars: MultiProgress,
    pub patch_file: Option<PatchFile>,
}

#[derive(Serialize)]
struct Request<'a> {
    source: &'a str,
    name: &'a str,
    files: BTreeMap<&'a str, Contents<'a>>,
    args: &'a [String],
    stdin: Contents<'a>,
    options: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    ignore: &'a [FindingKind],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    baseline: Vec<Known>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Contents<'a> {
    Text(&'a str),
    Bytes { base64: Base64<&'a [u8]> },
}

/// What became of a program's files.
#[derive(Default)]
struct Saving {
    /// A line for each.
    saved: Vec<String>,
    complaints: Vec<String>,
    has_failed: bool,
}

impl<'a> Inputs<'a> {
    pub fn read(options: &'a Options, is_alone: bool, patch_file: Option<PatchFile>) -> Result<Self, String> {
        Ok(Self {
            options,
            given: Given::read(&options.with, &options.nvcc_option)?,
            stdin: options.stdin.as_deref().map(sources::read_data).transpose()?.unwrap_or_default(),
            expected: options.expect.as_deref().map(sources::read_data).transpose()?,
            silence: options.silencing.read()?,
            indent: if is_alone { "" } else { "    " },
            bars: MultiProgress::new(),
            patch_file,
        })
    }

    pub fn run(
        &self,
        client: &Client,
        label: &str,
        path: Option<&Path>,
        source: &str,
        destination: Destination,
    ) -> Result<Answer, Failure> {
        let Gathered { files, data, options } = self.given.gather(label, path, source)?;
        let is_included =
            |start: &str| files.iter().any(|file| includes(&file.text).iter().any(|it| it.starts_with(start)));
        self.bars.suspend(|| self.options.target.fetch_headers(is_included));
        let code = files[1..].iter().map(|file| (file.name.as_str(), Contents::Text(&file.text)));
        let data = data.iter().map(|(name, bytes)| (name.as_str(), Contents::Bytes { base64: Base64(bytes) }));
        let request = serde_json::to_vec(&Request {
            source,
            name: &files[0].name,
            files: code.chain(data).collect(),
            args: &self.options.args,
            stdin: Contents::Bytes { base64: Base64(&self.stdin) },
            options: &options,
            ignore: &self.silence.kinds,
            baseline: self.baseline_of(&files),
        })?;
        match run(client, request, self.options, label, &self.bars) {
            Ok(json) => Ok(self.answer(&files, client::parse(&json)?, json, destination)),
            Err(failure) => rejected(&files, *failure.downcast()?),
        }
    }

    /// Those of the known findings that are in these files, by the names that the server gets.
    fn baseline_of(&self, files: &[File]) -> Vec<Known> {
        let names = files.iter().map(|file| (whole_path(file.label.as_ref()), file.name.as_str()));
        let names = BTreeMap::from_iter(names.chain([(String::new(), "")]));
        let renamed = |known: &Known| Some(Known { file: (*names.get(&known.file)?).into(), ..known.clone() });
        self.silence.baseline.iter().filter_map(renamed).collect()
    }

    fn answer(&self, files: &[File], report: Report, json: String, destination: Destination) -> Answer {
        let label = &files[0].label;
        let findings = report.checks.findings(files);
        let tally = Tally::of(&findings);
        let mut remarks = report.warnings(files);
        remarks.extend(findings);
        let mut exit = report.exit(self.options.any_exit_code);
        let mut notes = report.checks.notes.clone();
        if exit == Exit::Bad && report.exit(true) != Exit::Bad {
            notes.push("A program fails if its exit code is not 0, unless --any-exit-code is given.".into());
        }
        let mut comparison = None;
        if let Some(expected) = &self.expected {
            let [stdout, _] = report.streams();
            let difference = expect::first_difference(expected, stdout.bytes);
            remarks.extend(difference.clone().map(|how| unexpected_output(label, how, report.has_true_output())));
            comparison = Some(match difference {
                _ if !report.has_true_output() => Comparison::NotJudged,
                None => Comparison::Same,
                Some(how) => {
                    exit = Exit::Bad;
                    Comparison::Differs(how)
                }
            });
        }
        remarks.extend(report.checks.advice(files));
        let Saving { saved, mut complaints, has_failed } = save(&report, destination);
        if let Some((file, diff)) = self.patch_file.as_ref().zip(report.patch.as_ref()) {
            complaints.extend(file.add(files, diff).err());
        }
        if has_failed {
            exit = exit.max(Exit::CouldNotRun);
        }

        let mut page = Page::default();
        self.write_output(&mut page, &report);
        for remark in &remarks {
            page.diagnostic(&remark.diagnostic(files));
            if let Some(diff) = &remark.patch {
                write_patch(&mut page, diff, files);
            }
            page.line("");
        }
        for (colour, heading, lines) in
            [(BLUE, "note: ", &notes), (BLUE, "saved: ", &saved), (YELLOW, "warning: ", &complaints)]
        {
            for line in lines {
                page.styled(colour, heading).line(line);
            }
        }
        page.styled(exit.colour(), label).line(format!(": {}", verdict(&report, &tally, comparison.as_ref())));
        let ran = Ran {
            // With its files, each report of a large class would be a lot to keep.
            json: if self.options.format() == Format::Json { json } else { String::new() },
            end: report.end(),
            is_partly_checked: report.checks.is_partly_checked(),
            evidence: report.evidence,
            notes,
            findings: tally,
            complaints,
            comparison,
        };
        Answer { label: label.clone(), exit, page, remarks, ending: Ending::Ran(ran) }
    }

    fn write_output(&self, page: &mut Page, report: &Report) {
        for (heading, Stream { text, bytes, .. }) in [None, Some("standard error:")].into_iter().zip(report.streams()) {
            if text.is_empty() {
                continue;
            }
            if let Some(heading) = heading {
                page.styled(BLUE, heading).line("");
            }
            if count_unprintable(text) > MAX_UNPRINTABLE {
                page.styled(BLUE, format!("{}[{} of binary data]", self.indent, Bytes(bytes.len() as u64))).line("");
            } else {
                for line in text.lines() {
                    page.line(format!("{}{line}", self.indent));
                }
            }
            page.line("");
        }
    }
}

fn write_patch(page: &mut Page, diff: &str, files: &[File]) {
    for (name, diff) in patch::by_file(diff) {
        let label = files.iter().find(|file| file.name == name).map_or(name, |file| &file.label);
        page.styled(BLUE, "verified patch: ").line(label);
        for line in diff.lines().skip(2) {
            match line.chars().next() {
                Some('+') => page.styled(GREEN, line).line(""),
                Some('-') => page.styled(RED, line).line(""),
                _ => page.line(line),
            };
        }
    }
}

fn count_unprintable(text: &str) -> usize {
    text.chars()
        .filter(|&c| c == char::REPLACEMENT_CHARACTER || (c.is_ascii() && expect::is_binary(&[c as u8])))
        .count()
}

/// Saves the program's files, and the bytes of a stream that cannot be printed as it is.
fn save(report: &Report, mut destination: Destination) -> Saving {
    let files = report.written.iter().map(|file| (file.name.as_str(), file.base64.0.as_slice()));
    let streams =
        report.streams().into_iter().filter(|it| it.bytes != it.text.as_bytes() || expect::is_binary(it.bytes));
    let mut saving = Saving::default();
    for (name, bytes) in files.chain(streams.map(|stream| (stream.name, stream.bytes))) {
        match destination.save(name, bytes) {
            Ok(saved) => {
                let path = saved.path.display();
                saving.saved.push(format!("{path} ({})", Bytes(bytes.len() as u64)));
                if saved.is_renamed {
                    saving.complaints.push(format!("`{name}` is saved as {path}, since something else has its name."));
                }
            }
            Err(error) => {
                saving.complaints.push(format!("`{}` cannot be saved (--output-dir): {error}.", excerpt(name)));
                saving.has_failed = true;
            }
        }
    }
    if saving.saved.len() > MAX_LISTED_FILES {
        let more = saving.saved.split_off(MAX_LISTED_FILES - 1).len();
        saving.saved.push(format!("{more} more files"));
    }
    saving
}

fn unexpected_output(label: &str, message: String, is_sure: bool) -> Remark {
    let note = (!is_sure).then(|| "The program did not run as it would by itself, so its output is not judged.".into());
    Remark { note, ..Remark::about(label, if is_sure { "error" } else { "warning" }, "unexpected_output", message) }
}

fn verdict(report: &Report, findings: &Tally, comparison: Option<&Comparison>) -> String {
    let mut parts = vec![findings.to_string()];
    parts.extend((report.checks.suppressed > 0).then(|| format!("{} suppressed", report.checks.suppressed)));
    parts.extend(report.checks.is_partly_checked().then(|| "only partly checked".into()));
    parts.extend(comparison.map(|comparison| format!("output {}", comparison.in_words())));
    parts.push(report.end());
    parts.push(if report.evidence == "observed" { "observed on a GPU" } else { "emulated, not run on a GPU" }.into());
    parts.join("; ")
}

fn rejected(files: &[File], refusal: Refusal) -> Result<Answer, Failure> {
    let Some(messages) = refusal.messages else { return Err(refusal.into()) };
    let remarks = Vec::from_iter(messages.iter().map(|message| compiler_remark(message, files)));
    let mut page = Page::default();
    for remark in &remarks {
        page.diagnostic(&remark.diagnostic(files)).line("");
    }
    let label = files[0].label.clone();
    let ending = Ending::Refused { why: format!("{label} does not compile"), messages, problem: Some(refusal.json) };
    Ok(Answer { label, exit: Exit::CouldNotRun, page, remarks, ending })
}

const POLL_TIME: Duration = Duration::from_millis(50);
/// A server reports within seconds of being asked to stop.
const STOPPING_TIME: Duration = Duration::from_secs(20);

/// One line of the reply. A newer server may send kinds that are not here.
#[derive(Deserialize)]
struct Event<'a> {
    run: Option<String>,
    progress: Option<Progress>,
    #[serde(borrow)]
    report: Option<&'a RawValue>,
    #[serde(borrow)]
    problem: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Progress {
    stage: String,
    kernel: Option<String>,
    launches: u64,
    blocks_done: u64,
    blocks: u64,
}

/// Gives the report as the server wrote it. However long the run takes, only silence from the server is a failure.
pub fn run(
    client: &Client,
    request: Vec<u8>,
    options: &Options,
    label: &str,
    bars: &MultiProgress,
) -> Result<String, Failure> {
    // An older server knows no `patch`.
    let (predict, patch) = (options.predict, if options.patch.is_some() { "&patch=true" } else { "" });
    let lines = client.post_for_lines(format!("/programs?predict={predict}&progress=true{patch}"), request);
    // It draws on standard error, and only if that is a terminal.
    let style = ProgressStyle::with_template("{elapsed:>4} {wide_msg}")?;
    let bar = bars.add(ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear));
    let (mut run, mut last_heard, mut stopped_at) = (None::<String>, Instant::now(), None);
    loop {
        if is_interrupted() {
            if let Some(id) = run.take() {
                let path = format!("/programs/runs/{}", utf8_percent_encode(&id, NON_ALPHANUMERIC));
                client.waiting_at_most(STOPPING_TIME).delete(&path)?;
            }
            if stopped_at.get_or_insert_with(Instant::now).elapsed() > STOPPING_TIME {
                return Err("it was interrupted, and the server did not report".into());
            }
        }
        let line = match lines.recv_timeout(POLL_TIME) {
            Ok(line) => line?,
            Err(RecvTimeoutError::Timeout) if last_heard.elapsed() < REPLY_TIME => continue,
            Err(RecvTimeoutError::Timeout) => {
                return Err(format!("the server has been silent for {REPLY_TIME:?}").into());
            }
            Err(RecvTimeoutError::Disconnected) => return Err("the server's reply ended with no report".into()),
        };
        last_heard = Instant::now();
        let event: Event = client::parse(&line)?;
        if let Some(report) = event.report {
            return Ok(report.get().into());
        } else if let Some(problem) = event.problem {
            return Err(Refusal { json: problem.get().into(), ..client::parse(problem.get())? }.into());
        } else if let Some(progress) = event.progress {
            let doing = if is_interrupted() { "stopping".into() } else { progress.in_words() };
            bar.set_message(inert(&format!("{label}: {doing}")).replace('\n', " "));
        }
        run = run.or(event.run);
    }
}

impl Progress {
    fn in_words(self) -> String {
        let Self { stage, kernel, launches, blocks_done, blocks } = self;
        let Some(kernel) = kernel else { return stage };
        let percent = u128::from(blocks_done) * 100 / u128::from(blocks.max(1));
        format!("launch {launches}, {percent}% of {blocks} blocks, `{kernel}`")
    }
}
