//! What `guard_allocations` saw. These are the only mistakes that come from a run and not from the model.

use std::collections::HashMap;

use super::model::Analysis;
use super::observation::StepResult;
use super::plan::StepId;
use super::status::StepStatus;
use crate::explain::Severity;
use crate::rules::{AllocationId, Mistake, Site, Status};

pub fn seen_by_guards(analysis: &Analysis, results: &[StepResult]) -> Vec<(Site, Mistake)> {
    let guarded = analysis.allocations.iter().filter(|(_, allocation)| allocation.is_guarded);
    let guarded: HashMap<Site, AllocationId> = guarded.filter_map(|(id, it)| Some((it.allocated_at()?, id))).collect();
    let made_by = |step: StepId| guarded.get(&step.into()).copied();
    let errors = Vec::from_iter(analysis.findings().into_iter().filter(|found| found.severity == Severity::Error));

    let mut mistakes = Vec::new();
    for (index, (planned, result)) in analysis.plan.steps.iter().zip(results).enumerate() {
        let at = Site::from(StepId(index));
        let has_faulted = result.status == StepStatus::Ended(Status::IllegalAddress);
        if !errors.iter().any(|error| error.at == at) {
            for overrun in &result.overruns {
                let changed = |allocation| (at, Mistake::GuardChanged { allocation, offset: overrun.offset });
                mistakes.extend(made_by(overrun.allocated_by).map(changed));
            }
            if has_faulted && planned.action.is_launch() {
                let mut passed = Vec::from_iter(planned.reach.iter().filter_map(|reach| made_by(reach.allocated_by?)));
                passed.dedup();
                mistakes.push((at, Mistake::GuardHit(passed)));
            }
        }
        // Every later step fails for the same reason.
        if has_faulted {
            break;
        }
    }
    mistakes
}
