//! An update of memory that threads share, written as one atomic.

use crate::patch::calls::Call;
use crate::patch::edit::{self, Edit};
use crate::patch::names::{Variable, is_same, variables_in};
use crate::patch::syntax::{Node, Program};
use crate::program::Line;

pub fn atomic<'a>(program: &'a Program<'a>, line: Line) -> Vec<Vec<Edit>> {
    let branches = program.statements_at(line).into_iter().flat_map(|it| it.enclosing().take(3));
    let extremes = branches.filter(|it| it.is("if_statement")).filter_map(conditional_extreme);
    let updates = program.at(line).into_iter().filter_map(|node| match node.kind() {
        "update_expression" => step(node),
        "assignment_expression" if is_unused(node) => assignment(node),
        _ => None,
    });
    extremes.chain(updates).map(|edit| vec![edit]).collect()
}

/// `x++` and its like. An atomic gives the old value, as the postfix forms do.
fn step(update: Node) -> Option<Edit> {
    let target = update.field("argument")?;
    let (call, sign) = match update.operator() {
        "++" => (call("atomicAdd", target, "1")?, '+'),
        _ => (subtraction(target, "1", "1")?, '-'),
    };
    let gives_new_value = update.field("operator")?.precedes(target) && !is_unused(update);
    Some(edit::replace(update, if gives_new_value { format!("({call} {sign} 1)") } else { call }))
}

fn assignment(update: Node) -> Option<Edit> {
    let (target, value) = update.operands()?;
    let with = |operator: &str, value: Node| match operator {
        "+" => call("atomicAdd", target, value.text()),
        "-" => subtraction(target, value.text(), &edit::operand(value)),
        "|" => call("atomicOr", target, value.text()),
        "&" => call("atomicAnd", target, value.text()),
        "^" => call("atomicXor", target, value.text()),
        "max" => call("atomicMax", target, value.text()),
        "min" => call("atomicMin", target, value.text()),
        _ => None,
    };
    let other = |a, b| [(a, b), (b, a)].into_iter().find(|&(own, _)| is_same(own, target)).map(|(_, other)| other);
    let value = if update.operator() == "=" { value.bare() } else { value };
    let text = match (update.operator().strip_suffix('=')?, Call::of(value), value.operands()) {
        ("", Some(call), _) => with(call.name(), other(call.argument(0)?, call.argument(1)?)?),
        ("", _, Some((left, right))) if is_same(left, target) => with(value.operator(), right),
        ("", _, Some((left, right))) if is_same(right, target) && value.operator() != "-" => {
            with(value.operator(), left)
        }
        ("", ..) => call("atomicAdd", target, rest_of_sum(value, target)?),
        (operator, ..) => with(operator, value),
    };
    Some(edit::replace(update, text?))
}

/// The `a - b` of `x + a - b`.
fn rest_of_sum<'a>(sum: Node<'a>, target: Node) -> Option<&'a str> {
    let left = |node: &Node<'a>| node.field("left").filter(|_| ["+", "-"].contains(&node.operator()));
    let first =
        std::iter::successors(Some(sum), left).last().filter(|&first| first != sum && is_same(first, target))?;
    Some(sum.source()[first.range().end..sum.range().end].trim_start().trim_start_matches('+').trim_start())
}

/// `if (v > x) x = v;` and its like.
fn conditional_extreme(branch: Node) -> Option<Edit> {
    let [statement] = branch.field("consequence")?.statements()[..] else { return None };
    let update =
        statement.children().next().filter(|it| it.operator() == "=" && branch.field("alternative").is_none())?;
    let (target, value) = update.operands()?;
    let condition = branch.field("condition")?.bare();
    let (guard, test) = match condition.operands()? {
        (guard, test) if condition.operator() == "&&" => (format!("if ({}) ", guard.text()), test.bare()),
        _ => (String::new(), condition),
    };
    let (greater, less) = match (test.operator(), test.operands()?) {
        (">" | ">=", (left, right)) | ("<" | "<=", (right, left)) => (left, right),
        _ => return None,
    };
    let is_test_of = |a, b| is_same(greater, a) && is_same(less, b);
    let function =
        if is_test_of(value, target) { "atomicMax" } else { is_test_of(target, value).then_some("atomicMin")? };
    Some(edit::replace(branch, format!("{guard}{};", call(function, target, value.text())?)))
}

/// `atomicSub` takes only 32-bit integers.
fn subtraction(target: Node, value: &str, operand: &str) -> Option<String> {
    let element = variables_in(target).next().and_then(|it| it.base_type());
    match element {
        Some("int" | "unsigned" | "unsigned int") => call("atomicSub", target, value),
        _ => call("atomicAdd", target, &format!("-{}{operand}", if operand.starts_with('-') { " " } else { "" })),
    }
}

/// `None` if the target is the thread's own variable.
fn call(function: &str, target: Node, value: &str) -> Option<String> {
    let target = target.bare();
    let is_own = |it: Variable| {
        let is_pointer = it.layers("pointer_declarator").next().is_some() || (it.is_parameter() && it.depth() > 0);
        let leads_elsewhere =
            (is_pointer && !target.is("identifier")) || it.layers("reference_declarator").next().is_some();
        let may_hold_pointer = target.descendants().any(|it| it.is("field_expression") && !it.text().contains("Idx."));
        !it.is_global() && !it.is_marked("__shared__") && !leads_elsewhere && !may_hold_pointer
    };
    if variables_in(target).next().is_some_and(is_own) {
        return None;
    }
    let pointer = target.field("argument").filter(|_| target.operator() == "*");
    let address = pointer.map_or_else(|| format!("&{}", target.text()), |it| it.text().into());
    Some(format!("{function}({address}, {value})"))
}

fn is_unused(expression: Node) -> bool {
    expression.parent().is_some_and(|it| it.is("expression_statement"))
}
