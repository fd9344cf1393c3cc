//! What a kernel's launches so far have shown, so that the next needs one attempt.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::job::Role;
use crate::emulator::{Lapse, Program};
use crate::screen::{Detail, Effort, Kernel, Unfit, Variant};

#[derive(Default)]
pub struct History {
    /// It keeps the program's address from being used again.
    pub _program: Option<Arc<Program>>,
    /// Instructions: of launches that were emulated, of those among them that the GPU could have run, and of rehearsals.
    pub emulated: u64,
    pub emulated_by_choice: u64,
    pub rehearsed: u64,
    pub instructions_per_thread: f64,
    pub was_declined: bool,
    pub effort: Effort,
    /// Of its launches there, while it is not yet hot.
    pub time_on_gpu: Duration,
    pub loaded: HashMap<Variant, Result<Kernel, Unfit>>,
    pub details: HashMap<Role, Detail>,
    /// These are read where they are undefined, if only after the launch has written there.
    pub read_while_undefined: HashSet<Role>,
    /// An address in each array that it reached through a pointer in memory.
    pub reached: Vec<(u64, Option<Role>)>,
    /// The attempts that added to those.
    pub searches: usize,
    /// For one block.
    pub patience: Duration,
    /// The lines that were suspect in launches with a mistake or an open doubt, and what is said if they are again.
    pub suspect_lines: BTreeSet<u32>,
    pub lapse: Option<Lapse>,
}
