//! The flags of `gpumem run`, and which go together.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;

use super::subject::{Content, Subject};
use crate::cli::baseline::Silencing;
use crate::cli::target::{LOCAL, Limits, Target};

const PROGRAMS: &str = "For programs";

/// As many as a server runs at once by default.
const MAX_DEFAULT_JOBS: usize = 4;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// A CUDA program, a folder of them, a scenario in YAML or JSON, an experiment's name, or - for standard input
    #[arg(value_name = "FILE|FOLDER|NAME", required_unless_present = "args", value_hint = clap::ValueHint::AnyPath)]
    pub subjects: Vec<PathBuf>,
    /// Each program's arguments
    #[arg(last = true, value_name = "ARGS")]
    pub args: Vec<String>,
    /// Give the model's prediction even where there is a GPU
    #[arg(long)]
    pub predict: bool,
    /// Run nothing, and print the scenario (of an experiment, the broken one) as CUDA C++
    #[arg(long, conflicts_with_all = ["predict", "json", "format"])]
    pub cuda: bool,
    /// With --cuda, print the experiment's fixed scenario
    #[arg(long, requires = "cuda")]
    pub fixed: bool,
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// How many files to run at once [default: one for each core, up to 4]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=64))]
    pub jobs: Option<u32>,
    /// A further source to link, a header or a data file; may be repeated
    #[arg(long, value_name = "FILE", help_heading = PROGRAMS)]
    pub with: Vec<PathBuf>,
    /// The program's standard input, or - for this command's [default: empty]
    #[arg(long, value_name = "FILE", help_heading = PROGRAMS)]
    pub stdin: Option<PathBuf>,
    /// Fail unless the program prints what this file holds
    #[arg(long, value_name = "FILE", help_heading = PROGRAMS)]
    pub expect: Option<PathBuf>,
    /// Where the files that a program writes go; each of several programs gets a subfolder [default: gpumem-out]
    #[arg(long, value_name = "DIR", help_heading = PROGRAMS, value_hint = clap::ValueHint::DirPath)]
    pub output_dir: Option<PathBuf>,
    /// Try edits that may cure the findings, and write those that do as one diff, for `patch -p1`
    #[arg(long, value_name = "FILE", help_heading = PROGRAMS)]
    pub patch: Option<PathBuf>,
    /// Do not fail a program for an exit code other than 0
    #[arg(long, help_heading = PROGRAMS)]
    pub any_exit_code: bool,
    /// An option for nvcc, such as -DN=64; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true, help_heading = PROGRAMS)]
    pub nvcc_option: Vec<String>,
    #[command(flatten)]
    pub silencing: Silencing,
    #[command(flatten, next_help_heading = None)]
    pub target: Target,
    /// Run your own files unconfined, with all your rights, as where the kernel has no Landlock
    #[arg(long, help_heading = LOCAL)]
    pub no_sandbox: bool,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Output and diagnostics, for people
    Text,
    /// The API's JSON
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
}

impl Options {
    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { self.format }
    }

    pub fn jobs(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.jobs.map_or(cores.min(MAX_DEFAULT_JOBS), |jobs| jobs as usize)
    }

    /// The files and folders that are named to be read.
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.subjects.iter().chain(&self.stdin).chain(&self.expect).chain(&self.with)
    }

    /// What clap cannot know before the files are read.
    pub fn check_usage(&self, subjects: &[Subject], is_alone: bool) -> Result<(), clap::Error> {
        let conflict = |message: &str| Err(clap::Error::raw(ErrorKind::ArgumentConflict, format!("{message}\n")));
        if self.inputs().filter(|path| *path == Path::new("-")).count() > 1 {
            return conflict("standard input (-) can be read only once");
        }
        if self.cuda && (!is_alone || subjects[0].is_program()) {
            return conflict("--cuda takes one scenario or experiment");
        }
        let has = |test: fn(&Content) -> bool| subjects.iter().any(|subject| test(&subject.content));
        if self.format == Format::Sarif
            && has(|content| matches!(content, Content::Experiment | Content::ExperimentFile(_)))
        {
            return conflict(
                "--format sarif points into files of programs and scenarios, and an experiment is not one",
            );
        }
        let may_have_program = has(|content| matches!(content, Content::Program { .. } | Content::Unreadable(_)));
        match self.flag_for_programs() {
            Some(flag) if !may_have_program => {
                conflict(&format!("{flag} is only for CUDA programs, and none is given"))
            }
            _ => Ok(()),
        }
    }

    fn flag_for_programs(&self) -> Option<&'static str> {
        let flags = [
            ("--with", !self.with.is_empty()),
            ("--stdin", self.stdin.is_some()),
            ("--expect", self.expect.is_some()),
            ("--output-dir", self.output_dir.is_some()),
            ("--patch", self.patch.is_some()),
            ("--any-exit-code", self.any_exit_code),
            ("--nvcc-option", !self.nvcc_option.is_empty()),
            ("what follows --", !self.args.is_empty()),
        ];
        flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag)).or(self.silencing.flag())
    }

    /// `gpumem run -- FILE` names a file that may start with a dash.
    pub fn settle(mut self) -> Self {
        if self.subjects.is_empty() {
            self.subjects = self.args.drain(..).map(PathBuf::from).collect();
        }
        self
    }
}
