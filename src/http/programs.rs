//! Running a whole program. The reply is its report, or lines of JSON sent while it runs: its id, its progress, and at
//! last the report.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequest, Path, Request};
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;
use tracing::Instrument;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{self, Caller, Charged, Query, Whole, compute, long_json};
use super::problem::{Code, Problem};
use super::program_report::ProgramReport;
use super::reply::{Json, typed};
use super::{Result, Routes, Shared, State};
use crate::document::{self, Error, Object, Raw, Text};
use crate::explain::FindingKind;
use crate::program::{Known, Silence};
use crate::runner::{Input, Stage};
use crate::service::{self, Admitted, Charge, RunOptions};
use crate::toolchain::program::{DataFile, MAX_DATA_BYTES, SourceFile, Sources, is_code};
use crate::units::Bytes;

/// For a body that is the C++ itself. JSON may bring data too, and has `--max-body`.
const MAX_BARE_BYTES: usize = 8 << 20;
const MAX_ARGS: usize = 1024;
const DEFAULT_NAME: &str = "main.cu";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(run_program)).routes(routes!(stop_program))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ProgramQuery {
    /// Only emulate it, even where there is a GPU.
    predict: Option<bool>,
    /// Add the model's picture of memory to each call, and one warp's addresses to each row of traffic.
    state: Option<bool>,
    /// Answer at once, with lines of JSON: the run's id, then its progress, and last its report or a problem.
    progress: Option<bool>,
    /// Try edits that may cure the findings, and give as diffs those that do. Each costs a build and a run.
    patch: Option<bool>,
}

#[derive(Default, Deserialize, ToSchema)]
#[schema(example = json!({"source": "#include <cstdio>\nint main() { puts(\"hello\"); }"}))]
struct Program<'a> {
    /// CUDA C++.
    source: String,
    /// The name of `source`, `main.cu` by default.
    name: Option<String>,
    /// Headers, data, or further sources to link, each by its relative name.
    #[serde(borrow)]
    #[schema(value_type = Option<BTreeMap<String, Contents>>)]
    files: Option<BTreeMap<String, Raw<'a>>>,
    /// What follows the program's name in `argv`.
    #[schema(value_type = Option<Vec<String>>)]
    args: Option<Vec<Text>>,
    #[serde(borrow)]
    #[schema(value_type = Option<Contents>)]
    stdin: Option<Raw<'a>>,
    /// For nvcc, from an allow-list.
    options: Option<Vec<String>>,
    /// Kinds of finding to silence.
    ignore: Option<Vec<FindingKind>>,
    /// Findings to silence, as an earlier report gave them.
    baseline: Option<Vec<Known>>,
}

/// Text, which the program gets as UTF-8, or any bytes as base64.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used; `bytes_of` reads one with no copy")]
enum Contents {
    Text(String),
    Bytes { base64: String },
}

struct ProgramText(Whole);

impl FromRequest<Shared> for ProgramText {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Shared) -> Result<Self> {
        app.service.programs.check_allowed()?;
        let label = extract::media_type(request.headers());
        let is_text = label.starts_with("text/") || extract::is_json_type(&label);
        if !is_text && !extract::is_default_type(&label) && label != super::upload::RAW {
            return Err(extract::unsupported_type(&label, "C++ as text/plain, or application/json"));
        }
        let body = Whole::read_within(app, request, (app.limits.max_body, "(--max-body)")).await?;
        // Blank space, a byte-order mark and UTF-16's zeros may come before JSON's brace.
        let first = body.bytes.iter().take(1024).find(|byte| byte.is_ascii_graphic());
        if body.bytes.len() > MAX_BARE_BYTES && first != Some(&b'{') {
            return Err(Code::BodyTooLarge.because(format!(
                "the body has {} bytes, and the limit is {MAX_BARE_BYTES} for a program's text; send data in `files`",
                body.bytes.len()
            )));
        }
        Ok(Self(body))
    }
}

/// Run a whole CUDA program
///
/// nvcc builds it. It runs on the emulator, which names its memory mistakes by line, and where there is a GPU on that
/// too. The body is the C++ itself, or JSON if it starts with `{`. The answer is 200 whatever the program did. The
/// server needs `--allow-programs`.
#[utoipa::path(post, path = "/programs", tag = "programs", params(ProgramQuery),
    request_body(content((String = "text/plain"), (Program = "application/json"))),
    responses((status = 200, description = "What it did, its mistakes, and how to fix them.",
        content((ProgramReport = "application/json"), (ProgramEvent = "application/x-ndjson"))))
)]
async fn run_program(
    app: State,
    charge: Charged,
    Query(query): Query<ProgramQuery>,
    ProgramText(body): ProgramText,
) -> Result<Response> {
    let admitted = app.service.programs.admit(&charge, Box::new(move || read(body))).await?;
    if query.progress == Some(true) {
        return Ok(reply_in_lines(app.0, charge.0, admitted, query));
    }
    let report = report(&app, &charge, admitted, query).await?;
    // Only formatting it shows how long it is.
    long_json((&app, &charge), usize::MAX, || ProgramReport::from(report)).await
}

async fn report(
    app: &Shared,
    charge: &Charge,
    admitted: Admitted,
    query: ProgramQuery,
) -> Result<service::ProgramReport> {
    let options = RunOptions { predict: query.predict.unwrap_or(false), with_state: query.state.unwrap_or(false) };
    let mut report = app.service.programs.run(charge, &admitted, options).await?;
    if query.patch == Some(true) {
        app.service.programs.add_patches(charge, &admitted, options, &mut report).await;
    }
    Ok(report)
}

/// Stop a run of your own
///
/// The id is on the first line of the reply to `POST /programs?progress=true`. That reply then ends with a report of
/// what was found so far, or with the problem `stopped` if the program had not begun to run.
#[utoipa::path(delete, path = "/programs/runs/{id}", tag = "programs",
    responses((status = 204, description = "It is being stopped, or no run of yours by this id is under way."))
)]
async fn stop_program(app: State, caller: Caller, Path(id): Path<String>) -> StatusCode {
    app.service.programs.stop(caller.0, id);
    StatusCode::NO_CONTENT
}

fn read(body: Whole) -> Result<Input, Error> {
    let text = document::decode_source(&body.bytes)?;
    let program = match text.trim_start().starts_with('{') {
        true => Object::parse(&text)?.read()?,
        false => Program { source: text.to_string(), ..Program::default() },
    };
    if program.source.trim().is_empty() {
        return Err(Error::invalid(
            "source",
            "it is empty; send the program's text, as with curl --data-binary @main.cu",
        ));
    }
    let args = Vec::from_iter(program.args.into_iter().flatten().map(String::from));
    if args.len() > MAX_ARGS {
        return Err(Error::invalid("args", format!("{} is over the limit of {MAX_ARGS} arguments", args.len())));
    }
    if let Some(index) = args.iter().position(|arg| arg.contains('\0')) {
        return Err(Error::invalid(format!("args[{index}]"), "an argument cannot hold a NUL character"));
    }
    // Decoding has replaced any byte that is not UTF-8. That is harmless in a comment, but not in data.
    let is_damaged = matches!(text, Cow::Owned(_)) && document::decode(&body.bytes).is_err();
    let read = |field: &str, contents: Raw, is_code: bool| {
        if is_damaged && !is_code && contents.0.contains(char::REPLACEMENT_CHARACTER) {
            return Err(Error::invalid(field, r#"it is not UTF-8; send its bytes as {"base64": "…"}"#));
        }
        bytes_of(contents).map_err(|error| error.within(field))
    };
    let mut files = Vec::new();
    for (name, contents) in program.files.unwrap_or_default() {
        let bytes = read(&format!("files.{}", document::excerpt(&name)), contents, is_code(&name))?;
        files.push(DataFile { name, bytes });
    }
    let stdin = program.stdin.map(|contents| read("stdin", contents, false)).transpose()?.unwrap_or_default();
    let bytes = (stdin.len() + files.iter().map(|file| file.bytes.len()).sum::<usize>()) as u64;
    if bytes > MAX_DATA_BYTES {
        let why = format!("with `stdin` they come to {bytes} bytes, over the limit of {}", Bytes(MAX_DATA_BYTES));
        return Err(Error::invalid("files", why));
    }
    let source = program.source.as_str().into();
    let main = SourceFile { name: program.name.unwrap_or_else(|| DEFAULT_NAME.into()), text: program.source };
    let sources = Sources::among(main, &files, program.options.unwrap_or_default())?;
    let baseline = program.baseline.into_iter().flatten().collect();
    let silence = Silence { kinds: program.ignore.unwrap_or_default(), baseline };
    Ok(Input { sources, source, files: files.into(), args, stdin: stdin.into(), silence })
}

fn bytes_of(contents: Raw) -> Result<Vec<u8>, Error> {
    #[derive(Deserialize)]
    struct Encoded<'a> {
        #[serde(borrow)]
        base64: Raw<'a>,
    }
    if !contents.0.starts_with('{') {
        let text = contents.read::<Text>().map_err(|_| contents.expected(r#"text, or {"base64": "…"}"#))?;
        return Ok(text.0.into_bytes());
    }
    let Encoded { base64 } = contents.read()?;
    if !base64.0.starts_with('"') {
        return Err(base64.expected("a string").within("base64"));
    }
    document::decode_base64(&base64.unquoted()).map_err(|why| Error::invalid("base64", why))
}

/// A line goes out this often even if nothing has changed, so that no proxy takes the connection for idle.
const PERIOD: Duration = Duration::from_millis(250);

/// One line. The first is `run`, and the last is `report` or `problem`.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProgramEvent {
    /// Its id, for `DELETE /programs/runs/{id}`.
    Run(String),
    Progress(ProgramProgress),
    Report(Box<ProgramReport>),
    /// What would otherwise have been the reply, such as a `compile_error`.
    Problem(Problem),
}

/// Of the emulated run. All but `stage` come once a kernel has run for a moment.
#[serde_with::skip_serializing_none]
#[derive(Default, Serialize, ToSchema)]
pub struct ProgramProgress {
    /// `building`, `waiting`, `running`, or with `?patch=true` at last `patching`.
    stage: &'static str,
    /// That of the latest launch.
    kernel: Option<String>,
    launches: Option<u64>,
    /// Of the latest launch's `blocks`.
    blocks_done: Option<u64>,
    blocks: Option<u64>,
    /// So far, of `--emulator-instructions`.
    instructions: Option<u64>,
}

/// The run is a task of its own, since its limits must be watched even while the client takes nothing.
struct Running {
    last_line: JoinHandle<Vec<u8>>,
    _charge: Charge,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.last_line.abort();
    }
}

fn reply_in_lines(app: Shared, charge: Charge, admitted: Admitted, query: ProgramQuery) -> Response {
    let (first, control) = (line(ProgramEvent::Run(admitted.id.clone())), admitted.control.clone());
    let own_charge = charge.clone();
    let work = async move { run(&app, &own_charge, admitted, query).await.unwrap_or_else(problem) };
    let running = Running { last_line: tokio::spawn(work.in_current_span()), _charge: charge };
    let rest = stream::unfold((running, control, false), async |(mut running, control, has_ended)| {
        if has_ended {
            return None;
        }
        let (line, has_ended) = match tokio::time::timeout(PERIOD, &mut running.last_line).await {
            Ok(last) => (last.unwrap_or_else(|error| problem(Code::Internal.because(error))), true),
            Err(_) => (line(ProgramEvent::Progress(control.stage().into())), false),
        };
        Some((line, (running, control, has_ended)))
    });
    let lines = stream::iter([first]).chain(rest).map(|line| Ok::<_, Infallible>(bytes::Bytes::from(line)));
    let mut response = typed("application/x-ndjson", Body::from_stream(lines));
    // nginx would otherwise hold the lines back.
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

async fn run(app: &Shared, charge: &Charge, admitted: Admitted, query: ProgramQuery) -> Result<Vec<u8>> {
    let report = report(app, charge, admitted, query).await?;
    // Only formatting it shows how long it is.
    let last = compute((app, charge), usize::MAX, || line(ProgramEvent::Report(Box::new(report.into())))).await?;
    charge.keep_only_reply(last.len() as u64)?;
    Ok(last)
}

fn line(event: ProgramEvent) -> Vec<u8> {
    Json(event).to_tight_bytes()
}

fn problem(problem: Problem) -> Vec<u8> {
    line(ProgramEvent::Problem(problem))
}

impl From<Stage> for ProgramProgress {
    fn from(stage: Stage) -> Self {
        match stage {
            Stage::Building => Self { stage: "building", ..Self::default() },
            Stage::Patching => Self { stage: "patching", ..Self::default() },
            Stage::Waiting => Self { stage: "waiting", ..Self::default() },
            Stage::Running(None) => Self { stage: "running", ..Self::default() },
            Stage::Running(Some(progress)) => Self {
                stage: "running",
                kernel: progress.kernel,
                launches: Some(progress.launches),
                blocks_done: Some(progress.blocks_done),
                blocks: Some(progress.blocks),
                instructions: Some(progress.instructions),
            },
        }
    }
}
