//! Benchmarks of a memory system: one measuring loop (`meter`), and the suites as small cases over it.
//! They run inside a runner. Every figure is measured; what cannot be is skipped, with the reason.

pub mod compare;
mod conditions;
mod gpu;
pub mod headline;
mod host;
mod levels;
mod link;
mod meter;
pub mod plot;
mod region;
mod request;
pub mod result;
mod run;
mod suites;
pub mod table;
mod verdict;

pub use headline::HEADLINES;
pub use meter::Definition;
pub use request::{Knob, Options, Request, Setting, Settings, Suite};
pub use result::BenchmarkResult;

use self::meter::Body;
use crate::backend::Result;
