//! `gpumem bench`: runs suites one after another, and prints and saves their results.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Deserialize;
use serde_json::{Map, Value};
use strum::VariantNames;

use super::client::{self, Client};
use super::interrupt::{catch_signals, is_interrupted};
use super::target::Target;
use super::terminal::{self, Exit};
use super::{Failure, figures, job, saved};
use crate::bench::Suite;
use crate::document::unknown_name;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The suite to run [default: all but `check`]
    #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(Suite::VARIANTS).try_map(|name| Suite::named(&name)))]
    suite: Option<Suite>,
    /// An option, such as bytes=64MiB; with no SUITE, for each suite that has it
    #[arg(short, long = "option", value_name = "NAME=VALUE", value_parser = parse_option)]
    options: Vec<(String, Value)>,
    /// Write SUITE.svg, SUITE.csv and SUITE.json in this folder; earlier ones are kept as SUITE.1.json and so on
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    save: Option<PathBuf>,
    /// Print the API's JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Deserialize)]
struct List {
    benchmarks: Vec<Offer>,
}

#[derive(Deserialize)]
struct Offer {
    name: Suite,
    options: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

/// A suite and its options.
type Order = (Suite, Map<String, Value>);

fn parse_option(text: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as bytes=64MiB")?;
    Ok((name.into(), value.parse().map_or_else(|_| value.into(), Value::Number)))
}

pub fn run(options: &Options) -> Result<Exit, Failure> {
    if let Some(folder) = &options.save {
        std::fs::create_dir_all(folder).map_err(|error| format!("cannot make {}: {error}", folder.display()))?;
    }
    // The job would otherwise keep a server's GPU busy.
    catch_signals()?;
    let connection = options.target.connect()?;
    let orders = match options.suite {
        Some(suite) => vec![(suite, options.options.iter().cloned().collect())],
        None => every_suite(&connection.client, &options.options)?,
    };
    let (mut exit, mut jobs) = (Exit::Fine, Vec::new());
    for order in orders.iter().take_while(|_| !is_interrupted()) {
        let outcome = run_suite(&connection.client, order, options, &mut jobs);
        exit = exit.max(match Exit::of(outcome.map_err(|error| format!("{}: {error}", order.0).into())) {
            // Nobody asked for the skipped suite by name.
            Exit::Inconclusive if options.suite.is_none() => Exit::Fine,
            other => other,
        });
    }
    match (options.json, options.suite, jobs.first()) {
        (true, None, _) => terminal::print_json(&format!(r#"{{"jobs":[{}]}}"#, jobs.join(",")))?,
        (true, Some(_), Some(job)) => terminal::print_json(job)?,
        _ => {}
    }
    Ok(if is_interrupted() { Exit::Interrupted } else { exit })
}

fn every_suite(client: &Client, given: &[(String, Value)]) -> Result<Vec<Order>, Failure> {
    let List { mut benchmarks } = client::parse(&client.get("/benchmarks")?)?;
    benchmarks.retain(|offer| offer.name != Suite::Check);
    let mut known = Vec::from_iter(benchmarks.iter().flat_map(|offer| &offer.options).map(|option| &option.name));
    known.sort();
    known.dedup();
    if let Some((name, _)) = given.iter().find(|(name, _)| !known.contains(&name)) {
        return Err(unknown_name("option", name, &known).into());
    }
    let order = |offer: &Offer| {
        let taken = given.iter().filter(|(name, _)| offer.options.iter().any(|option| option.name == *name));
        (offer.name, taken.cloned().collect())
    };
    Ok(benchmarks.iter().map(order).collect())
}

fn run_suite(client: &Client, order: &Order, options: &Options, jobs: &mut Vec<String>) -> Result<Exit, Failure> {
    let finished = job::run(client, order.0, &order.1, &order.0.to_string())?;
    jobs.push(finished.json.clone());
    let result = finished.result()?;
    if !options.json {
        figures::page(result).line("").print()?;
    }
    // Failing to save must not hide wrong data.
    let saved = match &options.save {
        Some(folder) if result.skipped.is_none() => saved::save(client, &finished, folder),
        _ => Ok(()),
    };
    Ok(job::judge(result).max(Exit::of(saved.map(|()| Exit::Fine))))
}
