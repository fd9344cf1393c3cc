//! `gpumem run`: an experiment, broken and fixed, or a scenario of the user's own.

use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Failure;
use super::client::{self, Client};
use super::compiler::show_messages;
use super::exit::Exit;
use super::inert::inert;
use super::report::Report;
use super::target::Target;
use super::terminal::{self, BOLD, Page, print_json};
use crate::document;
use crate::scenario::catalogue::Experiment;
use crate::scenario::limits;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// An experiment's name, a scenario in YAML or JSON, or - for standard input
    #[arg(value_name = "NAME|FILE", value_hint = clap::ValueHint::FilePath)]
    subject: PathBuf,
    /// Give the model's prediction even where there is a GPU
    #[arg(long)]
    predict: bool,
    /// Run nothing, and print the scenario (of an experiment, the broken one) as CUDA C++
    #[arg(long, conflicts_with_all = ["predict", "json"])]
    cuda: bool,
    /// With --cuda, print the experiment's fixed scenario
    #[arg(long, requires = "cuda")]
    fixed: bool,
    /// Print the API's JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Deserialize)]
struct Halves {
    broken: Report,
    fixed: Report,
}

pub fn run(options: &Options) -> Result<Exit, Failure> {
    let path = options.subject.as_path();
    let is_name = |text: &&str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    if let Some(name) = path.to_str().filter(is_name).filter(|_| !path.is_file()) {
        return run_experiment(&options.target.connect()?.client, name, options);
    }
    let label = if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() };
    let scenario = read(path).map_err(|error| format!("cannot read {label}: {error}"))?;
    run_scenario(&options.target.connect()?.client, &label, &scenario, options)
        .map_err(|failure| show_messages(failure, &label))
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let (mut bytes, most) = (Vec::new(), limits::TEXT.most);
    if source.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::other(format!("it is over the limit of {most} bytes for a scenario")));
    }
    Ok(bytes)
}

fn run_scenario(client: &Client, label: &str, scenario: &[u8], options: &Options) -> Result<Exit, Failure> {
    if options.cuda {
        return export(client, scenario);
    }
    let reply = client.post(&format!("/scenarios?predict={}", options.predict), scenario)?;
    let report: Report = client::parse(&reply)?;
    if options.json {
        print_json(&reply)?;
    } else {
        let mut page = Page::default();
        report.write(&mut page, label, &document::decode(scenario)?);
        page.print()?;
    }
    Ok(report.exit())
}

fn run_experiment(client: &Client, name: &str, options: &Options) -> Result<Exit, Failure> {
    let experiment: Experiment = client::parse(&client.get(&format!("/experiments/{name}"))?)?;
    let [broken, fixed] = [&experiment.broken, &experiment.fixed].map(|scenario| scenario.get().as_bytes());
    if options.cuda {
        return export(client, if options.fixed { fixed } else { broken });
    }
    let reply = client.post(&format!("/experiments/{name}/run?predict={}", options.predict), &[])?;
    let halves: Halves = client::parse(&reply)?;
    if options.json {
        print_json(&reply)?;
    } else {
        let mut page = Page::default();
        page.styled(BOLD, &experiment.title).line("").line(&experiment.question).line("");
        halves.broken.write(&mut page, "broken", "");
        halves.fixed.write(page.line(""), "fixed", "");
        page.line("").line(&experiment.explanation).print()?;
    }
    // The broken half is meant to go wrong.
    Ok(halves.fixed.exit())
}

fn export(client: &Client, scenario: &[u8]) -> Result<Exit, Failure> {
    let program = client.post("/scenarios/cuda", scenario)?;
    // A compiler must get the user's source unchanged.
    terminal::print(&if io::stdout().is_terminal() { inert(&program) } else { program })?;
    Ok(Exit::Fine)
}
