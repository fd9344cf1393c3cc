//! Logs go to standard error from a thread of their own, so that a slow terminal never holds up a request.

use std::io::IsTerminal;

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;

use super::Failure;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// What to log: a level such as `warn`, or a filter such as `gpumem=debug`
    #[arg(long, env = "GPUMEM_LOG", default_value = "info", value_name = "FILTER")]
    log: String,
}

/// The guard flushes the log when it is dropped.
pub fn start(options: &Options) -> Result<WorkerGuard, Failure> {
    let filter = EnvFilter::try_new(&options.log).map_err(|error| format!("--log: {error}"))?;
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(16_384).finish(std::io::stderr());
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(writer).with_target(false);
    logger.with_ansi(std::io::stderr().is_terminal()).init();
    Ok(guard)
}
