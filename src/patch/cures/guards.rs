//! Bounds: a guard for the threads that have no element, and a `<=` that should be `<`.

use super::barriers::has_meeting;
use super::zeroing::has_other_reduction;
use crate::patch::calls::Call;
use crate::patch::edit::{self, Edit};
use crate::patch::names::{self, Variable, variables_in};
use crate::patch::syntax::{Node, Program, is_same_code};
use crate::program::Line;

/// Of the names that could be a bound.
const MAX_BOUNDS: usize = 64;
/// Of the variables that a loaded value is followed through.
const MAX_COPIES: u32 = 3;

/// Each index, and what it must stay under.
type Limits<'a> = Vec<(Node<'a>, String)>;

pub fn guard<'a>(
    program: &'a Program<'a>,
    here: Line,
    array: &str,
    len: u64,
    parameters: &[(String, i64)],
) -> Option<Vec<Vec<Edit>>> {
    let is_of_array = |node: &Node| node.field("argument").is_some_and(|base| is_same_code(base.text(), array));
    let access = program.at(here).into_iter().filter(|node| node.is("subscript_expression")).find(is_of_array)?;
    let (index, len) = (access.field("indices")?.children().next()?, i64::try_from(len).ok()?);
    let mut choices =
        Vec::from_iter(limits(index, len, &bounds(access, parameters)).into_iter().map(|it| (it, Vec::new())));
    if choices.is_empty() {
        let (name, edits) = pass_length(access, len)?;
        choices.push((vec![(index, name)], edits));
    }
    let mut candidates = Vec::new();
    for (limits, passing) in choices {
        let placed = [return_early(access, &limits), load_or_zero(access, &limits), guard_statement(access, &limits)];
        candidates.extend(placed.into_iter().flatten().map(|edits| [edits, passing.clone()].concat()));
    }
    Some(candidates)
}

/// The kernel's parameters and the program's constants, each with its value.
fn bounds(place: Node, parameters: &[(String, i64)]) -> Vec<(String, i64)> {
    let globals = place.program.nodes().filter_map(Variable::declared_by).filter(|it| it.is_global());
    let constants = globals.filter(|it| ["const", "constexpr", "define"].iter().any(|word| it.is_marked(word)));
    let constants = constants.filter_map(|it| Some((it.name.text().to_owned(), names::constant(it.initial_value()?)?)));
    let visible = parameters.iter().filter(|(name, _)| Variable::named(name, place).is_some()).cloned();
    visible.chain(constants).take(MAX_BOUNDS).collect()
}

fn limits<'a>(index: Node<'a>, len: i64, bounds: &[(String, i64)]) -> Vec<Limits<'a>> {
    let times = |factor: i64| bounds.iter().filter(move |(_, value)| value.checked_mul(factor) == Some(len));
    // A bound on the whole of `row * width + column` would let a long row run into the next.
    let by_axis = as_row_and_column(names::definition(index)).into_iter().flat_map(|(row, width, column)| {
        let (_, value) = bounds.iter().find(|(name, _)| name == width.text())?;
        // The width is its own height only if nothing else fits.
        let (height, _) = times(*value).min_by_key(|(name, _)| name == width.text())?;
        Some(vec![(row, height.clone()), (column, width.text().into())])
    });
    let by_axis = Vec::from_iter(by_axis);
    if !by_axis.is_empty() {
        return by_axis;
    }
    // Where several names have the value, one that the kernel has no other use for is likeliest to be the length.
    let mut whole = Vec::from_iter(times(1).map(|(name, _)| name.clone()));
    whole.sort_by_key(|name| Variable::named(name, index).map(|it| (it.is_global(), it.uses().count())));
    let products =
        bounds.iter().filter_map(|(a, value)| Some(format!("{a} * {}", times(*value).min_by_key(|(b, _)| a == b)?.0)));
    Vec::from_iter(whole.into_iter().chain(products).next().map(|bound| vec![(index, bound)]))
}

/// The ways to read `row * width + column`.
fn as_row_and_column(index: Node) -> Vec<(Node, Node, Node)> {
    let Some((a, b)) = index.operands().filter(|_| index.operator() == "+") else { return Vec::new() };
    let mut readings = Vec::new();
    for (product, column) in [(a.bare(), b), (b.bare(), a)] {
        let is_thread_number = product.text().contains("blockIdx") && column.text().starts_with("threadIdx");
        if let Some((x, y)) = product.operands().filter(|_| product.operator() == "*" && !is_thread_number) {
            readings.extend([(x, y, column), (y, x, column)]);
        }
    }
    readings
}

/// Gives the kernel one more parameter, if it has one launch, and the host a variable there that holds the length.
fn pass_length(access: Node, len: i64) -> Option<(String, Vec<Edit>)> {
    let kernel = access.function()?;
    let name = names::function_name(kernel)?;
    let launches = Vec::from_iter(access.program.nodes().filter_map(Call::of).filter(|call| call.name() == name));
    let [launch] = &launches[..] else { return None };
    let mut variables = names::origins(*launch.shape.first()?).into_iter().flat_map(variables_in);
    let length = variables.find(|it| it.initial_value().and_then(names::constant) == Some(len))?;
    let parameter = names::fresh_name(&[length.name.text(), "count"], access)?;
    let edits = vec![
        edit::suffix(*names::parameters(kernel).last()?, format!(", {} {parameter}", length.base_type()?)),
        edit::suffix(*launch.arguments.last()?, format!(", {}", length.name.text())),
    ];
    Some((parameter, edits))
}

fn condition(limits: &Limits, comparison: &str, joint: &str) -> String {
    let side = |index: Node| {
        if ["+", "-", "*"].contains(&index.operator()) { index.text().into() } else { edit::operand(index) }
    };
    Vec::from_iter(limits.iter().map(|(index, bound)| format!("{} {comparison} {bound}", side(*index)))).join(joint)
}

/// For a kernel whose threads each have one element, and never wait for each other.
fn return_early(access: Node, limits: &Limits) -> Option<Vec<Edit>> {
    let kernel = access.function().filter(|it| it.text().contains("__global__") && !has_meeting(*it))?;
    let body = kernel.field("body")?;
    let indices: Option<Vec<_>> = limits.iter().map(|&(index, _)| Variable::of(index)).collect();
    let indices =
        indices.filter(|all| all.iter().all(|it| it.scope() == body && !it.uses().any(names::is_assigned)))?;
    let last = indices.iter().map(|it| it.declaration).max_by_key(|it| it.range().start)?;
    let rest = Vec::from_iter(last.later_siblings());
    // A thread that has no element here may still have one of a longer array, under a guard of its own.
    let has_own_guard = |node: Node| {
        node.operator() == "<"
            && node.field("left").is_some_and(|left| limits.iter().any(|it| names::is_same(it.0, left)))
    };
    let is_one_statement = rest.len() == 1 && rest[0].is("expression_statement");
    if is_one_statement || rest.iter().flat_map(|it| it.descendants()).any(has_own_guard) {
        return None;
    }
    Some(edit::after(last, format!("if ({}) return;", condition(limits, ">=", " || "))))
}

/// For a sum, to which a thread with no element can add nothing and still reach the barriers.
fn load_or_zero(access: Node, limits: &Limits) -> Option<Vec<Edit>> {
    let kernel = access.function().filter(|&it| has_meeting(it))?;
    let is_sum = kernel.descendants().any(|it| it.operator() == "+=" && it.statement().is_some_and(|it| !it.is_loop()))
        && !has_other_reduction(kernel);
    let holder = access.ancestors().find(|it| it.is("init_declarator") || it.is("assignment_expression"))?;
    let value = holder.field("value").or(holder.field("right")).filter(|value| value.contains(access))?;
    let is_kept_in_block = holder
        .field("left")
        .is_none_or(|target| variables_in(target).next().is_some_and(|it| !it.is_parameter() && !it.is_global()));
    let target = holder
        .field("left")
        .or(holder.field("declarator"))
        .and_then(|it| Variable::named(it.descendants().find(|it| it.is("identifier"))?.text(), access));
    let stays_zero = holder.operator() == "+=" || target.is_some_and(|it| zero_adds_nothing(it, MAX_COPIES));
    (is_sum && is_kept_in_block && stays_zero && !value.is("conditional_expression")).then(|| {
        vec![edit::prefix(value, format!("{} ? ", condition(limits, "<", " && "))), edit::suffix(value, " : 0")]
    })
}

/// Whether every use of the variable leaves a zero as one, up to the sum. `x * y` does, but `x - mean` and `expf(x)` do not.
fn zero_adds_nothing(variable: Variable, copies: u32) -> bool {
    variable.uses().all(|name| {
        let mut value = name;
        while let Some(outer) = value.parent() {
            let is_own = |it: Node| it.mentions(variable.name.text());
            let passes_on = match (outer.kind(), outer.operator()) {
                // The first slot ends up with the whole sum, which any formula may then take.
                ("subscript_expression", _) if outer.field("indices").is_some_and(|it| it.text() == "[0]") => {
                    return true;
                }
                ("subscript_expression", _) => value.role() == "argument",
                ("parenthesized_expression" | "cast_expression" | "argument_list", _) | ("binary_expression", "*") => {
                    true
                }
                ("binary_expression", "+" | "-") => outer.children().all(is_own),
                ("call_expression", _) => match Call::of(outer).map(|call| call.name()) {
                    Some("atomicAdd") => return true,
                    name => name.is_some_and(|it| it.starts_with("__shfl") || ["abs", "fabs", "fabsf"].contains(&it)),
                },
                ("assignment_expression", "+=") => return value.role() == "right" || outer.children().all(is_own),
                ("assignment_expression", operator) if value.role() == "left" => {
                    return ["=", "*=", "/="].contains(&operator);
                }
                ("assignment_expression" | "init_declarator", _) => {
                    let name = outer.descendants().find(|it| it.is("identifier"));
                    return name.and_then(|it| Variable::named(it.text(), value)).is_some_and(|copy| {
                        copy == variable || copy.is_parameter() || (copies > 0 && zero_adds_nothing(copy, copies - 1))
                    });
                }
                _ => false,
            };
            if !passes_on {
                return false;
            }
            value = outer;
        }
        false
    })
}

fn guard_statement(access: Node, limits: &Limits) -> Option<Vec<Edit>> {
    let statement = access.statement().filter(|&it| !it.is("declaration") && !it.is_loop() && !has_meeting(it))?;
    let guard = condition(limits, "<", " && ");
    if statement.is("if_statement") && statement.field("alternative").is_none() {
        let test = statement.field("condition")?.children().last()?;
        let is_loose = test.operator() == "||"
            || ["conditional_expression", "assignment_expression", "comma_expression"].contains(&test.kind());
        let (open, close) = if is_loose { ("(", ")") } else { ("", "") };
        return Some(vec![edit::prefix(test, format!("{guard} && {open}")), edit::suffix(test, close)]);
    }
    let statement = Some(statement).filter(|it| it.is("expression_statement"))?;
    // Without braces, an `else` that follows would become the guard's.
    let (open, close) = if statement.role() == "consequence" { ("{ ", " }") } else { ("", "") };
    Some(vec![edit::prefix(statement, format!("{open}if ({guard}) ")), edit::suffix(statement, close)])
}

pub fn strict_bound<'a>(program: &'a Program<'a>, lines: &[Line]) -> Vec<Vec<Edit>> {
    let mut candidates = Vec::new();
    for statement in lines.iter().flat_map(|&line| program.statements_at(line)) {
        let indices =
            statement.descendants().filter(|it| it.is("subscript_argument_list") || it.is("pointer_expression"));
        let used = Vec::from_iter(indices.flat_map(names::origins).flat_map(variables_in));
        let mut tighten = |test: Node, loose: &str, strict: &str| {
            let is_index =
                |node: Node| node.field("left").is_some_and(|left| variables_in(left).any(|it| used.contains(&it)));
            let comparisons = test.descendants().filter(|&it| it.operator() == loose && is_index(it));
            candidates.extend(comparisons.filter_map(|it| Some(vec![edit::replace(it.field("operator")?, strict)])));
        };
        for outer in statement.enclosing() {
            // From 1 to n is as many rounds as were meant, and it is the index that is off by one.
            let counts_from_one = outer.field("initializer").is_some_and(|it| it.mentions("1"));
            if let Some(test) = outer.field("condition").filter(|_| !counts_from_one) {
                tighten(test, "<=", "<");
            }
            let leaves = |it: &Node| {
                it.precedes(statement) && it.field("consequence").is_some_and(|it| it.text().contains("return"))
            };
            for test in outer.children().filter(leaves).filter_map(|it| it.field("condition")) {
                tighten(test, ">", ">=");
            }
        }
    }
    candidates
}
