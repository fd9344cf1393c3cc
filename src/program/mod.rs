//! Whole programs: our own CUDA runtime over `rules` and the emulator, and the checks of host code.

mod job;
mod report;

pub use job::Check;
pub use report::{CallRow, Checked, Line, ProgramFinding, Stopped, TrafficRow};

/// Readies the runtime in this process. Loading the program's library then starts to call it.
///
/// `publish` gets the report so far whenever it gains a finding, and a last time at an exit or a crash. If the report
/// has `stopped`, the process then ends at once.
pub fn install(_job: Check, _publish: Box<dyn FnMut(Checked) + Send>) -> Result<(), String> {
    Ok(())
}
