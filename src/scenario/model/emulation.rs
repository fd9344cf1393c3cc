//! What the emulator has seen of a scenario's own kernels so far, and the summary of it that a report gets.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::emulator::{EmulatorBudget, MOST_OUTPUT_BYTES, Program};
use crate::explain::{TrafficByKernel, TrafficRow};
use crate::rules::{Context, Ticket};
use crate::scenario::plan::StepId;

const MOST_NOTES: usize = 8;

pub struct Emulation {
    /// Or why there is none.
    pub program: Result<(Arc<Program>, EmulatorBudget), String>,
    pub traffic: TrafficByKernel,
    pub output: Vec<(Ticket, Vec<u8>)>,
    /// The launches that were not run to their end, and why.
    pub unchecked: Vec<(StepId, String)>,
    /// Likewise for those that ran to their end with some check left out.
    pub lapses: Vec<(StepId, String)>,
    pub first_inexact: Option<StepId>,
    /// Whether the host or another stream may store while the present step's kernel runs.
    pub others_may_store: bool,
    pub hangs: bool,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Emulated {
    pub traffic: Vec<TrafficRow>,
    pub output: String,
    pub is_wholly_checked: bool,
    /// A kernel deadlocked, or seemed endless.
    pub hangs: bool,
    pub notes: Vec<String>,
}

impl Emulation {
    pub fn new(program: Result<(Arc<Program>, EmulatorBudget), String>) -> Self {
        Self {
            program,
            traffic: TrafficByKernel::default(),
            output: Vec::new(),
            unchecked: Vec::new(),
            lapses: Vec::new(),
            first_inexact: None,
            others_may_store: false,
            hangs: false,
        }
    }

    pub fn note_output(&mut self, launch: Ticket, text: Vec<u8>) {
        if !text.is_empty() && self.output.iter().map(|(_, text)| text.len()).sum::<usize>() <= MOST_OUTPUT_BYTES {
            self.output.push((launch, text));
        }
    }

    pub fn why_unchecked(&self, step: StepId) -> Option<String> {
        self.unchecked.last().filter(|(last, _)| *last == step).map(|(_, why)| why.clone())
    }

    pub fn summarize(self, cuda: &Context) -> Emulated {
        let mut reasons = Vec::from_iter(&self.unchecked);
        reasons.dedup_by_key(|(_, why)| why);
        let unchecked = |(step, why): &(StepId, String)| {
            format!("Step {step} was not wholly checked: {why}. What its kernel could write is not predicted.")
        };
        let mut notes = Vec::from_iter(reasons.into_iter().take(MOST_NOTES).map(unchecked));
        let lapsed = |(step, why): &(StepId, String)| format!("Step {step} was not wholly checked: {why}.");
        notes.extend(self.lapses.iter().take(MOST_NOTES).map(lapsed));
        notes.extend(self.first_inexact.map(|step| {
            format!(
                "The kernel of step {step} uses approximate arithmetic, or depends on the order of its threads. Values that come from it are one possible result, and are not held against a GPU's."
            )
        }));

        let (delivered, lost): (Vec<_>, Vec<_>) =
            self.output.into_iter().partition(|(launch, _)| cuda.order.host().has_seen(*launch));
        notes.extend(lost.first().map(|(launch, _)| {
            format!(
                "What step {} printed is lost, since the host never waits for it. End with a `sync`.",
                StepId::from(launch.queued_at)
            )
        }));
        let output = output_text(delivered.into_iter().flat_map(|(_, text)| text).collect());
        let traffic = self.traffic.rows().collect();
        Emulated {
            traffic,
            output,
            is_wholly_checked: self.unchecked.is_empty() && self.lapses.is_empty(),
            hangs: self.hangs,
            notes,
        }
    }
}

/// What kernels printed, as a report gives it.
pub fn output_text(mut output: Vec<u8>) -> String {
    if output.len() > MOST_OUTPUT_BYTES {
        output.truncate(MOST_OUTPUT_BYTES);
        output.extend(format!("\n[the output is cut at {MOST_OUTPUT_BYTES} bytes]\n").bytes());
    }
    String::from_utf8_lossy(&output).into_owned()
}
