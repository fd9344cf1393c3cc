//! What `guard_allocations` saw. These are the only mistakes that come from a run and not from the model.

use std::collections::HashMap;

use super::observation::StepResult;
use super::plan::{Action, Plan, StepId};
use super::status::StepStatus;
use crate::explain::{AllocationName, Finding, Names, Scene, Severity, explain};
use crate::rules::{Allocation, Allocations, Mistake, Origin, Site, Space, Status};

/// Those that none of the model's `findings` explains.
pub fn seen_by_guards(plan: &Plan, findings: &[Finding], results: &[StepResult]) -> Vec<Finding> {
    let (mut allocations, mut names, mut guarded) =
        (Allocations::default(), Names::new(StepId::describe), HashMap::new());
    for (index, step) in plan.steps.iter().enumerate() {
        if let Action::Alloc { name, space: Space::Device, dtype, bytes } = &step.action {
            let id = allocations.add(Allocation::new(Space::Device, *bytes, Origin::Allocated(StepId(index).into())));
            names.name_allocation(id, AllocationName { name: name.clone(), dtype: *dtype });
            guarded.insert(index, id);
        }
    }
    let made_by = |step: StepId| guarded.get(&step.0).copied();
    let errors = Vec::from_iter(findings.iter().filter(|found| found.severity == Severity::Error));

    let mut mistakes = Vec::new();
    for (index, (planned, result)) in plan.steps.iter().zip(results).enumerate() {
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
        .iter()
        .map(|(at, mistake)| explain(Scene { names: &names, allocations: &allocations }, *at, mistake))
        .collect()
}
