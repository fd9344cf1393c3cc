//! The command line: arguments, subcommands and exit codes.

#[cfg(test)]
mod fault_tests;
mod logging;
mod memory;
mod probe;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

type Failure = Box<dyn std::error::Error>;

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
    /// Exit 0 if the local server is ready; for container health checks
    Probe(probe::Options),
    /// Print the OpenAPI document
    Openapi,
    #[command(hide = true)]
    Runner(crate::runner::child::Options),
}

/// Runs the `gpumem` command with this process's arguments.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let outcome = match arguments.command.unwrap_or_else(|| Command::Serve(Box::new(arguments.serve))) {
        Command::Serve(options) => serve::run(*options),
        Command::Probe(options) => probe::run(&options),
        Command::Runner(options) => crate::runner::child::run(&options).map(|never| match never {}).map_err(Into::into),
        Command::Openapi => print(crate::http::openapi_yaml()),
    };
    outcome.unwrap_or_else(|failure| {
        eprintln!("error: {failure}");
        ExitCode::FAILURE
    })
}

/// Unlike `print!`, does not panic when the reader (`head`, say) has gone.
fn print(text: &str) -> Result<ExitCode, Failure> {
    match std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
