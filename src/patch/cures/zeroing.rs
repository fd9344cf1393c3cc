//! Zeroing what is added to before it has a value: a shared variable, a local one, or an allocation.

use crate::patch::calls::{Call, checked};
use crate::patch::edit::{self, Edit};
use crate::patch::names::{self, AXES, Variable};
use crate::patch::syntax::{Node, Program};
use crate::program::Line;

/// A minimum, a maximum or a product does not start at zero, and a run would not show that the answer is wrong.
pub fn needs_other_start<'a>(program: &'a Program<'a>, lines: &[Line]) -> bool {
    let mut statements = lines.iter().flat_map(|&line| program.statements_at(line));
    statements.any(|it| !it.is_loop() && has_other_reduction(it))
}

/// Whether the code takes a minimum, a maximum or a product. Loops' counters are left out.
pub fn has_other_reduction(code: Node) -> bool {
    code.descendants().filter(|it| it.statement().is_some_and(|it| !it.is_loop())).any(|node| {
        let functions = ["min", "max", "fmin", "fmax", "fminf", "fmaxf", "atomicMin", "atomicMax", "atomicAnd"];
        // As in `if (v > best) best = v`.
        let is_kept_if_compared = |(target, value): (Node, Node)| {
            let mut tests = node.enclosing().filter(|it| it.is("if_statement")).filter_map(|it| it.field("condition"));
            tests.any(|test| test.mentions(target.text()) && test.mentions(value.text()))
        };
        let is_product = |(target, value): (Node, Node)| {
            value.operator() == "*" && value.children().any(|it| names::is_same(it, target))
        };
        Call::of(node).is_some_and(|call| functions.contains(&call.name()))
            || ["*=", "&="].contains(&node.operator())
            || (node.operator() == "=" && node.operands().is_some_and(|it| is_kept_if_compared(it) || is_product(it)))
    })
}

pub fn shared<'a>(program: &'a Program<'a>, here: Line, name: &str) -> Option<Vec<Edit>> {
    let place = *program.at(here).last()?;
    let variable = Variable::named(name, place).filter(|&it| !is_read_each_round(it, place))?;
    let kernel = variable.declaration.function()?;
    let axes =
        Vec::from_iter(AXES.iter().filter(|&&axis| axis == "x" || kernel.mentions(&format!("threadIdx.{axis}"))));
    let is_first =
        |axes: &[&&str]| Vec::from_iter(axes.iter().map(|axis| format!("threadIdx.{axis} == 0"))).join(" && ");
    let extents: Option<Vec<_>> = variable.layers("array_declarator").map(|it| it.field("size")).collect();
    let zero = zero_of(variable);
    let zeroing = match &extents?[..] {
        [] => format!("if ({}) {name} = {zero};", is_first(&axes)),
        [outer, inner @ ..] => {
            let i = names::fresh_name(&["i", "k", "slot", "element"], place)?;
            let (len, element) = match inner {
                [] => (outer.text().to_owned(), format!("{name}[{i}]")),
                [row] => (
                    edit::times(*outer, &edit::operand(*row)),
                    format!("{name}[{i} / {0}][{i} % {0}]", edit::operand(*row)),
                ),
                _ => return None,
            };
            let guard = if axes.len() > 1 { format!("if ({}) ", is_first(&axes[1..])) } else { String::new() };
            format!("{guard}for (int {i} = threadIdx.x; {i} < {len}; {i} += blockDim.x) {element} = {zero};")
        }
    };
    let others =
        variable.declaration.later_siblings().take_while(|it| it.text().contains("__shared__") && it.is("declaration"));
    Some(edit::around(others.last().unwrap_or(variable.declaration), &[], &[zeroing, "__syncthreads();".into()]))
}

pub fn local<'a>(program: &'a Program<'a>, here: Line, name: &str) -> Option<Vec<Edit>> {
    let place = *program.at(here).last()?;
    let variable =
        Variable::named(name, place).filter(|&it| it.initial_value().is_none() && !is_read_each_round(it, place))?;
    let zero = if variable.layers("array_declarator").next().is_some() { "{}" } else { zero_of(variable) };
    let is_plain = !variable.is_parameter() && variable.layers("pointer_declarator").next().is_none();
    is_plain.then(|| vec![edit::suffix(variable.declarator, format!(" = {zero}"))])
}

/// A sum that a loop hands on in each round may be meant to start again, or to go on. `place` is where it is added to.
fn is_read_each_round(sum: Variable, place: Node) -> bool {
    let outermost = place.enclosing().filter(|it| it.is_loop() && !it.contains(sum.declaration)).last();
    let is_handed_on = |name: Node| {
        let assignment = name.ancestors().find(|it| it.is("assignment_expression") || it.is("init_declarator"));
        let target = assignment.and_then(|it| it.field("left").or(it.field("declarator")));
        name.statement() != place.statement() && target.is_none_or(|it| !it.mentions(sum.name.text()))
    };
    outermost.is_some_and(|round| sum.uses().any(|name| round.contains(name) && is_handed_on(name)))
}

fn zero_of(variable: Variable) -> &'static str {
    let is_number =
        variable.declaration.field("type").is_some_and(|it| it.is("primitive_type") || it.is("sized_type_specifier"));
    if is_number { "0" } else { "{}" }
}

/// Just after the allocation is best, since nothing that the program stores there can then be lost.
pub fn allocation<'a>(program: &'a Program<'a>, launch: Line, pointer: &str, size: &str) -> Option<Vec<Vec<Edit>>> {
    let statement = *program.statements_at(launch).last()?;
    let allocations =
        |code: Node<'a>| Call::within(code).filter(|call| call.allocates(pointer) && call.is_of_runtime());
    let in_function = allocations(statement.function()?).filter(|call| call.node.precedes(statement)).last();
    let allocation = in_function.or_else(|| allocations(statement.ancestors().last()?).next());
    let loops = statement
        .enclosing()
        .filter(|it| it.is_loop() && allocation.as_ref().is_none_or(|call| !it.contains(call.node)));
    let outermost = loops.last();
    let copies = |call: Call| call.name().starts_with("cudaMemcpy") && call.node.mentions(pointer);
    // A result that is fetched in each round may be meant to start again, or to go on.
    if outermost.is_some_and(|it| Call::within(it).any(copies)) {
        return None;
    }
    let memset = |size: &str, stream: Option<Node>, place| match stream {
        Some(stream) => checked(format!("cudaMemsetAsync({pointer}, 0, {size}, {})", stream.text()), place),
        None => checked(format!("cudaMemset({pointer}, 0, {size})"), place),
    };
    let early = allocation.filter(|call| call.name() != "cudaMallocPitch").and_then(|call| {
        Some(edit::after(call.node.statement()?, memset(call.sizes().first()?.text(), call.stream(), call.node)))
    });
    let anchor = outermost.unwrap_or(statement);
    let is_used_earlier = Call::within(statement.function()?).any(|call| {
        call.node.precedes(anchor)
            && !call.is_allocation()
            && call.checked_call().is_none()
            && call.node.mentions(pointer)
    });
    let stream = Call::launch_at(program, launch).and_then(|call| call.stream());
    let late = (!is_used_earlier).then(|| edit::before(anchor, memset(size, stream, anchor)));
    Some(early.into_iter().chain(late).collect())
}
