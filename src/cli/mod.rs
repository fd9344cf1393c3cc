//! The command line: its arguments and subcommands.

mod baseline;
mod batch;
mod bench;
mod check;
mod checks;
mod client;
mod compare;
mod diagnostic;
mod exec;
mod experiments;
#[cfg(test)]
mod fault_tests;
mod figures;
mod interrupt;
mod job;
mod logging;
mod probe;
mod remark;
mod report;
mod run;
mod sarif;
mod saved;
mod serve;
mod target;
mod terminal;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::terminal::{Exit, Failure};

/// Run GPU memory experiments over HTTP. With no subcommand, gpumem serves.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the HTTP API (the default)
    Serve(Box<serve::Options>),
    /// List the experiments
    Experiments(experiments::Options),
    /// Run CUDA programs and name their memory mistakes; or run a scenario or an experiment
    Run(Box<run::Options>),
    /// Run a build, tests or a program, with all the CUDA that it compiles and starts checked
    Exec(Box<exec::Options>),
    /// Measure the memory system
    Bench(bench::Options),
    /// Test every GPU of this host, or of many servers; exit 0 for a pass, 1 for a failure, 3 if inconclusive
    Check(check::Options),
    /// Show two saved results side by side; exit 1 if the new one is clearly worse
    Compare(compare::Options),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Exit 0 if the local server is ready; for container health checks
    Probe(probe::Options),
    /// Print the OpenAPI document
    Openapi,
    #[command(hide = true)]
    Runner(crate::runner::child::Options),
}

/// Runs the `gpumem` command with this process's arguments.
pub fn main() -> ExitCode {
    if let Some(code) = exec::run_build_step() {
        return code;
    }
    let arguments = parse_arguments();
    let outcome = match arguments.command.unwrap_or_else(|| Command::Serve(Box::new(arguments.serve))) {
        Command::Serve(options) => serve::run(*options),
        Command::Experiments(options) => Ok(Exit::of(experiments::run(&options)).into()),
        Command::Run(options) => Ok(Exit::of(run::run(*options)).into()),
        Command::Exec(options) => Ok(Exit::of(exec::run(&options)).into()),
        Command::Bench(options) => Ok(Exit::of(bench::run(&options)).into()),
        Command::Check(options) => Ok(Exit::of(check::run(&options)).into()),
        Command::Compare(options) => Ok(Exit::of(compare::run(&options)).into()),
        Command::Completions { shell } => Ok(Exit::of(print_completions(shell)).into()),
        Command::Probe(options) => probe::run(&options),
        Command::Runner(options) => crate::runner::child::run(&options).map(|never| match never {}).map_err(Into::into),
        Command::Openapi => terminal::print(crate::http::openapi_yaml()).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|failure| {
        eprintln!("error: {failure}");
        ExitCode::FAILURE
    })
}

fn parse_arguments() -> Arguments {
    let mut command = Arguments::command();
    // Else clap would check the server's variables whatever the subcommand.
    if std::env::args_os().nth(1).is_some_and(|first| command.find_subcommand(first).is_some()) {
        command = command.mut_args(|arg| arg.env(None));
    }
    let matches = command.get_matches();
    if let Some(conflict) = matches.subcommand().and_then(|(name, matches)| target::conflict(name, matches)) {
        clap::Error::raw(ErrorKind::ArgumentConflict, conflict + "\n").exit();
    }
    Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

fn print_completions(shell: clap_complete::Shell) -> Result<Exit, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "gpumem", &mut script);
    terminal::print(&String::from_utf8(script)?).map(|()| Exit::Fine)
}
