//! The order of calls: a wait, an event's record, and fetching an old error.

use crate::patch::calls::{Call, checked};
use crate::patch::edit::{self, Edit};
use crate::patch::names::{self, Variable, is_same};
use crate::patch::syntax::{Node, Program};
use crate::program::Line;

pub fn wait<'a>(program: &'a Program<'a>, here: Line, stack: &[Line], work: Line) -> Option<Vec<Vec<Edit>>> {
    let queued = program.statements_at(work).pop();
    let function = queued.and_then(Node::function);
    // The wait goes in the function that queued the work, if the way here leads through that.
    let mut frames = [here].into_iter().chain(stack.iter().copied()).map(|line| program.statements_at(line));
    let in_same_function = frames.find(|it| it.first().is_some_and(|it| it.function() == function));
    let mut statements = in_same_function.unwrap_or_else(|| program.statements_at(here));
    // On the work's own line, it is what follows the work that comes too early.
    let launch = Call::at(program, work).find(|call| call.is_launch() || call.is_of_runtime());
    statements.sort_by_key(|&it| here == work && launch.as_ref().is_some_and(|call| !call.node.precedes(it)));
    let statement = *statements.first()?;
    if launch.as_ref().is_some_and(|first| Call::within(statement).any(|second| share_work(first, &second))) {
        return None;
    }

    let name = function.and_then(names::function_name);
    let queues = |code: Node| {
        queued.is_some_and(|it| code.contains(it)) || Call::within(code).any(|call| Some(call.name()) == name)
    };
    let anchor =
        statement.enclosing().take_while(|&it| !queues(it)).filter(|it| it.is_loop()).last().unwrap_or(statement);
    let stream = launch.as_ref().and_then(Call::stream);
    // Any other expression, such as `streams[i]`, may mean another stream here.
    let stream =
        stream.filter(|&it| Variable::of(it).is_some_and(|own| Variable::named(it.text(), anchor) == Some(own)));
    let waits = [
        launch.and_then(|launch| between_streams(&launch, statement)),
        stream.map(|stream| format!("cudaStreamSynchronize({})", stream.text())),
        Some("cudaDeviceSynchronize()".into()),
    ];
    Some(waits.into_iter().flatten().map(|wait| edit::before(anchor, checked(wait, anchor))).collect())
}

/// Two launches of one kernel on one array, with other sizes or offsets, are meant to keep apart and not to take turns.
fn share_work(first: &Call, second: &Call) -> bool {
    let pairs = || first.arguments.iter().copied().zip(second.arguments.iter().copied());
    let is_same_array = |(one, other)| is_same(one, other) && Variable::of(one).is_some_and(|it| it.depth() > 0);
    first.is_launch()
        && first.name() == second.name()
        && pairs().any(is_same_array)
        && pairs().any(|(one, other)| !is_same(one, other))
}

/// If the program records an event after the work, the other stream can wait for that, and the host need not.
fn between_streams(work: &Call, statement: Node) -> Option<String> {
    let (first, second) = (work.stream()?, Call::within(statement).find_map(|call| call.stream())?);
    let is_record =
        |call: &Call| call.name() == "cudaEventRecord" && call.stream().is_some_and(|it| is_same(it, first));
    let mut records = Call::within(statement.function()?).filter(is_record);
    let record = records.find(|call| work.node.precedes(call.node) && call.node.precedes(statement))?;
    Some(format!("cudaStreamWaitEvent({}, {}, 0)", second.text(), record.argument(0)?.text()))
}

pub fn for_event<'a>(program: &'a Program<'a>, here: Line) -> Option<Vec<Edit>> {
    let call = Call::at(program, here).find(|call| call.name() == "cudaEventElapsedTime")?;
    let wait = format!("cudaEventSynchronize({})", call.argument(2)?.text());
    Some(edit::before(call.node.statement()?, checked(wait, call.node)))
}

pub fn record_event<'a>(program: &'a Program<'a>, here: Line, work: Line) -> Option<Vec<Edit>> {
    let event = Call::at(program, here).find_map(|call| match call.name() {
        "cudaStreamWaitEvent" => call.argument(1),
        "cudaEventSynchronize" => call.argument(0),
        _ => None,
    })?;
    let work = Call::at(program, work).find(|call| call.is_launch() || call.is_of_runtime())?;
    let stream = work.stream().map_or(String::new(), |it| format!(", {}", it.text()));
    Some(edit::after(work.node.statement()?, checked(format!("cudaEventRecord({}{stream})", event.text()), work.node)))
}

pub fn clear_error<'a>(program: &'a Program<'a>, failed: Line) -> Option<Vec<Edit>> {
    let call = Call::at(program, failed).find(Call::is_of_runtime)?;
    let statement = call.node.statement()?;
    // The failure is dealt with in the `if` that makes the call, or in the next one, which tests its status.
    let tests_status =
        |next: &Node| next.is("if_statement") && next.field("condition").is_some_and(|it| it.mentions("cudaSuccess"));
    let branch = if statement.field("condition").is_some() {
        statement
    } else {
        statement.later_siblings().next().filter(tests_status)?
    };
    let handler = match branch.field("condition")?.bare().operator() {
        "==" | "!" if !branch.field("condition")?.text().contains("cudaError") => {
            branch.field("alternative").and_then(|it| it.children().next())
        }
        _ => branch.field("consequence").or(branch.field("body")),
    };
    let fetch = String::from("cudaGetLastError();");
    Some(match handler.and_then(|it| it.statements().first().copied()) {
        Some(first) => edit::before(first, fetch),
        None => edit::after(branch, fetch),
    })
}
