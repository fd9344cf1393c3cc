//! Findings from what `guard_allocations` saw. They are the only ones that come from a run and not from the model.

use super::finding::{Finding, FindingKind, Severity};
use super::plan::{Action, Plan, Space};
use super::report::{Overrun, StepResult};

const FIX: &str = "Check the kernel's indices against the allocation's length. The usual slips are <= for <, and no bounds test in the last block.";

pub fn add_findings(plan: &Plan, results: &[StepResult], findings: &mut Vec<Finding>) {
    let guarded = |step: usize| match &plan.steps[step].action {
        Action::Alloc { name, space: Space::Device, dtype, bytes } => Some((name, *dtype, *bytes)),
        _ => None,
    };
    for (step, (planned, result)) in plan.steps.iter().zip(results).enumerate() {
        let is_explained = findings.iter().any(|finding| finding.step == step && finding.severity == Severity::Error);
        let mut messages = Vec::new();
        for &Overrun { allocation, offset } in &result.overruns {
            let Some((name, dtype, bytes)) = (allocation < step).then(|| guarded(allocation)).flatten() else {
                continue;
            };
            let element = dtype.map_or(String::new(), |dtype| {
                format!(", which is element {}", offset.div_euclid(dtype.size() as i64))
            });
            messages.push(format!("The kernel stored outside `{name}`, which has {bytes} bytes: the guard pattern changed at byte {offset}{element}. Without the guard there would be no error."));
        }
        let has_faulted = result.status == "CUDA_ERROR_ILLEGAL_ADDRESS";
        if has_faulted && planned.action.is_launch() {
            let passed = planned.reach.iter().filter_map(|reach| guarded(reach.allocation?));
            let mut names: Vec<String> = passed.map(|(name, _, bytes)| format!("`{name}` ({bytes} bytes)")).collect();
            names.dedup();
            let candidates = if names.is_empty() {
                "It was given no guarded allocation".into()
            } else {
                format!("The candidates are {}", names.join(", "))
            };
            messages.push(format!("The kernel touched unmapped memory, most likely just outside an allocation. The driver does not say where. {candidates}."));
        }
        let found = messages.into_iter().filter(|_| !is_explained);
        findings.extend(found.map(|message| Finding {
            kind: FindingKind::OutOfBounds,
            severity: Severity::Error,
            step,
            message,
            fix: FIX.into(),
        }));
        // Every later step fails for the same reason.
        if has_faulted {
            break;
        }
    }
    findings.sort_by_key(|finding| finding.step);
}
