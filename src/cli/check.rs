//! `gpumem check`: a verdict on each GPU of this host, or on those of servers. Many GPUs make one table, which marks
//! those that differ from the rest of their model.

use serde_json::{Map, Value, json};

use super::figures::{self, figure};
use super::interrupt::{catch_signals, is_interrupted};
use super::job::{self, Finished};
use super::target::Target;
use super::terminal::{self, Exit, Page, YELLOW};
use super::{Failure, batch};
use crate::backend::cuda::driver::gpu_count;
use crate::backend::{Choice, Error};
use crate::bench::result::{Verdict, quantile};
use crate::bench::{BenchmarkResult, HEADLINES, Suite};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// GPUs to test at once. Those of one host may share a link, and then slow each other's copies
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// Print the API's JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(options: &Options) -> Result<Exit, Failure> {
    // The job would otherwise keep a server's GPU busy.
    catch_signals()?;
    let servers = options.target.servers();
    let is_fleet = servers.len() > 1;
    let targets = if servers.is_empty() { local_gpus(&options.target)? } else { servers };
    let mut nodes = Vec::new();
    let take = |node: Node| -> Result<(), Failure> {
        match node.result() {
            // A fleet's table has its failures too.
            _ if is_fleet && !options.json => {}
            Ok(_) if options.json => {}
            Ok(result) => figures::page(result).line("").print()?,
            Err(error) => terminal::complain(&format!("{}: {error}", node.name).into()),
        }
        nodes.push(node);
        Ok(())
    };
    batch::in_order(&targets, options.jobs.into(), |(name, target)| check(name.clone(), target), take)?;
    if options.json {
        let jobs = Vec::from_iter(nodes.iter().filter_map(|node| Some(node.outcome.as_ref().ok()?.json.as_str())));
        terminal::print_json(&format!(r#"{{"jobs":[{}],"nodes":{}}}"#, jobs.join(","), as_json(&nodes)))?;
    } else if nodes.len() > 1 {
        table(&nodes).print()?;
    }
    let worst = nodes.iter().map(Node::exit).max();
    Ok(worst.filter(|_| !is_interrupted()).unwrap_or(Exit::Interrupted))
}

fn local_gpus(given: &Target) -> Result<Vec<(String, Target)>, Failure> {
    let on = |backend, device: Option<u32>| {
        let mut target = given.clone();
        (target.backend, target.device) = (backend, device);
        (device.map_or("this host".into(), |device| format!("GPU {device}")), target)
    };
    if given.backend == Choice::Cpu {
        return Ok(vec![on(Choice::Cpu, None)]);
    }
    match (gpu_count(), given.device) {
        // The CPU back end gives the verdict for a host with no GPU, in the same form as any other.
        (Err(Error::Absent(reason)), _) => {
            eprintln!("note: {reason}");
            Ok(vec![on(Choice::Cpu, None)])
        }
        (Err(error), _) => Err(error.into()),
        (Ok(_), Some(device)) => Ok(vec![on(Choice::Cuda, Some(device))]),
        (Ok(count), None) => Ok((0..count).map(|device| on(Choice::Cuda, Some(device))).collect()),
    }
}

fn check(name: String, target: &Target) -> Node {
    if is_interrupted() {
        return Node { name, outcome: Err("the command was interrupted before its turn".into()) };
    }
    let outcome = target.connect().and_then(|server| job::run(&server.client, Suite::Check, &Map::new(), &name));
    Node { name, outcome: outcome.map_err(|error| error.to_string()) }
}

/// Healthy cards of one model are within a few percent of each other.
const ODD_PERCENT: f64 = 10.0;

pub struct Node {
    /// Its URL, or its number on this host.
    pub name: String,
    pub outcome: Result<Finished, String>,
}

impl Node {
    pub fn result(&self) -> Result<&BenchmarkResult, String> {
        self.outcome.as_ref().map_err(Clone::clone)?.result().map_err(|error| error.to_string())
    }

    pub fn exit(&self) -> Exit {
        self.result().map_or(Exit::CouldNotRun, job::judge)
    }
}

pub fn table(nodes: &[Node]) -> Page {
    let heading = ["node", "host", "device", "triad GB/s", "to device", "from device", "link", "driver", "verdict", ""];
    let mut rows = vec![Vec::from(heading.map(String::from))];
    let mut remarks = Page::default();
    for (node, oddities) in nodes.iter().zip(oddities_of(nodes)) {
        let mut row = vec![node.name.clone()];
        match node.result() {
            Ok(result) => {
                row.extend(cells(result));
                for reason in result.reasons.iter().flatten().filter(|reason| reason.verdict != Verdict::Pass) {
                    remarks.styled(node.exit().colour(), &node.name);
                    remarks.line(format!(": {}: {}. {}", reason.test, reason.verdict, reason.detail));
                }
            }
            Err(error) => {
                row.resize(heading.len() - 2, String::new());
                row.push("error".into());
                remarks.styled(node.exit().colour(), &node.name).line(format!(": {error}"));
            }
        }
        row.push(if oddities.is_empty() { "" } else { "odd" }.into());
        rows.push(row);
        for oddity in oddities {
            remarks.styled(YELLOW, &node.name).line(format!(": odd. {oddity}"));
        }
    }
    let passed = nodes.iter().filter(|node| node.exit() == Exit::Fine).count();
    let mut page = Page::default();
    page.table(&rows);
    page.line("").append(&remarks).line(format!("{passed} of {} passed", nodes.len()));
    page
}

pub fn as_json(nodes: &[Node]) -> Value {
    let entry = |(node, odd): (&Node, Vec<String>)| {
        let job = node.outcome.as_ref().ok().map(|finished| &finished.job.id);
        let verdict = node.result().ok().and_then(|result| result.verdict);
        json!({"name": node.name, "job": job, "verdict": verdict, "error": node.result().err(), "odd": odd})
    };
    nodes.iter().zip(oddities_of(nodes)).map(entry).collect()
}

fn cells(result: &BenchmarkResult) -> Vec<String> {
    let device = match result.device.attributes {
        Some(_) => result.device.name.clone(),
        None => "none (CPU back end)".into(),
    };
    let [triad, up, down] = HEADLINES.map(|name| median(result, name).map(figure));
    let verdict = result.verdict.map(|verdict| verdict.to_string());
    let cells = [result.host.clone(), Some(device), triad, up, down, link(result), driver(result), verdict];
    cells.map(Option::unwrap_or_default).into()
}

fn median(result: &BenchmarkResult, name: &str) -> Option<f64> {
    result.headline_rates().into_iter().find(|rate| rate.0 == name).map(|rate| rate.1.median)
}

fn link(result: &BenchmarkResult) -> Option<String> {
    Some(result.conditions.as_ref()?.link?.to_string())
}

fn driver(result: &BenchmarkResult) -> Option<String> {
    result.conditions.as_ref()?.driver_version.clone()
}

fn oddities_of(nodes: &[Node]) -> Vec<Vec<String>> {
    let fleet = Vec::from_iter(nodes.iter().filter_map(|node| node.result().ok()));
    nodes.iter().map(|node| node.result().map(|result| oddities(result, &fleet)).unwrap_or_default()).collect()
}

/// A node can pass its own check and still be the slow one. `fleet` includes it.
fn oddities(node: &BenchmarkResult, fleet: &[&BenchmarkResult]) -> Vec<String> {
    let is_peer = |other: &&BenchmarkResult| other.device.name == node.device.name && !std::ptr::eq(*other, node);
    let peers = Vec::from_iter(fleet.iter().copied().filter(is_peer));
    let slow = |name: &str| {
        let mut others = Vec::from_iter(peers.iter().filter_map(|peer| median(peer, name)));
        others.sort_by(f64::total_cmp);
        let usual = (!others.is_empty()).then(|| quantile(&others, 0.5))?;
        let percent = 100.0 * (1.0 - median(node, name)? / usual);
        let sentence = format!("`{name}` is {percent:.0}% under the {} GB/s of the others of its model", figure(usual));
        (percent > ODD_PERCENT).then_some(sentence)
    };
    let unlike_most = |(what, fact): (&str, fn(&BenchmarkResult) -> Option<String>)| {
        let (own, others) = (fact(node)?, Vec::from_iter(peers.iter().filter_map(|peer| fact(peer))));
        let is_majority = |value: &&String| 2 * others.iter().filter(|other| other == value).count() > others.len() + 1;
        let usual = others.iter().find(is_majority).filter(|usual| **usual != own)?;
        Some(format!("Its {what} is {own}, where most of its model have {usual}"))
    };
    let facts = [("link", link as fn(&BenchmarkResult) -> Option<String>), ("driver", driver)];
    HEADLINES.into_iter().filter_map(slow).chain(facts.into_iter().filter_map(unlike_most)).collect()
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::bench::plot::tests::sample;
    use crate::bench::result::Conditions;

    #[test]
    fn a_node_is_odd_beside_others_of_its_own_model() {
        let nodes = [
            ("H100", 3090.0, "580.1"),
            ("H100", 3010.0, "580.1"),
            ("H100", 2500.0, "580.1"),
            ("H100", 3095.0, "535.2"),
            ("T4", 260.0, "535.2"),
            ("L4", 250.0, "580.1"),
            ("L4", 200.0, "535.2"),
        ];
        let results = nodes.map(|(model, triad, driver)| {
            let mut result = sample("GB/s", Value::Null, &[(0, triad)]);
            (result.device.name, result.measurements[0].name) = (model.into(), "triad".into());
            result.conditions = Some(Conditions { driver_version: Some(driver.into()), ..Conditions::default() });
            result
        });
        let odd = results.each_ref().map(|result| oddities(result, &results.each_ref()).join("; "));
        let expected = [
            "",
            "",
            "`triad` is 19% under the 3090 GB/s of the others of its model",
            "Its driver is 535.2, where most of its model have 580.1",
            "",
            "",
            "`triad` is 20% under the 250 GB/s of the others of its model",
        ];
        assert_eq!(odd, expected);
    }
}
