//! CUDA's memory rules as plain Rust. It walks a scenario once, and works out every finding from the steps alone.
//!
//! Each op resolves its defaults, passes its memory accesses through `access` (may this agent touch these bytes?) and
//! `races` (is it ordered against other work?), and leaves a `Verdict` that `fate` turns into a status.

mod access;
mod allocation;
mod bounds;
mod contents;
mod copies;
mod fate;
mod host;
mod kernels;
mod launch;
mod lifetime;
mod lost;
mod order;
mod pointers;
mod races;
mod sizes;
mod source;
mod state;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub use self::state::MemoryState;

use self::allocation::Allocation;
use self::contents::Store;
use self::fate::{Expected, Fate, Status, Verdict};
use self::order::{Order, StreamId};
use self::pointers::Variable;
use super::finding::{Finding, FindingKind, Severity};
use super::plan::{self, Action, Plan, Reach, Space, StreamName};
use super::pointer::Name;
use super::report::{OK, Shown};
use super::syntax::{Op, Scenario};
use super::{Error, limits};
use crate::backend::Attributes;
use crate::document::unknown_name;
use crate::toolchain::Compiled;

type Result<T> = std::result::Result<T, Error>;

/// What differs between machines.
#[derive(Debug, Clone, Copy)]
pub struct Platform {
    /// Whether kernels reach ordinary host memory. `None` with no GPU to ask.
    pageable_access: Option<bool>,
    concurrent_managed_access: bool,
}

impl Platform {
    pub fn of(gpu: Option<&Attributes>) -> Self {
        Self {
            pageable_access: gpu.map(|gpu| gpu.pageable_memory_access),
            concurrent_managed_access: gpu.is_none_or(|gpu| gpu.concurrent_managed_access),
        }
    }
}

#[derive(Debug)]
pub struct Analysis {
    pub plan: Plan,
    pub predictions: Vec<Prediction>,
    pub findings: Vec<Finding>,
    /// The error that a kernel is expected to leave behind. It may surface early.
    pub certain_fault: Option<&'static str>,
}

#[derive(Debug)]
pub struct Prediction {
    pub op: &'static str,
    pub status: Status,
    pub may_also_be: Vec<Status>,
    pub reason: Option<String>,
    pub undefined: bool,
    pub cells: Option<Vec<Cell>>,
    pub state: Option<MemoryState>,
}

/// One element of a `read`.
#[derive(Debug, Clone)]
pub struct Cell {
    pub usual: Option<Shown>,
    pub is_promised: bool,
    /// For a pointer: the step that made its allocation, and its offset.
    pub points_to: Option<(usize, i64)>,
}

/// `compiled` is the scenario's source, if it has one.
pub fn analyze(
    scenario: &Scenario,
    compiled: Option<Arc<Compiled>>,
    platform: Platform,
    with_state: bool,
) -> Result<Analysis> {
    let shows_multiplier = scenario.steps.iter().any(|step| match &step.op {
        Op::Bind(bind) => bind.symbol.0 == plan::MULTIPLIER,
        Op::Launch(launch) => launch.symbol.is_some(),
        _ => false,
    });
    let guard_allocations = scenario.guard_allocations.unwrap_or(false);
    let mut model = Model::new(platform, compiled.clone(), guard_allocations);
    model.declare_variables(compiled.as_ref().map_or(&[], |compiled| &compiled.variables))?;
    let (mut steps, mut predictions, mut has_crashed) = (Vec::new(), Vec::new(), false);
    for (index, step) in scenario.steps.iter().enumerate() {
        model.step = index;
        let action = model.run(&step.op).map_err(|error| error.in_step(index))?;
        limits::MODEL_WORK.check("", model.store.work).map_err(|error| error.in_step(index))?;
        if guard_allocations && action.is_launch() && !model.verdict.is_void() {
            model.order.wait_for_all();
        }
        model.end_step();

        let (verdict, reach) = (std::mem::take(&mut model.verdict), std::mem::take(&mut model.reach));
        steps.push(plan::Step { action, note: step.note.clone(), withheld: verdict.withheld.is_some(), reach });
        let Expected { status, may_also_be, reason, undefined } = model.fate.settle(index, verdict, &model.order.host);
        let mut cells = model.cells.take().filter(|_| status == OK);
        cells.iter_mut().flatten().for_each(|cell| cell.is_promised &= !undefined);
        let state = (with_state && index < state::MOST_STEPS && !has_crashed).then(|| model.state(shows_multiplier));
        has_crashed |= status == fate::SEGFAULT;
        predictions.push(Prediction { op: (&step.op).into(), status, may_also_be, reason, undefined, cells, state });
    }
    model.report_lost_pointers();
    model.findings.sort_by_key(|finding| finding.step);
    let source = scenario.source.clone().zip(compiled).map(|(text, compiled)| plan::Source {
        text,
        options: scenario.options.clone().unwrap_or_default(),
        cubin: compiled.cubin.clone(),
        variables: compiled.variables.clone(),
    });
    let plan = Plan { title: scenario.title.clone(), source, guard_allocations, steps };
    Ok(Analysis { plan, predictions, findings: model.findings, certain_fault: model.fate.fault() })
}

struct Model {
    platform: Platform,
    compiled: Option<Arc<Compiled>>,
    guards_allocations: bool,
    /// For each launch of a user's kernel: the allocation and offset of each pointer that it was given.
    opaque: HashMap<usize, Vec<(usize, i64)>>,
    store: Store,
    allocations: Vec<Allocation>,
    variables: HashMap<String, Variable>,
    /// The allocation that stands for each `__device__` variable.
    symbols: HashMap<String, usize>,
    order: Order,
    fate: Fate,
    in_flight: races::InFlight,
    lost: lost::Tracker,
    totals: Totals,
    findings: Vec<Finding>,
    /// The kinds and subjects already reported, so that one mistake gives one finding.
    reported: HashSet<(FindingKind, Subject)>,

    // The current step.
    step: usize,
    verdict: Verdict,
    reach: Vec<Reach>,
    cells: Option<Vec<Cell>>,
}

#[derive(Default)]
struct Totals {
    allocated_bytes: u64,
    managed_bytes: u64,
    live_heap_bytes: u64,
    guarded_allocations: u64,
    values_read: u64,
    delay_ms: u64,
    /// The last step at which the driver gave out memory, which may be memory that was freed before.
    last_driver_alloc: Option<usize>,
    freed_device_memory: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Step(usize),
    Allocation(usize),
    Lineage(usize),
    /// An allocation, and where an access to it ends.
    Overrun(usize, i64),
}

impl Model {
    fn new(platform: Platform, compiled: Option<Arc<Compiled>>, guards_allocations: bool) -> Self {
        let mut model = Self {
            platform,
            compiled,
            guards_allocations,
            opaque: HashMap::new(),
            store: Store::default(),
            allocations: Vec::new(),
            variables: HashMap::new(),
            symbols: HashMap::new(),
            order: Order::new(),
            fate: Fate::default(),
            in_flight: races::InFlight::default(),
            lost: lost::Tracker::default(),
            totals: Totals::default(),
            findings: Vec::new(),
            reported: HashSet::new(),
            step: 0,
            verdict: Verdict::default(),
            reach: Vec::new(),
            cells: None,
        };
        model.declare_multiplier();
        model
    }

    fn run(&mut self, op: &Op) -> Result<Action> {
        self.verdict.calls_cuda = !matches!(op, Op::Let(_) | Op::Write(_) | Op::Read(_));
        match op {
            Op::Alloc(step) => self.alloc(step),
            Op::Let(step) => self.assign(step),
            Op::Write(step) => self.write(step),
            Op::Read(step) => self.read(step),
            Op::Copy(step) => self.copy(step),
            Op::Memset(step) => self.memset(step),
            Op::Bind(step) => self.bind(step),
            Op::Launch(step) => self.launch(step),
            Op::Register(step) => self.register(step),
            Op::Unregister(step) => self.unregister(step),
            Op::Prefetch(step) => self.prefetch(step),
            Op::Free(step) => self.free(step),
            Op::Stream(step) => {
                let blocking = step.blocking.unwrap_or(true);
                limits::STREAMS.check("name", self.order.add_stream(&step.name.0, blocking) as u64)?;
                Ok(Action::Stream { name: step.name.0.clone(), blocking })
            }
            Op::Sync(step) => {
                let (id, stream) = self.stream(&step.stream)?;
                if stream.is_some() {
                    self.order.wait_for(id)
                } else {
                    self.order.wait_for_all()
                }
                Ok(Action::Sync { stream })
            }
        }
    }

    fn stream(&self, name: &Option<Name>) -> Result<(StreamId, StreamName)> {
        let Some(Name(name)) = name else { return Ok((0, None)) };
        if name == "default" && self.order.find(name).is_none() {
            return Ok((0, Some(name.clone())));
        }
        let unknown = || {
            Error::invalid(
                "stream",
                unknown_name("stream", name, &self.order.names()) + "; make one with a `stream` step",
            )
        };
        Ok((self.order.find(name).ok_or_else(unknown)?, Some(name.clone())))
    }

    /// Reports an error of the current step.
    fn error(&mut self, kind: FindingKind, message: String, fix: impl Into<String>) {
        self.error_once(kind, Subject::Step(self.step), message, fix);
    }

    fn error_once(&mut self, kind: FindingKind, subject: Subject, message: String, fix: impl Into<String>) {
        self.report(subject, Finding { kind, severity: Severity::Error, step: self.step, message, fix: fix.into() });
    }

    fn warning(&mut self, kind: FindingKind, subject: Subject, message: String, fix: impl Into<String>) {
        self.report(subject, Finding { kind, severity: Severity::Warning, step: self.step, message, fix: fix.into() });
    }

    fn report(&mut self, subject: Subject, finding: Finding) {
        if self.reported.insert((finding.kind, subject)) {
            self.findings.push(finding);
        }
    }
}

impl Plan {
    /// The bytes that the scenario asks for in `space`, in all.
    pub fn bytes_in(&self, space: Space) -> u64 {
        let bytes = |step: &plan::Step| match step.action {
            // A guarded allocation takes whole mappings of 2 MiB.
            Action::Alloc { space: Space::Device, bytes, .. } if space == Space::Device && self.guard_allocations => {
                bytes.next_multiple_of(2 << 20)
            }
            Action::Alloc { space: of, bytes, .. } if of == space => bytes,
            _ => 0,
        };
        let variables = self.source.iter().filter(|_| space == Space::Device).flat_map(|source| &source.variables);
        self.steps.iter().map(bytes).chain(variables.map(|variable| variable.bytes)).sum()
    }
}
