//! Barriers, put only where every thread of a block comes. A run cannot confirm that, since on its input all threads
//! may happen to take a branch, so a condition that depends on `threadIdx` rules a place out.

use crate::patch::calls::Call;
use crate::patch::edit::{self, Edit};
use crate::patch::names::{self, Variable, variables_in};
use crate::patch::syntax::{Node, Program};
use crate::program::Line;

const BARRIER: &str = "__syncthreads();";
/// Of the statements on one line.
const MAX_STATEMENTS: usize = 8;

pub fn between<'a>(program: &'a Program<'a>, lines: [Line; 2]) -> Vec<Vec<Edit>> {
    let accesses_memory = |it: &Node| !is_barrier(*it) && !it.text().starts_with("__shared__");
    let [first, second] = lines.map(|line| {
        Vec::from_iter(program.statements_at(line).into_iter().filter(accesses_memory).take(MAX_STATEMENTS))
    });
    let mut pairs =
        Vec::from_iter(first.iter().flat_map(|&a| second.iter().filter_map(move |&b| in_one_function(a, b))));
    // A line may hold several statements, and those that use shared memory are the likely ones.
    let is_shared = |node: Node| variables_in(node).any(|it| it.is_marked("__shared__"));
    pairs.sort_by_key(|&(a, b)| (!is_shared(a) || !is_shared(b), a.contains(b) || b.contains(a)));
    pairs.into_iter().flat_map(|(a, b)| separate(a, b)).collect()
}

/// The earlier first. A statement of a function that the other's calls is replaced by that call.
fn in_one_function<'a>(a: Node<'a>, b: Node<'a>) -> Option<(Node<'a>, Node<'a>)> {
    let call_of = |inner: Node, outer: Node<'a>| {
        let name = names::function_name(inner.function()?)?;
        Call::within(outer.function()?).find(|call| call.name() == name)?.node.statement()
    };
    let (a, b) =
        if a.function() == b.function() { (a, b) } else { call_of(a, b).zip(Some(b)).or(Some(a).zip(call_of(b, a)))? };
    Some(if b.precedes(a) { (b, a) } else { (a, b) })
}

fn separate(a: Node, b: Node) -> Vec<Vec<Edit>> {
    let mut candidates = Vec::new();
    let Some(common) = a.enclosing().find(|it| it.contains(b)) else { return candidates };
    if common.is("compound_statement") {
        let stretch = Vec::from_iter(common.children().filter(|it| !it.precedes(a) && !b.precedes(*it)));
        if let ([first, .., last], false) = (&stretch[..], stretch.iter().copied().any(is_barrier)) {
            if is_reached_by_all(common) {
                // As late as can be, so that it follows all of the first stage's accesses.
                candidates.extend([edit::before(*last, BARRIER.into()), edit::after(*first, BARRIER.into())]);
            } else {
                candidates.extend(splittable_branch(*last).and_then(|it| edit::split_branch(it, *last, BARRIER, true)));
            }
        }
    }
    // One round's last accesses race with the next one's first.
    for body in common.enclosing().filter(|it| it.is_loop()).filter_map(|it| it.field("body")) {
        let last = body.statements().pop().filter(|&last| is_reached_by_all(last) && !is_barrier(last));
        candidates.extend(last.map(|last| edit::after(last, BARRIER.into())));
    }
    candidates
}

pub fn split_update<'a>(program: &'a Program<'a>, line: Line) -> Option<Vec<Edit>> {
    let is_update =
        |it: &Node| it.is("assignment_expression") && it.field("left").is_some_and(|it| it.is("subscript_expression"));
    let update = program.at(line).into_iter().find(is_update)?;
    let ((target, value), statement) =
        (update.operands()?, update.parent().filter(|it| it.is("expression_statement"))?);
    let element = variables_in(target).next()?.base_type()?;
    let name = names::fresh_name(&["value", "updated", "next_value"], update)?;
    let (read, write) = match update.operator().strip_suffix('=')? {
        operator if operator.is_empty() || value.is("subscript_expression") => {
            (value.text().to_owned(), edit::replace(value, &name))
        }
        operator => (
            format!("{} {operator} {}", target.text(), edit::operand(value)),
            edit::replace(update, format!("{} = {name}", target.text())),
        ),
    };
    let (anchor, mut reading) = if is_reached_by_all(statement) {
        (statement, vec![format!("{element} {name} = {read};")])
    } else {
        let branch = splittable_branch(statement)
            .filter(|it| it.field("consequence").is_some_and(|it| it.statements() == [statement]))?;
        let condition = branch.field("condition")?.text();
        (branch, vec![format!("{element} {name} = {{}};"), format!("if {condition} {name} = {read};")])
    };
    reading.push(BARRIER.into());
    Some([edit::around(anchor, &reading, &[]), vec![write]].concat())
}

pub fn for_all<'a>(program: &'a Program<'a>, here: Line) -> Option<Vec<Edit>> {
    let barrier = program.statements_at(here).into_iter().find(|&it| is_barrier(it))?;
    let branch = branch_around(barrier)?;
    if barrier.later_siblings().next().is_some() {
        let branch = splittable_branch(barrier)?;
        return match branch.field("consequence")?.statements()[0] == barrier {
            true => Some([vec![edit::remove(barrier)?], edit::before(branch, barrier.text().into())].concat()),
            false => edit::split_branch(branch, barrier, barrier.text(), false),
        };
    }
    let outer = |inner: &Node<'a>| branch_around(*inner).filter(|_| inner.later_siblings().next().is_none());
    let branch = std::iter::successors(Some(branch), outer).find(|&it| is_reached_by_all(it))?;
    edit::move_after(barrier, barrier.text(), branch)
}

/// The `if`, with no `else`, whose body a statement is directly in.
fn branch_around(statement: Node) -> Option<Node> {
    let body = statement.parent().filter(|it| it.is("compound_statement")).unwrap_or(statement);
    body.parent().filter(|it| it.is("if_statement") && it.field("alternative").is_none())
}

/// That `if`, if all threads reach it and its condition would be the same when it is tested again.
fn splittable_branch(statement: Node) -> Option<Node> {
    let branch = branch_around(statement).filter(|&it| is_reached_by_all(it))?;
    let condition = branch.field("condition")?;
    let effects =
        ["call_expression", "subscript_expression", "pointer_expression", "update_expression", "assignment_expression"];
    let changes = |it: Variable| {
        it.is_marked("__shared__") || it.uses().any(|name| branch.contains(name) && names::is_assigned(name))
    };
    (!condition.descendants().any(|it| effects.contains(&it.kind())) && !variables_in(condition).any(changes))
        .then_some(branch)
}

fn is_reached_by_all(statement: Node) -> bool {
    let differs = |part: Node| ["threadIdx", "thread_rank"].contains(&part.text());
    let conditions = statement.enclosing().skip(1).filter_map(|outer| outer.field("condition"));
    !conditions.flat_map(names::parts_of_origins).any(differs)
}

fn is_barrier(statement: Node) -> bool {
    let call = statement.children().next().filter(|_| statement.is("expression_statement")).and_then(Call::of);
    call.is_some_and(|call| ["__syncthreads", "sync"].contains(&call.name()))
}

/// Whether threads wait for each other in it: at a barrier, a shuffle or a vote, or in a function that it calls.
pub fn has_meeting(code: Node) -> bool {
    let is_meeting = |call: Call| ["sync", "shfl", "reduce"].iter().any(|word| call.name().contains(word));
    let called = Vec::from_iter(Call::within(code).map(|call| call.name()));
    let definitions = code.program.nodes().filter(|it| it.is("function_definition"));
    let callees = definitions.filter(|&it| names::function_name(it).is_some_and(|name| called.contains(&name)));
    [code].into_iter().chain(callees).flat_map(Call::within).any(is_meeting)
}
