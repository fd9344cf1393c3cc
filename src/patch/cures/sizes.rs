//! Sizes in bytes: one that lacks its `sizeof`, and one whose `sizeof` is of the wrong thing.

use crate::patch::calls::Call;
use crate::patch::edit::{self, Edit};
use crate::patch::names::{self, Variable, is_same, size_of_element};
use crate::patch::syntax::{Node, Program};
use crate::program::Line;

pub fn in_bytes<'a>(program: &'a Program<'a>, here: Line, pointer: &str) -> Option<Vec<Vec<Edit>>> {
    let call = sized_call(program, here, pointer)?;
    let counts = counts_of(&call);
    let size = size_of_element(own_pointer(&call, pointer)?, call.node);
    let scaled = |count: Node, size: &str| edit::replace(count, edit::times(count, size));
    let count = *counts.last()?;

    // A variable or a macro that is only ever a size is mended where it gets its value.
    let is_size = |name: Node| name.ancestors().filter_map(Call::of).any(|call| call.sizes().contains(&name));
    let variable = Variable::of(count).filter(|it| it.uses().all(|name| is_size(name) || names::is_assigned(name)));
    let at_definition = variable.and_then(|it| {
        let value = it.value_at(count).filter(|value| !value.kind().ends_with("_list"))?;
        let text = edit::times(value, &size);
        Some(vec![edit::replace(value, if it.is_marked("define") { format!("({text})") } else { text })])
    });

    // Whoever left it out once has left it out of the same array's other calls, and of other arrays'. All are
    // mended if they can be, since a short download may give no finding of its own.
    let calls = Vec::from_iter(Call::within(call.node.function()?));
    let alike = |is_any_array: bool| {
        let mut edits = Vec::from_iter(counts.iter().map(|&count| scaled(count, &size)));
        for other in calls.iter().filter(|other| other.node != call.node) {
            let size = match other.pointer() {
                _ if other.node.mentions(pointer) || other.allocates(pointer) => size.clone(),
                Some(own) if is_any_array && names::element_type(own, other.node).is_some_and(|it| !is_byte(it)) => {
                    size_of_element(own, other.node)
                }
                _ => continue,
            };
            edits.extend(counts_of(other).into_iter().filter(|&it| is_same(it, count)).map(|it| scaled(it, &size)));
        }
        edits
    };
    let singly = counts.iter().map(|&count| vec![scaled(count, &size)]);
    Some(at_definition.into_iter().chain([alike(true), alike(false)]).chain(singly).collect())
}

pub fn of_element<'a>(
    program: &'a Program<'a>,
    here: Line,
    pointer: &str,
    whole: Option<&str>,
) -> Option<Vec<Vec<Edit>>> {
    let call = sized_call(program, here, pointer)?;
    let size = *call.sizes().last()?;
    let Some(wrong) = names::parts_of_origins(size).find(|it| it.is("sizeof_expression")) else {
        return in_bytes(program, here, pointer);
    };
    let element = size_of_element(own_pointer(&call, pointer)?, call.node);
    let mut candidates = vec![vec![edit::replace(wrong, element)]];
    // Where the `sizeof` is the whole size, a pointer was taken for its array. That array's size is written elsewhere.
    let others = Call::within(call.node.function()?).filter(|it| it.node != call.node && it.node.mentions(pointer));
    let mut written = others.filter_map(|it| it.sizes().pop()).filter(|&it| !is_same(it, size)).map(Node::text);
    let whole = if call.is_allocation() { whole.or(written.next()) } else { whole };
    if let Some(whole) = whole {
        let position = usize::from(names::definition(size) != wrong);
        candidates.insert(position, vec![edit::replace(size, whole)]);
    }
    Some(candidates)
}

fn sized_call<'a>(program: &'a Program<'a>, line: Line, pointer: &str) -> Option<Call<'a>> {
    let calls = Call::at(program, line).filter(|call| !call.sizes().is_empty());
    calls.min_by_key(|call| !call.node.mentions(pointer) && !call.allocates(pointer))
}

/// The allocation may have another name in this function.
fn own_pointer<'a>(call: &Call<'a>, pointer: &'a str) -> Option<&'a str> {
    if call.node.mentions(pointer) { Some(pointer) } else { call.pointer() }
}

/// The sizes of a call that have no `sizeof` in them, and are not a pitch that the runtime gave.
fn counts_of<'a>(call: &Call<'a>) -> Vec<Node<'a>> {
    let is_pitch = |it: Variable| it.uses().any(|name| name.parent().is_some_and(|it| it.is("pointer_expression")));
    let is_count = |&size: &Node| {
        !names::parts_of_origins(size).any(|it| it.is("sizeof_expression")) && !Variable::of(size).is_some_and(is_pitch)
    };
    call.sizes().into_iter().filter(is_count).collect()
}

fn is_byte(element: &str) -> bool {
    element.ends_with("char") || element.ends_with("int8_t") || element == "bool"
}
