//! Running a whole program.

use std::collections::BTreeMap;

use axum::extract::{FromRequest, Request};
use axum::response::Response;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{self, Charged, Query, Whole};
use super::offload::long_json;
use super::problem::Problem;
use super::program_report::ProgramReport;
use super::scenarios::RunQuery;
use super::{Result, Routes, Shared, State};
use crate::document::{self, Error, Object, Text};
use crate::runner::Input;
use crate::toolchain::program::{SourceFile, Sources};

const MOST_BODY_BYTES: u64 = 8 << 20;
const MOST_ARGS: usize = 1024;
const DEFAULT_NAME: &str = "main.cu";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(run_program))
}

#[derive(Default, Deserialize, ToSchema)]
#[schema(example = json!({"source": "#include <cstdio>\nint main() { puts(\"hello\"); }"}))]
struct Program {
    /// CUDA C++.
    source: String,
    /// The name of `source`, `main.cu` by default.
    name: Option<String>,
    /// Headers, data, or further sources to link: the text of each, by its relative name.
    files: Option<BTreeMap<String, String>>,
    /// What follows the program's name in `argv`.
    #[schema(value_type = Option<Vec<String>>)]
    args: Option<Vec<Text>>,
    #[schema(value_type = Option<String>)]
    stdin: Option<Text>,
    /// For nvcc, from an allow-list.
    options: Option<Vec<String>>,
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
        Ok(Self(Whole::read_within(app, request, (MOST_BODY_BYTES, "for a program")).await?))
    }
}

/// Run a whole CUDA program
///
/// nvcc builds it. It runs on the emulator, which names its memory mistakes by line, and where there is a GPU on that
/// too. The body is the C++ itself, or JSON if it starts with `{`. The answer is 200 whatever the program did. The
/// server needs `--allow-programs`.
#[utoipa::path(post, path = "/programs", tag = "programs", params(RunQuery),
    request_body(content((String = "text/plain"), (Program = "application/json"))),
    responses((status = 200, description = "What it did, its mistakes, and how to fix them.", body = ProgramReport))
)]
async fn run_program(
    app: State,
    charge: Charged,
    Query(query): Query<RunQuery>,
    ProgramText(body): ProgramText,
) -> Result<Response> {
    let read = Box::new(move || read(body));
    let report = app.service.programs.run(&charge, read, query.into()).await?;
    // Only formatting it shows how long it is.
    long_json((&app, &charge), usize::MAX, || ProgramReport::from(report)).await
}

fn read(body: Whole) -> Result<Input, Error> {
    let text = document::decode_source(&body.bytes)?;
    let program = match text.trim_start().starts_with('{') {
        true => Object::parse(&text)?.read()?,
        false => Program { source: text.into_owned(), ..Program::default() },
    };
    if program.source.trim().is_empty() {
        return Err(Error::invalid(
            "source",
            "it is empty; send the program's text, as with curl --data-binary @main.cu",
        ));
    }
    let args = Vec::from_iter(program.args.into_iter().flatten().map(String::from));
    if args.len() > MOST_ARGS {
        return Err(Error::invalid("args", format!("{} is over the limit of {MOST_ARGS} arguments", args.len())));
    }
    if let Some(index) = args.iter().position(|arg| arg.contains('\0')) {
        return Err(Error::invalid(format!("args[{index}]"), "an argument cannot hold a NUL character"));
    }
    let main = (program.name.unwrap_or_else(|| DEFAULT_NAME.into()), program.source);
    let files =
        [main].into_iter().chain(program.files.unwrap_or_default()).map(|(name, text)| SourceFile { name, text });
    let sources = Sources::new(files.collect(), program.options.unwrap_or_default())?;
    Ok(Input { sources, args, stdin: program.stdin.map(String::from).unwrap_or_default() })
}
