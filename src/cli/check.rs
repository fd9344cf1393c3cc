//! `gpumem check`: a verdict on each GPU of this host, or on those of servers.

use serde_json::Map;

use super::exit::Exit;
use super::fleet::{self, Node};
use super::interrupt::{catch_signals, is_interrupted};
use super::target::Target;
use super::{Failure, batch, figures, job, terminal};
use crate::backend::cuda::driver::device_count;
use crate::backend::{Choice, Error};
use crate::bench::Suite;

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
        terminal::print_json(&format!(r#"{{"jobs":[{}],"nodes":{}}}"#, jobs.join(","), fleet::as_json(&nodes)))?;
    } else if nodes.len() > 1 {
        fleet::page(&nodes).print()?;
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
    match (device_count(), given.device) {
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
