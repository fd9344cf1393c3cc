//! What a launch has between `<<<` and `>>>`: its grid, its block, and its dynamic shared memory.

use crate::patch::calls::{Call, checked};
use crate::patch::edit::{self, Edit};
use crate::patch::names::{self, AXES, Variable, constant, extents};
use crate::patch::syntax::{Node, Program};
use crate::program::Line;

pub fn grid<'a>(program: &'a Program<'a>, here: Line, blocks: [u32; 3]) -> Option<Vec<Vec<Edit>>> {
    let launch = Call::launch_at(program, here)?;
    let axes = extents(launch.shape[0]).into_iter().zip(blocks.map(i64::from)).enumerate();
    let (mut every_axis, mut short_axes) = (Vec::new(), Vec::new());
    for (axis, (extent, needed)) in axes {
        let rounded = rounded_up(extent);
        every_axis.extend(rounded.clone());
        if constant(extent).is_none_or(|given| given < needed) {
            short_axes.extend(rounded.or_else(|| from_length(&launch, axis, extent, needed)));
        }
    }
    // An axis that happens to divide evenly today is rounded up too.
    every_axis.extend(short_axes.iter().cloned());
    Some(vec![every_axis, short_axes])
}

fn rounded_up(extent: Node) -> Option<Edit> {
    let value = names::definition(extent);
    // `ceil` comes too late for a division of integers.
    let inner = Call::of(value).filter(|call| call.name().starts_with("ceil")).and_then(|call| call.argument(0));
    let division = Some(inner.unwrap_or(value).bare()).filter(|it| it.operator() == "/")?;
    let (count, threads) = division.operands()?;
    let is_rounded = ["+", "-"].contains(&count.bare().operator())
        && (count.mentions(threads.bare().text())
            || constant(threads).is_some_and(|it| count.mentions(&(it - 1).to_string())));
    (!is_rounded).then(|| edit::replace(value, blocks_for(count, &edit::operand(threads))))
}

fn blocks_for(count: Node, threads: &str) -> String {
    let count = if ["+", "-", "*"].contains(&count.operator()) { count.text().into() } else { edit::operand(count) };
    match threads.parse::<u32>() {
        Ok(number @ 1..) => format!("({count} + {}) / {threads}", number - 1),
        _ => format!("({count} + {threads} - 1) / {threads}"),
    }
}

/// For a grid that is given as a number. The length is the argument of the kernel that needs so many blocks.
fn from_length(launch: &Call, axis: usize, extent: Node, needed: i64) -> Option<Edit> {
    let block = launch.shape[1];
    let threads = *extents(block).get(axis)?;
    let per_block = constant(threads).filter(|&it| it > 0 && names::definition(extent).is("number_literal"))?;
    let fits = |it: &&Node| constant(**it).is_some_and(|count| count > 0 && (count - 1) / per_block + 1 == needed);
    let text = launch
        .arguments
        .iter()
        .find(fits)
        .map_or(needed.to_string(), |&count| blocks_for(count, &edit::operand(threads)));
    Some(edit::replace(extent, text))
}

pub fn comma_in_shape<'a>(program: &'a Program<'a>, lines: &[Line]) -> Option<Vec<Edit>> {
    let launch = lines.iter().find_map(|&line| Call::launch_at(program, line))?;
    let parts = launch.shape[..2].iter().flat_map(|&shape| names::parts_of_origins(shape));
    let lists = parts.filter(|it| it.is("parenthesized_expression") && it.bare().is("comma_expression"));
    Some(lists.map(|list| edit::prefix(list, "dim3")).collect())
}

pub fn swap_shape<'a>(program: &'a Program<'a>, line: Line) -> Option<Vec<Edit>> {
    Call::launch_at(program, line).map(|launch| edit::swap(launch.shape[0], launch.shape[1]))
}

pub fn opt_in<'a>(program: &'a Program<'a>, lines: &[Line]) -> Option<Vec<Edit>> {
    let launch = lines.iter().find_map(|&line| Call::launch_at(program, line))?;
    let (kernel, bytes) = (launch.callee.text(), launch.shape.get(2)?.text());
    let call = format!("cudaFuncSetAttribute({kernel}, cudaFuncAttributeMaxDynamicSharedMemorySize, {bytes})");
    Some(edit::before(launch.node.statement()?, checked(call, launch.node)))
}

pub fn shared_bytes<'a>(
    program: &'a Program<'a>,
    here: Line,
    bytes: u64,
    element_bytes: u64,
) -> Option<Vec<Vec<Edit>>> {
    let launch = Call::launch_at(program, here)?;
    let needed = i64::try_from(bytes.checked_div(element_bytes)?).ok()?;
    let size = shared_element(&launch).map_or(element_bytes.to_string(), |name| format!("sizeof({name})"));
    let given = launch.shape.get(2).copied().filter(|&it| constant(it) != Some(0));
    let in_elements = given.filter(|&it| !names::parts_of_origins(it).any(|it| it.is("sizeof_expression")));

    // Each is a number of elements, with its value if that is known.
    let (threads, per_block) = threads_of(launch.shape[1]);
    let mut counts = Vec::from_iter(in_elements.map(|it| (edit::operand(it), constant(it))));
    counts.push((threads.clone(), per_block));
    counts.extend(
        launch
            .arguments
            .iter()
            .filter(|&&it| constant(it) == Some(needed))
            .map(|&it| (edit::operand(it), Some(needed))),
    );
    if let Some(per_block) = per_block.filter(|&it| it > 0 && it < needed) {
        let (whole, rest) = (needed / per_block, needed % per_block);
        let count =
            if rest == 0 { format!("{whole} * {threads}") } else { format!("({threads} + {})", needed - per_block) };
        counts.push((count, Some(needed)));
    }
    counts.retain(|(_, value)| value.is_none_or(|value| value >= needed));
    counts.sort_by_key(|(_, value)| value.is_some_and(|value| value != needed));
    let with = |(count, _)| match launch.shape.get(2) {
        Some(&old) => vec![edit::replace(old, format!("{count} * {size}"))],
        None => vec![edit::suffix(launch.shape[1], format!(", {count} * {size}"))],
    };
    Some(counts.into_iter().map(with).collect())
}

fn threads_of(block: Node) -> (String, Option<i64>) {
    let extents = extents(block);
    let count = extents.iter().try_fold(1i64, |product, &it| product.checked_mul(constant(it)?));
    let factors = match Variable::of(block).filter(|it| it.base_type() == Some("dim3")) {
        Some(_) => Vec::from_iter(AXES.iter().take(extents.len()).map(|axis| format!("{}.{axis}", block.text()))),
        None => extents.into_iter().map(edit::operand).collect(),
    };
    (factors.join(" * "), count)
}

/// The type of the kernel's `extern __shared__` array, as the launch can name it.
fn shared_element<'a>(launch: &Call<'a>) -> Option<&'a str> {
    let mut definitions = launch.node.program.nodes().filter(|it| it.is("function_definition"));
    let kernel = definitions.find(|&it| names::function_name(it) == Some(launch.name()))?;
    let array = kernel.descendants().filter_map(Variable::declared_by).find(|it| it.is_marked("extern"))?;
    let name = array.base_type()?;
    let template = kernel.parent().and_then(|it| it.field("parameters"));
    let Some(position) = template.and_then(|list| list.children().position(|it| it.mentions(name))) else {
        return Some(name);
    };
    match launch.callee.field("arguments") {
        Some(arguments) => arguments.children().nth(position).map(Node::text),
        None => {
            let deduced_from = names::parameters(kernel).iter().position(|it| it.mentions(name))?;
            names::element_type(launch.argument(deduced_from)?.text(), launch.node)
        }
    }
}
