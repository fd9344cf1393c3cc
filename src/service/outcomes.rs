//! How often each kind of work has ended in each way, for the metrics.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// By the kind of work and how it ended.
type Counts = BTreeMap<(&'static str, &'static str), u64>;

#[derive(Default)]
pub struct Outcomes(Mutex<Counts>);

impl Outcomes {
    pub fn counts(&self) -> Counts {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn count(&self, work: &'static str, outcome: &'static str) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner).entry((work, outcome)).or_default() += 1;
    }
}
