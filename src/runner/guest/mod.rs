//! The runner's own side of a whole program: building it, and running it.

mod builder;
mod exports;
mod run;

pub use builder::{BUILD_FOLDER, build};
pub use run::run;
