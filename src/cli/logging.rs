//! Logs go to standard error in batches, from a thread of their own.
//! A slow terminal then holds up no request, and a busy server does not wake that thread for every line.

use std::io::{self, IsTerminal, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use super::Failure;

const BATCH_TIME: Duration = Duration::from_millis(10);
/// While nobody reads the log, lines past this are dropped.
const MAX_PENDING_BYTES: usize = 8 << 20;

static PENDING: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static HAS_LINES: Condvar = Condvar::new();

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// What to log: a level such as `warn`, or a filter such as `gpumem=debug`
    #[arg(long, env = "GPUMEM_LOG", default_value = "info", value_name = "FILTER")]
    log: String,
    /// How to write each line
    #[arg(long, env = "GPUMEM_LOG_FORMAT", value_enum, ignore_case = true, default_value_t = Format::Text)]
    log_format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Writes the last lines when it is dropped.
pub struct Flush;

pub fn start(options: &Options) -> Result<Flush, Failure> {
    // A mistyped level would be read as a module's name, and silence everything.
    let is_mistyped =
        |part: &&str| !part.contains('=') && !part.starts_with("gpumem") && part.parse::<LevelFilter>().is_err();
    if let Some(word) = options.log.split(',').map(str::trim).find(is_mistyped) {
        return Err(format!("--log: `{word}` is none of off, error, warn, info, debug and trace").into());
    }
    let filter = EnvFilter::try_new(&options.log).map_err(|error| format!("--log: {error}"))?;
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(|| Batched).with_target(false);
    match options.log_format {
        Format::Text => logger.with_ansi(io::stderr().is_terminal()).init(),
        Format::Json => logger.json().flatten_event(true).with_span_list(false).init(),
    }
    std::thread::Builder::new().name("log".into()).spawn(|| {
        loop {
            drop(HAS_LINES.wait_while(pending(), |lines| lines.is_empty()));
            std::thread::sleep(BATCH_TIME);
            write_pending();
        }
    })?;
    Ok(Flush)
}

fn pending() -> MutexGuard<'static, Vec<u8>> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn write_pending() {
    let mut stderr = io::stderr().lock();
    let lines = std::mem::take(&mut *pending());
    let _ = stderr.write_all(&lines);
}

struct Batched;

impl Write for Batched {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut lines = pending();
        if lines.is_empty() {
            HAS_LINES.notify_one();
        }
        if lines.len() < MAX_PENDING_BYTES {
            lines.extend_from_slice(line);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Flush {
    fn drop(&mut self) {
        // A reader that has stopped must not keep the process from ending.
        let (done, is_done) = std::sync::mpsc::channel::<()>();
        let _ = std::thread::Builder::new().spawn(move || {
            write_pending();
            drop(done);
        });
        let _ = is_done.recv_timeout(Duration::from_millis(500));
    }
}
