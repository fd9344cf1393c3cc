//! Whole programs against their labels and an H100's output: those in `tests/programs`, and the catalogue's exports.
//!
//! `GPUMEM_TEST_PROGRAM=text` selects by name. With `GPUMEM_TEST_RECORD_PROGRAMS=FILE`, a GPU's output is appended there.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{LazyLock, Mutex, PoisonError};

use include_dir::{Dir, include_dir};
use serde_json::{Value, json};

use crate::experiments;
use crate::support::reports::{column, reads};
use crate::support::{Client, Server, nvcc, on_gpu, respell};

static PROGRAMS: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/programs");
static H100: LazyLock<Value> = LazyLock::new(|| text_of("h100.json").parse().unwrap());

/// What each asker saw: the outcome, and the output.
const SYMPTOMS: [(&str, &str, &str); 5] = [
    ("founding-1-managed-local.bad.cu", "ok", "123\n"),
    ("founding-2-global-pointer.bad.cu", "cuda_error", "1 1\n"),
    ("founding-3-pointer-parameter.bad.cu", "cuda_error", "1 1 1\n"),
    ("founding-4-host-loop.bad.cu", "host_crash", ""),
    ("founding-5-kernel-new.bad.cu", "cuda_error", "invalid argument\n"),
];

/// These rest on a scenario's names and dtypes, so its program may show the mistake beneath them instead.
const LINTS_ON_NAMES: [&str; 4] = ["pointer_repointed", "short_copy", "type_mismatch", "leak"];

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_broken_program_is_blamed_on_its_marked_lines_only() {
    for_each(&start(), names_ending(".bad.cu"), |trial| {
        let source = text_of(trial.name);
        let report = trial.run(source)?;
        let marks = Vec::from_iter(source.lines().map(marked_kinds));
        let [findings, hints] = ["findings", "hints"].map(|field| report[field].as_array().unwrap());
        let name = trial.name;
        let is_marked = |remark: &Value| {
            let kinds = remark["line"].as_u64().and_then(|line| marks.get(line as usize - 1));
            remark["file"] == name && kinds.is_some_and(|kinds| kinds.iter().any(|kind| remark["kind"] == *kind))
        };
        for kind in marks.iter().flatten() {
            let is_found = findings.iter().chain(hints).any(|remark| remark["kind"] == *kind && is_marked(remark));
            trial.require(is_found, || format!("no {kind}; notes: {}", report["notes"]));
        }
        for finding in findings {
            trial.require(is_marked(finding), || format!("on a line that is not marked for it: {}", describe(finding)));
        }
        let texts = findings.iter().chain(hints).flat_map(|remark| [&remark["message"], &remark["fix"]]);
        let said = Vec::from_iter(texts.filter_map(Value::as_str)).join(" ");
        for wanted in source.lines().filter_map(|line| line.strip_prefix("// SAYS ")) {
            trial.require(said.contains(wanted), || format!("{wanted:?} is not in {said:?}"));
        }
        trial.require(!said.contains("_ZN") && !said.contains("` step"), || {
            format!("{said:?} is not in a program's terms")
        });
        if let Some(&(_, outcome, stdout)) = SYMPTOMS.iter().find(|(name, ..)| *name == trial.name) {
            trial.field(&report, "outcome", outcome);
            trial.field(&report, "stdout", stdout);
            if on_gpu() {
                let predicted = trial.post("/programs?predict=true", source)?;
                trial.field(&predicted, "outcome", outcome);
                trial.field(&predicted, "stdout", stdout);
            }
        }
        Some(())
    });
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_correct_program_has_no_finding_and_prints_what_an_h100_printed() {
    for_each(&start(), names_ending(".good.cu"), |trial| {
        let report = trial.run(text_of(trial.name))?;
        for finding in report["findings"].as_array().unwrap() {
            trial.misses.push(format!("a false finding: {}", describe(finding)));
        }
        trial.field(&report, "hints", json!([]));
        trial.field(&report, "checked", "all");
        trial.field(&report, "matches_model", on_gpu().then_some(true));
        trial.prints_as_an_h100(&report)
    });
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn comments_layout_and_names_change_no_finding() {
    let all = [names_ending(".bad.cu"), names_ending(".good.cu")].concat();
    for_each(&start(), all, |trial| {
        let source = text_of(trial.name);
        let mut wanted = Vec::new();
        // The tests above hold the original to having none.
        if trial.name.ends_with(".bad.cu") {
            wanted = trial.post("/programs?predict=true", source)?["findings"].as_array().unwrap().clone();
        }
        for (how, variant) in [("spread", respell::spread(source)), ("squeezed", respell::squeezed(source))] {
            let report = trial.post("/programs?predict=true", &variant.text)?;
            let found = report["findings"].as_array().unwrap();
            let is_same = |old: &Value, new: &Value| {
                let origins = new["line"].as_u64().map_or(&[][..], |line| variant.origins_of(line));
                old["kind"] == new["kind"] && origins.iter().any(|line| old["line"] == *line)
            };
            let agree = wanted.iter().all(|old| found.iter().any(|new| is_same(old, new)))
                && found.iter().all(|new| wanted.iter().any(|old| is_same(old, new)));
            let [wanted, found] = [&wanted, found].map(|all| Vec::from_iter(all.iter().map(describe)));
            trial.require(agree, || format!("{wanted:?} became {found:?} when {how}"));
        }
        Some(())
    });
}

#[test]
#[cfg(has_nvcc)]
fn the_screen_changes_no_finding_and_no_correct_programs_output() {
    use crate::cli_programs::Folder;
    use crate::support::exec::{exec, exec_with, findings, processes};
    let mut all = [names_ending(".bad.cu"), names_ending(".good.cu")].concat();
    all.retain(|name| text_of(name).contains("<<<") || text_of(name).contains("thrust::"));
    for_each(&start(), all, |trial| {
        let folder = Folder::with(&[("main.cu", text_of(trial.name))]);
        exec(&folder, &format!("nvcc main.cu {}", options_of(trial.name).join(" "))).gave(0, &[]);
        let [plain, screened] = [("--predict", ""), ("", crate::screen::forced())].map(|(flags, screen)| {
            let ran = exec_with(&folder, flags, &format!("{screen} ./a.out"));
            let checked = Vec::from_iter(processes(&folder).iter().map(|it| it["checked"].clone()));
            ((findings(&folder), checked, trial.name.ends_with(".good.cu").then_some(ran.out)), ran.err)
        });
        trial.require(plain.0 == screened.0, || format!("{:?} became {:?}\n{}", plain.0, screened.0, screened.1));
        // It is only the driver that can tell whether the altered PTX is valid.
        trial.require(!screened.1.contains("the GPU failed"), || screened.1.clone());
        Some(())
    });
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn return_codes_are_the_real_runtimes() {
    for_each(&start(), names_ending("return-codes.cu"), |trial| {
        let report = trial.run(text_of(trial.name))?;
        trial.field(&report, "checked", "all");
        trial.prints_as_an_h100(&report)
    });
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn an_exported_experiment_has_its_scenarios_findings() {
    let server = start();
    for_each(&server, halves_of_experiments(&server), |trial| {
        let (experiment, half) = trial.name.trim_end_matches(".cu").split_once('.').unwrap();
        let scenario = server.get(&format!("/experiments/{experiment}")).ok()[half].take();
        // A source is exported as it stands, and the next test runs those.
        scenario.get("source").is_none().then_some(())?;
        let wanted = kinds(&server.post("/scenarios?predict=true", scenario.clone()).ok());
        let report = trial.post("/programs?predict=true", &server.post("/scenarios/cuda", scenario).text())?;
        let found = kinds(&report);
        let is_lint = |kind: &String| LINTS_ON_NAMES.contains(&kind.as_str());
        let agrees = match wanted.iter().any(is_lint) {
            true => wanted.difference(&found).all(is_lint),
            false => wanted == found,
        };
        let findings = Vec::from_iter(report["findings"].as_array().unwrap().iter().map(describe));
        trial.require(agrees, || format!("the scenario has {wanted:?}, and the program {findings:?}"));
        Some(())
    });
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_lessons_program_has_its_scenarios_findings_on_the_lines_of_their_steps() {
    let server = start();
    for_each(&server, halves_of_experiments(&server), |trial| {
        let (experiment, half) = trial.name.trim_end_matches(".cu").split_once('.').unwrap();
        let scenario =
            server.send("POST", &format!("/experiments/{experiment}/run?predict=true"), "").ok()[half].take();
        let program = server.get(&format!("/experiments/{experiment}/programs")).ok()[half].take();
        let report = trial.post("/programs?predict=true", program["text"].as_str().unwrap())?;
        let findings = Vec::from_iter(report["findings"].as_array().unwrap().iter().map(describe));
        trial.require(kinds(&scenario) == kinds(&report), || format!("{:?} against {findings:?}", kinds(&scenario)));
        trial.require(experiments::has_advice(&scenario) == experiments::has_advice(&report), || {
            "advice differs".into()
        });
        for wanted in scenario["findings"].as_array().unwrap() {
            let mut lines = program["steps"][wanted["step"].as_u64().unwrap() as usize].as_array().unwrap().clone();
            lines
                .extend(wanted["line"].as_u64().map(|line| json!(line + program["source_line"].as_u64().unwrap() - 1)));
            let is_there = column(&report, "findings", "line").iter().any(|line| lines.contains(line));
            trial.require(is_there, || format!("none of {findings:?} is on {lines:?}"));
        }
        if half == "fixed" {
            let (read, stdout) = (reads(&scenario), report["stdout"].as_str().unwrap());
            let read = read.as_array().unwrap().iter().flat_map(|values| values.as_array().unwrap());
            let printed = stdout.split_whitespace().filter_map(|word| word.parse::<f64>().ok());
            trial.require(read.filter_map(Value::as_f64).eq(printed), || format!("it prints {stdout:?}"));
        }
        Some(())
    });
}

fn halves_of_experiments(client: &Client) -> Vec<String> {
    let halves = |name: String| ["broken", "fixed"].map(|half| format!("{name}.{half}.cu"));
    experiments::names(client).into_iter().flat_map(halves).collect()
}

#[test]
fn only_broken_programs_are_marked_and_each_has_a_fixed_form() {
    for name in names_ending(".cu") {
        assert_eq!(text_of(&name).contains("// BUG"), name.ends_with(".bad.cu"), "{name}");
        assert!(
            !text_of(&name).lines().any(|line| line.contains("// BUG") && marked_kinds(line).is_empty()),
            "a mark in {name} has no kind"
        );
        assert!(PROGRAMS.contains(name.replace(".bad.", ".good.")), "{name}");
    }
    for name in H100.as_object().unwrap().keys().map(String::as_str).chain(SYMPTOMS.map(|(name, ..)| name)) {
        assert!(PROGRAMS.contains(name), "{name}");
    }
}

/// One program's checks. A miss does not end them, so that one run shows all that is wrong.
pub struct Trial<'a> {
    client: &'a Client,
    pub name: &'a str,
    misses: Vec<String>,
}

impl Trial<'_> {
    /// On the back end under test.
    fn run(&mut self, source: &str) -> Option<Value> {
        let report = self.post("/programs", source)?;
        self.field(&report, "evidence", if on_gpu() { "observed" } else { "predicted" });
        if let Some(path) = std::env::var_os("GPUMEM_TEST_RECORD_PROGRAMS").filter(|_| on_gpu()) {
            let run = json!({"name": self.name, "stdout": report["stdout"], "exit_code": report["exit_code"]});
            let mut file = std::fs::File::options().create(true).append(true).open(path).unwrap();
            file.write_all(format!("{run}\n").as_bytes()).unwrap();
        }
        Some(report)
    }

    pub fn post(&mut self, path: &str, source: &str) -> Option<Value> {
        let options = options_of(self.name);
        let mut request = json!({"source": source, "name": self.name, "options": options});
        if source.contains("<cublas_v2.h>") {
            request["source"] = source.replace("<cublas_v2.h>", "\"blas.h\"").into();
            request["files"] = json!({"blas.h": include_str!("../projects/libraries/blas.h")});
        }
        let reply = self.client.post(path, request);
        self.require(reply.status == 200, || reply.text());
        (reply.status == 200).then(|| reply.ok())
    }

    pub fn require(&mut self, holds: bool, miss: impl FnOnce() -> String) {
        self.misses.extend((!holds).then(miss));
    }

    pub fn field(&mut self, report: &Value, name: &str, wanted: impl Into<Value>) {
        let (found, wanted, notes) = (&report[name], wanted.into(), &report["notes"]);
        self.require(*found == wanted, || format!("{name} is {found}, not {wanted}; notes: {notes}"));
    }

    /// On a GPU the emulator is held to the recording too.
    fn prints_as_an_h100(&mut self, report: &Value) -> Option<()> {
        self.compare_output(report);
        if on_gpu() {
            let predicted = self.post("/programs?predict=true", text_of(self.name))?;
            self.compare_output(&predicted);
        }
        Some(())
    }

    fn compare_output(&mut self, report: &Value) {
        let (recorded, evidence) = (&H100[self.name], &report["evidence"]);
        let printed = report["stdout"].as_str().unwrap();
        let Some(wanted) = recorded["stdout"].as_str() else {
            let miss = format!("no H100 run is recorded (see tests/programs/README.md); {evidence}: {printed:?}");
            return self.misses.push(miss);
        };
        self.field(report, "exit_code", recorded["exit_code"].clone());
        let (mut ours, mut theirs) = (printed.split('\n'), wanted.split('\n'));
        loop {
            match (ours.next(), theirs.next()) {
                (None, None) => break,
                (ours, theirs) => self.require(ours == theirs, || format!("{evidence} {ours:?}, an H100 {theirs:?}")),
            }
        }
    }
}

/// A check gives `None` once it has noted a miss that it cannot go on from.
pub fn for_each(client: &Client, mut names: Vec<String>, check: impl Fn(&mut Trial) -> Option<()> + Sync) {
    // The tests take turns, or together they would run more compilers than there are cores.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    assert!(!names.is_empty());
    let selection = std::env::var("GPUMEM_TEST_PROGRAM").unwrap_or_default();
    names.retain(|name| name.contains(&selection));
    let (waiting, misses) = (Mutex::new(names.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..at_once() {
            scope.spawn(|| {
                while let Some(name) = next() {
                    let mut trial = Trial { client, name, misses: Vec::new() };
                    check(&mut trial);
                    misses.lock().unwrap().extend(trial.misses.iter().map(|miss| format!("{name}: {miss}")));
                }
            });
        }
    });
    let misses = misses.into_inner().unwrap();
    assert!(misses.is_empty(), "{} misses in {} programs:\n{}", misses.len(), names.len(), misses.join("\n"));
}

pub fn start() -> Server {
    // On a GPU, a program has two runners.
    let runners = (2 * at_once()).to_string();
    // The driver makes contexts one by one, so a program that resets the device can queue long behind other tests.
    Server::with(&["--allow-programs", "--nvcc", &nvcc(), "--max-runners", &runners, "--scenario-timeout", "60"])
}

fn at_once() -> usize {
    std::thread::available_parallelism().unwrap().get().min(8)
}

pub fn names_ending(end: &str) -> Vec<String> {
    PROGRAMS.files().map(|file| file.path().display().to_string()).filter(|name| name.ends_with(end)).collect()
}

pub fn text_of(name: &str) -> &'static str {
    PROGRAMS.get_file(name).unwrap().contents_utf8().unwrap()
}

fn options_of(name: &str) -> Vec<&'static str> {
    let first_line = PROGRAMS.get_file(name).and_then(|file| file.contents_utf8()?.lines().next());
    first_line.and_then(|line| line.strip_prefix("// nvcc:")).unwrap_or("").split_whitespace().collect()
}

/// The kinds of finding, or of hint, that the line may be blamed for.
fn marked_kinds(line: &str) -> Vec<&str> {
    line.split_once("// BUG").unwrap_or_default().1.split_whitespace().collect()
}

fn kinds(report: &Value) -> BTreeSet<String> {
    column(report, "findings", "kind").iter().map(|kind| kind.as_str().unwrap().into()).collect()
}

fn describe(finding: &Value) -> String {
    let [kind, message] = ["kind", "message"].map(|field| finding[field].as_str().unwrap());
    format!("{kind} at line {}: {message}", finding["line"])
}
