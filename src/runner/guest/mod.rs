//! The runner's own side of a whole program: building it, and running it.

mod budget;
mod builder;
mod enter;
mod run;
mod tmpfile;

pub use builder::{BUILD_FOLDER, build};
pub use run::run;
