//! How an index is computed and used: its block's offset, its width, and the way that it loads.

use crate::patch::calls::Call;
use crate::patch::edit::{self, Edit};
use crate::patch::names::{self, AXES, Variable, variables_in};
use crate::patch::syntax::{Node, Program, is_same_code};
use crate::program::Line;

/// Of those that go into one line.
const MAX_PRODUCTS: usize = 16;

pub fn block_offset<'a>(program: &'a Program<'a>, here: Line, axis: usize) -> Option<Vec<Vec<Edit>>> {
    let axis = AXES.get(axis)?;
    let [thread, block, width, grid] =
        ["threadIdx", "blockIdx", "blockDim", "gridDim"].map(|name| format!("{name}.{axis}"));
    let indices = program.at(here).into_iter().filter(|it| it.is("subscript_argument_list"));
    let is_shared = |index: &Node| {
        index.parent().and_then(|it| variables_in(it).next()).is_some_and(|it| it.is_marked("__shared__"))
    };
    let parts = Vec::from_iter(indices.filter(|it| !is_shared(it)).flat_map(names::parts_of_origins));
    let written_as = |code: &str| {
        Vec::from_iter(parts.iter().copied().filter(|it| it.is("field_expression") && is_same_code(it.text(), code)))
    };
    let blocks = written_as(&block);
    if blocks.is_empty() {
        let with_block = |node: Node| {
            let is_tight = node.parent().is_some_and(|it| it.is("binary_expression") && (it.operator() != "+"));
            let sum = format!("{block} * {width} + {thread}");
            edit::replace(node, if is_tight { format!("({sum})") } else { sum })
        };
        return Some(vec![written_as(&thread).into_iter().map(with_block).collect()]);
    }
    let scale = |node: Node| {
        let parent = node.parent()?;
        let (left, right) = parent.operands()?;
        let other = if left == node { right } else { left };
        match parent.operator() {
            "+" if is_same_code(other.text(), &width) => Some(edit::replace(parent.field("operator")?, "*")),
            "+" => Some(edit::suffix(node, format!(" * {width}"))),
            "*" if is_same_code(other.text(), &grid) || other.text().starts_with("blockDim") => {
                Some(edit::replace(other, &width))
            }
            "*" if is_same_code(other.text(), &thread) => {
                Some(edit::replace(parent, format!("{block} * {width} + {thread}")))
            }
            _ => None,
        }
    };
    Some(vec![blocks.into_iter().filter_map(scale).collect()])
}

pub fn plain_load<'a>(program: &'a Program<'a>, here: Line) -> Vec<Vec<Edit>> {
    let load = |call: Call| {
        let address = call.argument(0).filter(|_| call.name() == "__ldg")?;
        let target = address.field("argument").filter(|_| address.operator() == "&");
        Some(edit::replace(
            call.node,
            target.map_or_else(|| format!("*{}", edit::operand(address)), |it| it.text().into()),
        ))
    };
    // The compiler uses that cache by itself for a pointer that promises to have no alias.
    let unrestricted = |variable: Variable| {
        let word = variable.declarator.descendants().find(|it| it.text() == "__restrict__")?;
        Some(edit::splice(word, word.range().start..variable.name.range().start, ""))
    };
    let variables = program.at(here).into_iter().filter(|it| it.is("identifier")).filter_map(Variable::of);
    vec![Call::at(program, here).filter_map(load).collect(), variables.filter_map(unrestricted).collect()]
}

pub fn widen<'a>(program: &'a Program<'a>, here: Line) -> Vec<Vec<Edit>> {
    let parts = program.statements_at(here).into_iter().filter(|it| !it.is_loop()).flat_map(names::parts_of_origins);
    let mut candidates = Vec::new();
    for product in parts.filter(|&it| is_product(it)).take(MAX_PRODUCTS) {
        let Some(alone) = widened(product) else { continue };
        // A range's end is computed as its start is, and wraps as that does.
        let has_same_factor =
            |other: &Node| other.field("right").zip(product.field("right")).is_some_and(|(a, b)| names::is_same(a, b));
        let others = product.function().into_iter().flat_map(Node::descendants).filter(|&it| is_product(it));
        candidates.extend([alone, others.filter(has_same_factor).filter_map(widened).flatten().collect()]);
    }
    candidates
}

fn is_product(node: Node) -> bool {
    node.is("binary_expression") && ["*", "<<"].contains(&node.operator())
}

/// Casts its first factor. A variable that holds it grows too, unless a division makes it small again first.
fn widened(product: Node) -> Option<Vec<Edit>> {
    let is_narrow = |it: &Node| !is_product(it.bare()) && !it.is("cast_expression") && !it.is("sizeof_expression");
    let first = product.field("left").filter(is_narrow)?;
    let declarator = product.ancestors().find(|it| it.is("init_declarator"));
    let holder = declarator.and_then(|it| Variable::declared_by(it.field("declarator")?));
    let own_type = holder.and_then(Variable::base_type).unwrap_or_default();
    // An unsigned type would change what a test such as `i >= 0` means.
    let wide = if own_type.ends_with("size_t") || own_type.starts_with("unsigned") { "size_t" } else { "long long" };
    let mut edits = vec![edit::prefix(first, format!("({wide})"))];
    let is_divided = product.ancestors().any(|it| ["/", "%", ">>"].contains(&it.operator()));
    if ["int", "unsigned", "unsigned int"].contains(&own_type) && !is_divided {
        edits.push(edit::replace(holder.filter(|it| it.is_alone())?.declaration.field("type")?, wide));
    }
    Some(edits)
}
