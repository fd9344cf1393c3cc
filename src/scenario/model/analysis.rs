//! The walk over a scenario's steps, and what it gives.

use std::sync::Arc;

use super::cells::{Cell, drawn_values};
use super::course::Expected;
use super::machine::Machine;
use super::perform::perform;
use super::resolve::{self, Resolver, Totals};
use super::step::Step;
use crate::backend::Attributes;
use crate::explain::{Diagram, Finding, MemoryState, Names, Scene, explain};
use crate::rules::{Allocations, Mistake, Platform, Site, Status};
use crate::scenario::error::Result;
use crate::scenario::limits;
use crate::scenario::plan::{self, MULTIPLIER, Plan, StepId};
use crate::scenario::status::StepStatus;
use crate::scenario::syntax::{Op, Scenario};
use crate::toolchain::Compiled;

/// A diagram of more steps than this is of no use to anyone.
const MOST_DRAWN_STEPS: usize = 200;

pub struct Analysis {
    pub plan: Plan,
    pub predictions: Vec<Prediction>,
    /// The error that a kernel is expected to leave behind. It may surface early.
    pub sticky_error: Option<Status>,
    pub mistakes: Vec<(Site, Mistake)>,
    pub allocations: Allocations,
    names: Names,
}

pub struct Prediction {
    pub expected: Expected,
    pub cells: Option<Vec<Cell>>,
    pub state: Option<MemoryState>,
}

pub fn platform_of(gpu: Option<&Attributes>) -> Platform {
    gpu.map_or(Platform::UNKNOWN, |gpu| Platform {
        pageable_access: Some(gpu.pageable_memory_access),
        concurrent_managed_access: gpu.concurrent_managed_access,
        most_shared_bytes: gpu.max_shared_bytes_per_block.map(u64::from),
    })
}

/// `compiled` is the scenario's source, if it has one.
pub fn analyze(
    scenario: &Scenario,
    compiled: Option<Arc<Compiled>>,
    platform: Platform,
    with_state: bool,
) -> Result<Analysis> {
    let (compiled, guards_allocations) = (compiled.as_deref(), scenario.guard_allocations.unwrap_or(false));
    let (mut machine, mut totals, mut diagram) = (Machine::new(platform), Totals::default(), Diagram::default());
    for variable in compiled.iter().flat_map(|compiled| &compiled.variables) {
        totals.allocate("source", variable.bytes)?;
        machine.declare(variable);
    }
    if !uses_multiplier(scenario) {
        diagram.hidden.push(machine.kernels.multiplier);
    }

    let (mut steps, mut predictions) = (Vec::new(), Vec::new());
    for (index, written) in scenario.steps.iter().enumerate() {
        let mut resolver = Resolver { machine: &mut machine, totals: &mut totals, compiled, guards_allocations };
        let action = resolve::action(&mut resolver, &written.op).map_err(|error| error.in_step(index))?;

        let is_drawn = with_state && index < MOST_DRAWN_STEPS && !machine.course.has_crashed();
        let mut step = Step::begin(&mut machine, StepId(index));
        let cells = perform(&mut step, &action, guards_allocations);
        let ended = step.end(action.calls_cuda());
        limits::MODEL_WORK.check("", machine.memory.store.work).map_err(|error| error.in_step(index))?;

        let mut cells = cells.filter(|_| ended.expected.status == StepStatus::OK);
        cells.iter_mut().flatten().for_each(|cell| cell.is_promised &= ended.expected.doubt.is_none());
        let state = is_drawn.then(|| draw(&mut diagram, &mut machine));
        predictions.push(Prediction { expected: ended.expected, cells, state });
        steps.push(plan::Step { action, note: written.note.clone(), withheld: ended.is_withheld, reach: ended.reach });
    }
    machine.finish();

    let source = scenario.source.clone().zip(compiled).map(|(text, compiled)| plan::Source {
        text,
        options: scenario.options.clone().unwrap_or_default(),
        cubin: compiled.cubin.clone(),
        variables: compiled.variables.clone(),
    });
    Ok(Analysis {
        plan: Plan { title: scenario.title.clone(), source, guard_allocations: guards_allocations, steps },
        predictions,
        sticky_error: machine.cuda.errors.sticky_error(),
        mistakes: machine.causes.into_kept(),
        allocations: machine.cuda.allocations,
        names: machine.names,
    })
}

impl Analysis {
    /// In the order of their steps.
    pub fn findings(&self) -> Vec<Finding> {
        let scene = Scene { names: &self.names, allocations: &self.allocations };
        let mut findings = Vec::from_iter(self.mistakes.iter().map(|(at, mistake)| explain(scene, *at, mistake)));
        findings.sort_by_key(|finding| StepId::from(finding.at));
        findings
    }
}

fn uses_multiplier(scenario: &Scenario) -> bool {
    scenario.steps.iter().any(|step| match &step.op {
        Op::Bind(bind) => bind.symbol.0 == MULTIPLIER,
        Op::Launch(launch) => launch.symbol.is_some(),
        _ => false,
    })
}

fn draw(diagram: &mut Diagram, machine: &mut Machine) -> MemoryState {
    let shown = diagram.shown(&machine.cuda, &machine.names);
    let values = shown.into_iter().map(|(id, len)| (id, drawn_values(machine, id, len))).collect();
    let variables = machine.scope.variables.iter().map(|(name, variable)| (name.clone(), variable.value.place));
    diagram.draw(&machine.cuda, &machine.names, variables.collect(), values)
}
