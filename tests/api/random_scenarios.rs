//! Seeded random scenarios, with the model held to a GPU's run of each. Most make only quiet mistakes: races,
//! reinterpreted bytes and refused calls. A fixed few may fault or crash.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::support::oracle::{DTYPES, DType};
use crate::support::reports::{Typical, column, disagreement, reads, typical};
use crate::support::{Server, h100, on_gpu};

const QUIET_SCENARIOS: usize = 300;
const SLOW_SCENARIOS: usize = 24;
/// Of each sort: with a fault put in, and those that the model thinks may go wrong by themselves.
const FAULTING_SCENARIOS: usize = 36;
/// Starting a runner takes far longer than a scenario, and the quiet ones leave nothing behind, so they share runners.
const SCENARIOS_A_RUNNER: usize = 10;

#[derive(Clone)]
struct Block {
    name: String,
    space: &'static str,
    dtype: DType,
    len: usize,
}

struct Writer {
    random: StdRng,
    blocks: Vec<Block>,
    steps: Vec<Value>,
}

impl Writer {
    fn chance(&mut self, percent: u32) -> bool {
        self.random.random_ratio(percent, 100)
    }

    fn pick(&mut self, spaces: &[&str]) -> Option<Block> {
        let fitting: Vec<&Block> = self.blocks.iter().filter(|block| spaces.contains(&block.space)).collect();
        fitting.choose(&mut self.random).map(|&block| block.clone())
    }

    fn number(&mut self, dtype: DType) -> Value {
        dtype.sample(self.random.random()).to_json()
    }

    fn stream(&mut self) -> Value {
        [json!(null), json!(null), json!("blocking"), json!("apart")].choose(&mut self.random).unwrap().clone()
    }

    /// A pointer into `block` at a whole element of `size` bytes, and how many such elements follow it.
    fn inside(&mut self, block: &Block, size: usize) -> (String, usize) {
        let len = block.len * block.dtype.size / size;
        let skip = if self.chance(30) { self.random.random_range(0..len.max(1)) } else { 0 };
        (format!("{}+{}", block.name, skip * size), len - skip)
    }

    fn allocate(&mut self, usual: DType) {
        let space =
            *["host", "registered", "pinned", "device", "device", "managed", "heap"].choose(&mut self.random).unwrap();
        let dtype = if self.chance(80) { usual } else { *DTYPES.choose(&mut self.random).unwrap() };
        let (name, len) =
            (format!("b{}", self.blocks.len()), *[8, 8, 33, 300, 70_000].choose(&mut self.random).unwrap());
        self.steps.push(json!({"op": "alloc", "name": name, "space": space.replace("registered", "host"), "dtype": dtype.name, "len": len}));
        if space == "registered" {
            self.steps.push(json!({"op": "register", "pointer": name}));
        }
        let (start, step) = (self.number(dtype), self.number(dtype));
        match space {
            _ if self.chance(8) => {}
            "device" | "heap" => {
                self.steps.push(json!({"op": "launch", "kernel": "iota", "buffer": name, "start": start, "step": step}))
            }
            _ => self.steps.push(json!({"op": "write", "to": name, "fill": start})),
        }
        self.blocks.push(Block { name, space, dtype, len });
    }

    fn launch(&mut self) -> Option<Value> {
        const REACHABLE: &[&str] = &["registered", "pinned", "device", "managed", "heap"];
        let (block, other) = (self.pick(REACHABLE)?, self.pick(REACHABLE)?);
        let dtype = if self.chance(85) { block.dtype } else { *DTYPES.choose(&mut self.random).unwrap() };
        let ((mut buffer, len), (operand, other_len)) =
            (self.inside(&block, dtype.size), self.inside(&other, dtype.size));
        if self.chance(15) {
            self.steps.push(json!({"op": "launch", "kernel": "write", "buffer": "table", "value": buffer}));
            self.steps.push(json!({"op": "sync"}));
            buffer = "*table".into();
        }
        let (x, y, both) = (self.number(dtype), self.number(dtype), len.min(other_len));
        let mut step = match self.random.random_range(0..9) {
            0 => json!({"kernel": "scale", "factor": x, "len": len}),
            1 => json!({"kernel": "scale", "factor": x, "addend": y, "len": len}),
            2 => json!({"kernel": "multiply", "by": operand, "len": both}),
            3 => {
                self.steps.push(json!({"op": "bind", "symbol": "multiplier", "value": operand}));
                json!({"kernel": "multiply", "symbol": "multiplier", "len": both})
            }
            4 => json!({"kernel": "copy", "from": operand, "len": both}),
            5 => json!({"kernel": "iota", "start": x, "step": y, "len": len}),
            6 if dtype.size >= 4 => json!({"kernel": "count", "atomic": self.chance(80), "len": 500}),
            7 => json!({"kernel": "write", "value": x, "index": self.random.random_range(0..len)}),
            _ => json!({"kernel": "fill", "value": x, "len": len}),
        };
        (step["op"], step["buffer"], step["dtype"], step["stream"]) =
            (json!("launch"), json!(buffer), json!(dtype.name), self.stream());
        if self.chance(25) {
            (step["grid"], step["loop"]) = (json!(self.random.random_range(0..4)), json!(self.chance(50)));
            step["block"] = json!([3, 32, 100, 1025].choose(&mut self.random));
        }
        Some(step)
    }

    fn copy(&mut self) -> Option<Value> {
        const ANY: &[&str] = &["host", "registered", "pinned", "device", "managed", "heap"];
        let (to, from) = (self.pick(ANY)?, self.pick(ANY)?);
        let ((to, room), (from, held)) = (self.inside(&to, 1), self.inside(&from, 1));
        let (bytes, stream) = (room.min(held) + usize::from(self.chance(6)), self.stream());
        let direction =
            self.chance(5).then(|| ["host_to_device", "device_to_host", "device_to_device"].choose(&mut self.random));
        Some(
            json!({"op": "copy", "to": to, "from": from, "bytes": bytes, "async": !stream.is_null(), "stream": stream, "direction": direction}),
        )
    }

    fn step(&mut self) -> Option<Value> {
        const VISIBLE: &[&str] = &["host", "registered", "pinned", "managed"];
        Some(match self.random.random_range(0..20) {
            0..6 => self.launch()?,
            6..10 => self.copy()?,
            10..13 => json!({"op": "read", "from": self.pick(VISIBLE)?.name, "len": 8}),
            13 => {
                let block = self.pick(VISIBLE)?;
                json!({"op": "write", "to": block.name, "values": [self.number(block.dtype), self.number(block.dtype)]})
            }
            14 => {
                let block = self.pick(&["host", "registered", "pinned", "device", "managed"])?;
                json!({"op": "memset", "to": self.inside(&block, 1).0, "value": self.random.random::<u8>()})
            }
            15 => json!({"op": "sync", "stream": self.stream()}),
            16 => {
                json!({"op": "prefetch", "pointer": self.pick(&["managed", "device"])?.name, "to": (["host", "device"].choose(&mut self.random))})
            }
            17 if self.chance(50) => {
                let (block, deallocator) =
                    (self.pick(&["pinned", "device", "managed"])?, *["pinned", "device"].choose(&mut self.random)?);
                if (deallocator == "pinned") == (block.space == "pinned") {
                    self.blocks.retain(|other| other.name != block.name);
                }
                json!({"op": "free", "pointer": block.name, "as": deallocator})
            }
            17 => {
                json!({"op": (["register", "unregister"].choose(&mut self.random)), "pointer": self.pick(&["pinned", "device", "managed"])?.name})
            }
            // Makes a wait that the model wrongly counts on show as a wrong value.
            _ => json!({"op": "launch", "kernel": "delay", "ms": 2, "stream": self.stream()}),
        })
    }
}

pub fn scenario(seed: u64) -> Value {
    let steps = vec![
        json!({"op": "stream", "name": "blocking"}),
        json!({"op": "stream", "name": "apart", "blocking": false}),
        json!({"op": "alloc", "name": "table", "space": "device", "dtype": "ptr", "len": 1}),
    ];
    let mut writer = Writer { random: StdRng::seed_from_u64(seed), blocks: Vec::new(), steps };
    (0..5).for_each(|_| writer.allocate(DTYPES[seed as usize % DTYPES.len()]));
    let careful_percent = *[0, 30, 90].choose(&mut writer.random).unwrap();
    for _ in 0..20 {
        let step = writer.step();
        writer.steps.extend(step);
        if writer.chance(careful_percent) {
            writer.steps.push(json!({"op": "sync"}));
        }
    }
    writer.steps.push(json!({"op": "sync"}));
    for Block { name, dtype, len, space } in writer.blocks {
        let (len, out) = (len.min(300), format!("{name}_out"));
        writer.steps.push(json!({"op": "alloc", "name": out, "space": "host", "dtype": dtype.name, "len": len}));
        writer.steps.push(json!({"op": "copy", "to": out, "from": name}));
        writer.steps.push(json!({"op": "read", "from": out}));
        writer.steps.extend((space == "heap").then(|| json!({"op": "free", "pointer": name})));
    }
    json!({"steps": writer.steps})
}

/// The same, with one of the catalogue's faults among its steps.
fn with_fault(seed: u64) -> Value {
    let mut scenario = scenario(seed);
    let (space, buffer) = [("device", "null"), ("device", "victim+1"), ("host", "victim")][seed as usize % 3];
    let stream = [None, Some("blocking"), Some("apart")][seed as usize / 3 % 3];
    let steps = scenario["steps"].as_array_mut().unwrap();
    let middle = steps.len() / 2;
    let fault = [
        json!({"op": "alloc", "name": "victim", "space": space, "dtype": "i32", "len": 4}),
        json!({"op": "launch", "kernel": "write", "buffer": buffer, "dtype": "i32", "value": 1, "stream": stream}),
    ];
    steps.splice(middle..middle, fault);
    scenario
}

/// The same, with a delay before all the work that is queued.
fn slowed(seed: u64) -> Value {
    let mut steps = Vec::new();
    for step in scenario(seed)["steps"].as_array().unwrap() {
        if ["launch", "copy", "memset"].iter().any(|op| step["op"] == *op) {
            steps.push(json!({"op": "launch", "kernel": "delay", "ms": 20, "stream": step["stream"]}));
        }
        steps.push(step.clone());
    }
    json!({"steps": steps})
}

struct Case {
    scenario: Value,
    predicted: Value,
}

impl Case {
    fn new(server: &Server, scenario: Value) -> Self {
        Self { predicted: server.post("/scenarios?predict=true", scenario.clone()).ok(), scenario }
    }

    fn leaves_nothing_behind(&self) -> bool {
        let text = self.predicted["steps"].to_string();
        !["_ADDRESS", "SIG", "not_run", "undefined"].iter().any(|word| text.contains(word))
    }
}

/// Holds each case to a GPU, with `batch` of them to a runner. Gives the tally of typical values.
fn hold_to_gpu(server: &Server, cases: &[Case], batch: usize) -> Typical {
    let (mut failures, mut tally) = (Vec::new(), Typical::default());
    for batch in cases.chunks(batch) {
        let steps: Value = batch.iter().flat_map(|case| case.scenario["steps"].as_array().unwrap().clone()).collect();
        let live = on_gpu().then(|| server.post("/scenarios", json!({"steps": steps})).ok());
        let mut live = live.as_ref().map(|report| report["steps"].as_array().unwrap().iter());
        for Case { scenario, predicted } in batch {
            let count = predicted["steps"].as_array().unwrap().len();
            let own = live.as_mut().map(|steps| json!({"steps": steps.take(count).collect::<Vec<_>>()}));
            let observed = h100::observation(&scenario.to_string(), own.as_ref(), predicted);
            failures.extend(disagreement(predicted, &observed).map(|difference| format!("{difference}\n{scenario}")));
            let Typical { claimed, held } = typical(predicted, &observed);
            tally = Typical { claimed: tally.claimed + claimed, held: tally.held + held };
        }
    }
    assert!(failures.is_empty(), "{} of {} differ:\n{}", failures.len(), cases.len(), failures.join("\n"));
    println!("{} of {} typical values held", tally.held, tally.claimed);
    tally
}

#[test]
fn random_scenarios_do_what_the_model_says() {
    let server = Server::start();
    let all = (0..).map(|seed| Case::new(&server, scenario(seed)));
    let cases: Vec<Case> = all.filter(Case::leaves_nothing_behind).take(QUIET_SCENARIOS).collect();

    let all_reads = cases.iter().flat_map(|case| reads(&case.predicted).as_array().unwrap().clone());
    let values: Vec<Value> = all_reads.flat_map(|read| read.as_array().unwrap().clone()).collect();
    let known = values.iter().filter(|value| !value.is_null()).count();
    assert!(known > values.len() / 2, "the model claims only {known} of {} values", values.len());
    let races = |case: &&Case| column(&case.predicted, "findings", "kind").contains(&json!("missing_sync"));
    assert!(cases.iter().filter(races).count() > 50);

    // A kernel that overtakes a `bind` may fault, which would spoil the cases after it in the same runner.
    let is_certain = |case: &Case| column(&case.predicted, "steps", "uncertain").iter().all(Value::is_null);
    let (certain, uncertain): (Vec<Case>, Vec<Case>) = cases.into_iter().partition(is_certain);
    hold_to_gpu(&server, &certain, SCENARIOS_A_RUNNER);
    hold_to_gpu(&server, &uncertain, 1);
}

/// A runner pauses after each step, to report it, so only slow work is sure to lose a race with the host.
#[test]
fn typical_values_are_seen_when_the_gpu_is_slow() {
    let server = Server::start();
    let is_compared = |step: &Value| step["typical"].is_array() && step["uncertain"].is_null();
    let has_typical = |case: &Case| case.predicted["steps"].as_array().unwrap().iter().any(is_compared);
    let all = (0..).map(|seed| Case::new(&server, slowed(seed)));
    let cases: Vec<Case> = all.filter(Case::leaves_nothing_behind).filter(has_typical).take(SLOW_SCENARIOS).collect();
    let Typical { claimed, held } = hold_to_gpu(&server, &cases, 1);
    assert!(claimed > 100 && held * 10 >= claimed * 9, "{held} of {claimed}");
}

#[test]
fn so_do_those_that_may_fault() {
    let server = Server::start();
    let planted: Vec<Case> = (0..FAULTING_SCENARIOS as u64).map(|seed| Case::new(&server, with_fault(seed))).collect();
    let faults =
        |case: &&Case| column(&case.predicted, "steps", "status").iter().any(|it| it.to_string().contains("_ADDRESS"));
    assert!(planted.iter().filter(faults).count() > FAULTING_SCENARIOS * 3 / 4);
    hold_to_gpu(&server, &planted, 1);

    let all = (0..).map(|seed| Case::new(&server, scenario(seed)));
    let risky: Vec<Case> = all.filter(|case| !case.leaves_nothing_behind()).take(FAULTING_SCENARIOS).collect();
    hold_to_gpu(&server, &risky, 1);
}
