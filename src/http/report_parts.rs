//! What the reports of scenarios and of programs have in common on the wire: the parts of a finding, traffic, a
//! compiler's messages with their places, and the diagram's state.

use serde::Serialize;
use utoipa::ToSchema;

use crate::document::{Outline, Span};
use crate::emulator::{Request, Side};
use crate::explain::by_name::schema_by_name;
use crate::explain::{self, Certainty, FindingKind, HintKind, RaceSides, Severity, TrafficRow, explain_compiled};
use crate::rules::{Space, Type};
use crate::scenario::Outcome;
use crate::toolchain::{self, program};

schema_by_name!(FindingKind, "FindingKind");
schema_by_name!(HintKind, "HintKind");
schema_by_name!(Severity, "Severity");
schema_by_name!(Outcome, "Outcome");

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Evidence {
    Observed,
    Predicted,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Checked {
    All,
    Part,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, ToSchema)]
pub struct Traffic {
    kernel: String,
    file: String,
    line: u32,
    /// `global` or `shared`.
    space: String,
    /// `load`, `store` or `atomic`.
    access: String,
    /// Warp-wide instructions.
    requests: u64,
    /// Sectors of 32 bytes for global memory, and wavefronts for shared.
    transactions: u64,
    /// The fewest that those bytes allow.
    ideal: u64,
    /// Only where much is wasted: the pattern seen, and its usual cure.
    advice: Option<String>,
    /// Only with `advice`: that line of the source, unless it is over 400 bytes.
    text: Option<String>,
    /// With `?state=true`: the request that wasted most, or the first if none wasted any.
    warp: Option<WarpRequest>,
}

#[derive(Serialize, ToSchema)]
struct WarpRequest {
    element_bytes: u32,
    /// For each of the 32 lanes: its byte within the allocation or the shared array, or null if it took no part.
    offsets: Vec<Option<i64>>,
    transactions: u32,
    ideal: u32,
}

#[derive(Serialize, ToSchema)]
pub struct Race {
    /// What both touch, in words.
    place: String,
    /// The finding's own, and then the other.
    accesses: Vec<RacingAccess>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, ToSchema)]
struct RacingAccess {
    /// `load`, `store` or `atomic`.
    access: String,
    thread: Vec<u32>,
    block: Vec<u32>,
    /// Absent, with `line`, if the place is not known.
    file: Option<String>,
    line: Option<u32>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, ToSchema)]
pub struct Related {
    file: String,
    line: u32,
    label: String,
    /// That line of the source, unless it is over 400 bytes.
    text: Option<String>,
}

/// Where its kernels were checked: `gpu` if any launch was, as long ones are where there is a GPU.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum CheckedOn {
    Emulator,
    Gpu,
}

impl CheckedOn {
    pub fn new(has_used_gpu: bool) -> Self {
        if has_used_gpu { Self::Gpu } else { Self::Emulator }
    }
}

impl Checked {
    pub fn new(is_whole: bool) -> Self {
        if is_whole { Self::All } else { Self::Part }
    }
}

impl From<Request> for WarpRequest {
    fn from(Request { active, offsets, element_bytes, transactions, ideal, .. }: Request) -> Self {
        let offsets = (0..).zip(offsets).map(|(lane, offset)| (active >> lane & 1 == 1).then_some(offset)).collect();
        Self { element_bytes, offsets, transactions, ideal }
    }
}

impl Race {
    /// `locate` gives the file and the line for one of the emulator's lines.
    pub fn new(race: RaceSides, locate: impl Fn(u32) -> (Option<String>, Option<u32>)) -> Self {
        let access = |Side { thread, line, verb }| {
            let (file, line) = locate(line);
            RacingAccess {
                access: verb.to_string(),
                thread: thread.index.into(),
                block: thread.block.into(),
                file,
                line,
            }
        };
        Self { place: race.place, accesses: race.sides.map(access).into() }
    }
}

/// Those of one source file.
pub struct Lines<'a> {
    pub file: &'a str,
    lines: Vec<&'a str>,
}

impl<'a> Lines<'a> {
    pub fn new(file: &'a str, text: &'a str) -> Self {
        Self { file, lines: crate::document::lines(text.trim_start_matches('\u{feff}')).collect() }
    }

    pub fn quote(&self, line: u32) -> Option<String> {
        const MAX_BYTES: usize = 400;
        let text = self.lines.get(line.checked_sub(1)? as usize)?;
        (text.len() <= MAX_BYTES).then(|| text.trim_end().to_owned())
    }

    pub fn related(&self, line: u32, label: String) -> Related {
        Related { file: self.file.into(), line, label, text: self.quote(line) }
    }

    pub fn traffic(&self, row: TrafficRow) -> Traffic {
        let TrafficRow { kernel, line, space, access, requests, transactions, ideal, advice, worst } = row;
        let text = advice.as_ref().and_then(|_| self.quote(line));
        let (file, warp) = (self.file.into(), worst.map(WarpRequest::from));
        Traffic { kernel, file, line, space, access, requests, transactions, ideal, advice, text, warp }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct CompilerMessage {
    /// `source.cu` for a scenario's `source`.
    file: String,
    /// From 1. Null for a message about no place in the file.
    line: Option<u32>,
    column: Option<u32>,
    /// `error` or `warning`.
    severity: String,
    message: String,
    /// That line of the file, unless it is over 400 bytes.
    text: Option<String>,
    /// This and the rest are only for a program's mistake about memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<FindingKind>,
    /// What the message means, in plain words.
    #[serde(skip_serializing_if = "Option::is_none")]
    explanation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

/// Where one line of a scenario's `source` is written in the submitted text.
#[derive(Debug, Serialize, ToSchema)]
pub struct SourceSpan {
    /// From 1.
    line: u32,
    /// In characters from 0: where it starts on that line, and where it ends. The space around it is left out.
    #[schema(value_type = Vec<u32>, min_items = 2, max_items = 2)]
    columns: [u32; 2],
}

impl SourceSpan {
    pub fn all(outline: &Outline) -> Vec<Self> {
        let convert = |Span { line, columns }: &Span| Self { line: *line, columns: [columns.start, columns.end] };
        outline.text_spans.iter().map(convert).collect()
    }
}

/// The first error, and the first explanation of one.
pub fn summarize(messages: &[CompilerMessage]) -> String {
    let errors = Vec::from_iter(messages.iter().filter(|message| message.severity == "error"));
    let Some(first) = errors.first() else { return "the program does not compile".into() };
    let mut summary = format!("the program does not compile: {}: {}", first.place(), first.message);
    if errors.len() > 1 {
        summary += &format!(" (and {} more in `messages`)", errors.len() - 1);
    }
    if let Some((error, explanation)) = errors.iter().find_map(|error| Some((error, error.explanation.as_ref()?))) {
        summary += &format!(". At {}: {explanation}", error.place());
    }
    summary
}

impl CompilerMessage {
    fn place(&self) -> String {
        self.line.map_or_else(|| self.file.clone(), |line| format!("{}:{line}", self.file))
    }
}

impl From<toolchain::Diagnostic> for CompilerMessage {
    fn from(toolchain::Diagnostic { line, column, severity, message, text }: toolchain::Diagnostic) -> Self {
        let file = toolchain::FILE_NAME.into();
        Self { file, line, column, severity, message, text, kind: None, explanation: None, fix: None }
    }
}

impl From<program::CompilerMessage> for CompilerMessage {
    fn from(said: program::CompilerMessage) -> Self {
        let program::CompilerMessage { file, line, column, severity, message, text, mistake } = said;
        let (kind, words) = mistake.as_ref().map(explain_compiled).map(|(kind, _, words)| (kind, words)).unzip();
        let (explanation, fix) = words.map(|words| (words.message, words.fix)).unzip();
        Self { file, line, column, severity, message, text, kind, explanation, fix }
    }
}

schema_by_name!(Certainty, "Certainty");

/// What the model takes memory to hold. It is never an observation.
#[derive(Serialize, ToSchema)]
pub struct MemoryState {
    variables: Vec<VariableState>,
    /// The latest 32.
    allocations: Vec<AllocationState>,
}

#[derive(Serialize, ToSchema)]
struct VariableState {
    name: String,
    /// Null when it is not known.
    target: Option<Place>,
}

#[derive(Serialize, ToSchema)]
struct Place {
    /// Null for the null pointer.
    allocation: Option<usize>,
    offset: i64,
}

#[derive(Serialize, ToSchema)]
struct AllocationState {
    id: usize,
    name: String,
    space: Space,
    dtype: Option<Type>,
    bytes: i64,
    len: u64,
    /// A `__device__`, `__constant__` or `__managed__` variable.
    is_symbol: bool,
    /// Only for a `__constant__` one.
    #[serde(skip_serializing_if = "Option::is_none")]
    is_constant: Option<bool>,
    freed: bool,
    registered: bool,
    /// Queued work may still touch it.
    pending: bool,
    /// The first 16 elements, as they will be once the queued work has ended.
    values: Vec<ValueState>,
}

#[derive(Serialize, ToSchema)]
struct ValueState {
    text: Option<String>,
    certainty: Certainty,
    /// Where it points, if it is a known pointer.
    target: Option<Place>,
    /// Only while a write to it is queued: what is usually there until that has run.
    #[serde(skip_serializing_if = "Option::is_none")]
    until_then: Option<EarlierValue>,
}

#[derive(Serialize, ToSchema)]
struct EarlierValue {
    text: Option<String>,
    certainty: Certainty,
}

impl From<explain::MemoryState> for MemoryState {
    fn from(state: explain::MemoryState) -> Self {
        let variable = |(name, place)| VariableState { name, target: known(place) };
        Self {
            variables: state.variables.into_iter().map(variable).collect(),
            allocations: state.allocations.into_iter().map(AllocationState::from).collect(),
        }
    }
}

impl From<explain::AllocationState> for AllocationState {
    fn from(state: explain::AllocationState) -> Self {
        let value = |value: explain::ValueState| ValueState {
            text: value.text,
            certainty: value.certainty,
            target: known(value.target),
            until_then: value.until_then.map(|(text, certainty)| EarlierValue { text, certainty }),
        };
        Self {
            id: state.id,
            name: state.name,
            space: state.space,
            dtype: state.dtype,
            bytes: state.bytes,
            len: state.len,
            is_symbol: state.is_variable,
            is_constant: state.is_constant.then_some(true),
            freed: state.is_freed,
            registered: state.is_registered,
            pending: state.is_pending,
            values: state.values.into_iter().map(value).collect(),
        }
    }
}

fn known(target: Option<explain::Target>) -> Option<Place> {
    target.map(|explain::Target { allocation, offset }| Place { allocation, offset })
}
