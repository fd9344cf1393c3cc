//! `gpumem check`: a verdict on each GPU of this host, or on a server's.

use serde_json::Map;

use super::exit::Exit;
use super::target::Target;
use super::{Failure, figures, job};
use crate::backend::cuda::driver::device_count;
use crate::backend::{Choice, Error};
use crate::bench::Suite;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Print the API's JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(options: &Options) -> Result<Exit, Failure> {
    job::cancel_on_signal()?;
    let (mut exit, mut jobs) = (Exit::Fine, Vec::new());
    // One at a time, since GPUs may share a link to the host.
    for target in targets(&options.target)?.iter().take_while(|_| !job::is_interrupted()) {
        let place = target.device.filter(|_| target.url.is_none()).map(|n| format!("GPU {n}: ")).unwrap_or_default();
        let outcome = check(target, options.json, &mut jobs);
        exit = exit.max(Exit::of(outcome.map_err(|error| format!("{place}{error}").into())));
    }
    if options.json {
        job::print_list(&jobs)?;
    }
    Ok(if job::is_interrupted() { Exit::Interrupted } else { exit })
}

fn targets(given: &Target) -> Result<Vec<Target>, Failure> {
    if given.url.is_some() || matches!(given.backend, Choice::Cpu) {
        return Ok(vec![given.clone()]);
    }
    let on = |backend, device| {
        let mut target = given.clone();
        (target.backend, target.device) = (backend, device);
        target
    };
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

fn check(target: &Target, as_json: bool, jobs: &mut Vec<String>) -> Result<Exit, Failure> {
    let finished = job::run(&target.connect()?.client, Suite::Check, &Map::new())?;
    jobs.push(finished.json.clone());
    let result = finished.result()?;
    if !as_json {
        figures::page(result).line("").print()?;
    }
    Ok(job::judge(result))
}
