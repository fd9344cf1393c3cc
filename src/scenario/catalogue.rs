//! The experiments: those in `experiments/`, embedded in the binary with their PTX, and a teacher's own folder of them.
//!
//! Each is a question with a broken and a fixed scenario, and may have a listing, which shows a scenario as a person
//! would write it in C++. They are data: no result is stored with them. A mistake in a teacher's file stops the
//! server's start, and not a class.

use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};

use include_dir::{Dir, include_dir};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::format::Format;
use super::search::{Entry, Index};
use super::syntax::Scenario;
use super::{analyze, platform_of};
use crate::document::{self, Object, Raw, Text, unknown_name};
use crate::toolchain::Compiled;

/// The built-in experiments, and then a teacher's. They are read once, and last as long as the process.
#[derive(Clone)]
pub struct Catalogue {
    experiments: Vec<&'static Experiment>,
    /// Made by the first search, so that no command waits for it.
    index: OnceLock<Index>,
}

impl Catalogue {
    pub fn new(folder: Option<&std::path::Path>) -> Result<Self, String> {
        let own = folder.map(read_folder).transpose()?.unwrap_or_default();
        Ok(Self { experiments: built_in().iter().chain(&*own.leak()).collect(), index: OnceLock::new() })
    }

    pub fn experiments(&self) -> &[&'static Experiment] {
        &self.experiments
    }

    /// Best first.
    pub fn search(&self, words: &str) -> Vec<&'static Experiment> {
        let index =
            self.index.get_or_init(|| Index::new(&Vec::from_iter(self.experiments.iter().map(|it| it.entry()))));
        index.search(words).into_iter().map(|position| self.experiments[position]).collect()
    }

    pub fn find(&self, name: &str) -> Result<&'static Experiment, String> {
        let names = Vec::from_iter(self.experiments.iter().map(|experiment| experiment.name.as_str()));
        let found = self.experiments.iter().find(|experiment| experiment.name == name);
        found.copied().ok_or_else(|| unknown_name("experiment", name, &names))
    }
}

#[derive(Debug)]
pub struct Experiment {
    pub name: String,
    pub title: String,
    pub topic: Option<String>,
    pub symptoms: Vec<String>,
    pub question: String,
    pub explanation: String,
    /// As JSON.
    pub scenarios: Pair<Box<RawValue>>,
    pub programs: Option<Pair<Listing>>,
}

#[derive(Debug, Deserialize)]
pub struct Pair<T> {
    pub broken: T,
    pub fixed: T,
}

#[derive(Deserialize)]
struct Written<'a> {
    /// As `GET /experiments/{name}` gives it. The file's name wins.
    #[serde(rename = "name")]
    _name: Option<String>,
    title: Text,
    topic: Option<Text>,
    symptoms: Option<Vec<Text>>,
    question: Text,
    explanation: Text,
    #[serde(borrow)]
    broken: Raw<'a>,
    fixed: Raw<'a>,
    programs: Option<Pair<String>>,
}

impl Experiment {
    fn entry(&self) -> Entry<'_> {
        Entry {
            symptoms: &self.symptoms,
            headings: format!("{} {} {}", self.name, self.title, self.topic.as_deref().unwrap_or_default()),
            question: &self.question,
            explanation: &self.explanation,
            code: self.programs.iter().flat_map(|both| [&*both.broken.text, &*both.fixed.text]).collect(),
        }
    }

    /// Whether the file was meant as an experiment, however wrong the rest of it is.
    pub fn is_in(file: &[u8]) -> bool {
        // Most files are spared a second reading. UTF-16 has NULs between the letters.
        if memchr::memmem::find(file, b"question").is_none()
            && memchr::memmem::find(file, b"broken").is_none()
            && !file.contains(&0)
        {
            return false;
        }
        let has_halves = |has: &dyn Fn(&str) -> bool| has("broken") || has("fixed") && has("question");
        match Format::Either.to_json(file) {
            Ok(json) => {
                Object::parse(&json).is_ok_and(|it| has_halves(&|half| it.entries().any(|(name, _)| name == half)))
            }
            // Its programs would otherwise make it look like C++.
            Err(_) => {
                let text = String::from_utf8_lossy(file);
                ["question:", "broken:"].iter().all(|field| text.lines().any(|line| line.starts_with(field)))
            }
        }
    }

    pub fn parse(name: &str, file: &[u8]) -> Result<Self, String> {
        let json = Format::Either.to_json(file).map_err(|error| error.to_string())?;
        let written: Written = Object::parse(&json).and_then(Object::read).map_err(|error| error.to_string())?;
        let programs = written.programs.map(|Pair { broken, fixed }| (broken, fixed)).unzip();
        let (broken, broken_program) = half("broken", written.broken, programs.0)?;
        let (fixed, fixed_program) = half("fixed", written.fixed, programs.1)?;
        Ok(Self {
            name: name.into(),
            title: written.title.0,
            topic: written.topic.map(String::from),
            symptoms: written.symptoms.into_iter().flatten().map(String::from).collect(),
            question: written.question.0,
            explanation: written.explanation.0,
            scenarios: Pair { broken, fixed },
            programs: broken_program.zip(fixed_program).map(|(broken, fixed)| Pair { broken, fixed }),
        })
    }
}

impl<T> Pair<T> {
    pub fn named(&self) -> [(&'static str, &T); 2] {
        [("broken", &self.broken), ("fixed", &self.fixed)]
    }
}

fn half(name: &str, Raw(json): Raw, program: Option<String>) -> Result<(Box<RawValue>, Option<Listing>), String> {
    if json.starts_with('[') {
        return Err(format!("`{name}` is a list, but a scenario has its list under `steps:`"));
    }
    let scenario = Scenario::from_json(json).map_err(|error| format!("in `{name}`: {error}"))?;
    let listing = program.map(|text| Listing::read(&text, &scenario)).transpose();
    let listing = listing.map_err(|why| document::Error::invalid(format!("programs.{name}"), why).to_string())?;
    Ok((RawValue::from_string(json.replace(['\n', '\r'], "")).map_err(|error| error.to_string())?, listing))
}

/// A line that stands for the scenario's `source`.
const SOURCE_MARK: &str = "// @source";

#[derive(Debug, Serialize, ToSchema)]
pub struct Listing {
    /// A whole program.
    pub text: String,
    /// For each step of the scenario, the lines that do it, from 1.
    pub steps: Vec<Vec<usize>>,
    /// The line that is line 1 of the scenario's `source`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_line: Option<usize>,
}

impl Listing {
    pub(super) fn read(marked: &str, scenario: &Scenario) -> Result<Self, String> {
        let (mut lines, mut steps, mut source_line) = (Vec::new(), vec![Vec::new(); scenario.steps.len()], None);
        for (number, line) in (1..).zip(document::lines(marked.trim_end())) {
            if line.trim() == SOURCE_MARK {
                let source = scenario.source.as_ref().filter(|_| source_line.is_none());
                let source = source.ok_or(format!("line {number} asks for a `source`, and there is none to give"))?;
                source_line = Some(lines.len() + 1);
                lines.extend(document::lines(source.trim_end()).map(str::trim_end));
                continue;
            }
            let (code, marked_steps) = split_mark(line.trim_end()).unwrap_or((line.trim_end(), Vec::new()));
            lines.push(code);
            for step in marked_steps {
                let missing =
                    || format!("line {number} marks step {step}, but there are {}, from 0", scenario.steps.len());
                steps.get_mut(step).ok_or_else(missing)?.push(lines.len());
            }
        }
        Ok(Self { text: lines.join("\n") + "\n", steps, source_line })
    }
}

/// Takes `@1,2` off the end of a comment, and the `//` too if that leaves it empty.
fn split_mark(line: &str) -> Option<(&str, Vec<usize>)> {
    let (before, mark) =
        line.rsplit_once('@').filter(|(before, _)| before.contains("//") && before.ends_with([' ', '\t', '/']))?;
    let steps = mark.split(',').map(|step| step.trim().parse().ok()).collect::<Option<_>>()?;
    let before = before.trim_end();
    Some((before.strip_suffix("//").unwrap_or(before).trim_end(), steps))
}

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/experiments");
static PTX: Dir = include_dir!("$CARGO_MANIFEST_DIR/kernels/ptx/experiments");

struct Precompiled {
    scenario: Value,
    compiled: Arc<Compiled>,
}

/// In the order of the files, which are named `NN-name.yaml`.
pub fn built_in() -> &'static [Experiment] {
    static ALL: LazyLock<Vec<Experiment>> = LazyLock::new(|| {
        let mut files: Vec<_> = FILES.files().collect();
        files.sort_by_key(|file| file.path());
        let read = |file: &&include_dir::File| {
            let stem = file.path().file_stem().unwrap_or_default().to_string_lossy();
            let name = stem.split_once('-').map_or(&*stem, |(_, name)| name);
            Experiment::parse(name, file.contents()).unwrap_or_else(|error| panic!("experiments/{stem}: {error}"))
        };
        files.iter().map(read).collect()
    });
    &ALL
}

/// The kernels of a scenario that is, steps and all, half of a built-in experiment. Other steps could aim them anywhere.
pub fn precompiled(scenario: &Scenario) -> Option<Arc<Compiled>> {
    static ALL: LazyLock<Vec<Precompiled>> = LazyLock::new(|| built_in().iter().flat_map(precompiled_halves).collect());
    let source = scenario.source.as_deref()?;
    let candidates = Vec::from_iter(ALL.iter().filter(|half| half.scenario["source"] == source));
    // Every built-in one is far shorter, and a `Value` takes many times its text.
    let is_worth_reading = !candidates.is_empty() && scenario.json.len() < 64 << 10;
    let whole: Value = is_worth_reading.then(|| serde_json::from_str(&scenario.json))?.ok()?;
    candidates.into_iter().find(|half| half.scenario == whole).map(|half| half.compiled.clone())
}

pub fn is_built_in_ptx(code: &[u8]) -> bool {
    PTX.files().any(|file| file.contents() == code)
}

fn precompiled_halves(experiment: &Experiment) -> impl Iterator<Item = Precompiled> {
    experiment.scenarios.named().into_iter().filter_map(|(half, json)| {
        let ptx = PTX.get_file(format!("{}.{half}.ptx", experiment.name))?.contents_utf8()?;
        Some(Precompiled { scenario: json.get().parse().ok()?, compiled: Arc::new(Compiled::from_ptx(ptx)) })
    })
}

/// In the order of the files' names. Hidden files, and those that are not YAML, are passed over.
fn read_folder(folder: &Path) -> Result<Vec<Experiment>, String> {
    let paths = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = paths.map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
    paths.sort();
    let mut experiments: Vec<Experiment> = Vec::new();
    for path in paths {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let is_yaml =
            path.extension().is_some_and(|it| ["yaml", "yml"].iter().any(|yaml| it.eq_ignore_ascii_case(yaml)));
        if !is_yaml || name.starts_with('.') {
            continue;
        }
        if built_in().iter().chain(&experiments).any(|other| other.name == name) {
            return Err(format!("{}: there is an experiment `{name}` already; rename the file", path.display()));
        }
        experiments.push(read_file(&name, &path).map_err(|why| format!("{}: {why}", path.display()))?);
    }
    if experiments.is_empty() {
        tracing::warn!("{} has no .yaml or .yml file, so it adds no experiment", folder.display());
    }
    Ok(experiments)
}

fn read_file(name: &str, path: &Path) -> Result<Experiment, String> {
    let experiment = Experiment::parse(name, &std::fs::read(path).map_err(|error| error.to_string())?)?;
    for (half, json) in experiment.scenarios.named() {
        // A source is compiled only when it runs, so its steps' names are checked then.
        let resolve = |scenario: Scenario| match scenario.source {
            Some(_) => Ok(()),
            None => analyze(&scenario, None, platform_of(None), false, &|| false).map(drop),
        };
        Scenario::from_json(json.get()).and_then(resolve).map_err(|error| format!("in `{half}`: {error}"))?;
    }
    Ok(experiment)
}

#[cfg(test)]
mod tests {

    use super::*;

    fn read(marked: &str) -> Result<Listing, String> {
        let json = r#"{"source": "a\nb\n", "steps": [{"op": "sync"}, {"op": "sync"}, {"op": "sync"}]}"#;
        Listing::read(marked, &Scenario::from_json(json).unwrap())
    }

    #[test]
    fn marks_become_lines_and_leave_the_text() {
        let listing = read("x // me@3\r\n  // @source\r\ny; // @0\r\nz; // Why. @0, 2\r\nputs(\"@1\");\r\n").unwrap();
        assert_eq!(listing.text, "x // me@3\na\nb\ny;\nz; // Why.\nputs(\"@1\");\n");
        assert_eq!((listing.steps, listing.source_line), (vec![vec![4, 5], vec![], vec![5]], Some(2)));
    }

    #[test]
    fn a_mark_for_nothing_is_refused_at_its_line() {
        assert_eq!(read("\nx; // @3").unwrap_err(), "line 2 marks step 3, but there are 3, from 0");
        assert!(read("// @source\n// @source").unwrap_err().starts_with("line 2 asks"));
    }
}
