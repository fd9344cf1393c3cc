//! Whole programs: our own CUDA runtime over `rules` and the emulator, and the checks of host code.
//!
//! The program is loaded into a runner, or loads gpumem as a library, and calls `abi`. That leads to `calls` for a
//! function of CUDA, and to `checks` for what its memory holds and who is to blame. `host` is the process itself, and
//! `debug` names its addresses.

mod abi;
mod call_site;
mod calls;
mod checks;
mod codes;
mod debug;
mod driver;
mod driver_words;
mod error_texts;
mod files;
mod findings;
mod gpu;
mod graphs;
mod host;
mod libraries;
mod silence;
mod source;
mod state;
mod textures;
mod threads;

pub use abi::{CRASHES, INTERRUPT, Setup, expects_closed_library, install, is_inside_runtime, when_first_called};
pub use files::{Files, Origin};
pub use findings::{CallFrame, CallRow, Checked, Ending, Hint, Line, ProgramFinding, Progress, Stopped, Update};
pub use host::raw::flush_and_exit;
pub use host::stack::call_as_outermost;
pub use silence::{Known, Silence, Verdict, note_on_silenced_fault};
pub use state::Check;
