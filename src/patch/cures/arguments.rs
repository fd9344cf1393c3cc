//! A call's arguments, and how a function takes them.

use crate::patch::calls::Call;
use crate::patch::edit::{self, Edit};
use crate::patch::names::{self, Variable};
use crate::patch::syntax::{Node, Program, is_same_code};
use crate::program::Line;

pub fn direction<'a>(program: &'a Program<'a>, here: Line, kind: &str) -> Option<Vec<Edit>> {
    let is_kind =
        |it: &Node| ["cudaMemcpyHostTo", "cudaMemcpyDeviceTo"].iter().any(|start| it.text().starts_with(start));
    Call::at(program, here).flat_map(|call| call.arguments).find(is_kind).map(|old| vec![edit::replace(old, kind)])
}

pub fn swap<'a>(program: &'a Program<'a>, line: Line, [a, b]: [usize; 2]) -> Option<Vec<Edit>> {
    let mut calls =
        Call::at(program, line).filter(|call| call.is_of_runtime() || call.is_launch() || !call.sizes().is_empty());
    calls.find_map(|call| Some(edit::swap(call.argument(a)?, call.argument(b)?)))
}

/// A finding inside a kernel has its launch among its other lines.
pub fn replace<'a>(program: &'a Program<'a>, lines: &[Line], old: &str, new: &str) -> Vec<Vec<Edit>> {
    let arguments = lines.iter().flat_map(|&line| Call::at(program, line)).flat_map(|call| call.arguments);
    let written = arguments.filter_map(|it| [it.bare(), it].into_iter().find(|it| is_same_code(it.text(), old)));
    written.map(|argument| vec![edit::replace(argument, new)]).collect()
}

pub fn by_reference<'a>(program: &'a Program<'a>, here: Line, parameter: &str) -> Option<Vec<Edit>> {
    let variable = Variable::named(parameter, *program.at(here).last()?).filter(|it| it.is_parameter())?;
    let function = variable.declaration.function()?;
    let position = names::parameters(function).iter().position(|&it| it == variable.declaration)?;
    Some(take_by_reference(function, &[position]))
}

pub fn object_by_reference<'a>(program: &'a Program<'a>, call: Line, class: &str) -> Option<Vec<Edit>> {
    let is_by_value = |parameter: &Node| {
        parameter.field("type").is_some_and(|it| it.mentions(class))
            && parameter.field("declarator").is_none_or(|it| it.is("identifier"))
    };
    // A kernel cannot take a reference to the host's object.
    let called = Vec::from_iter(Call::at(program, call).filter(|call| !call.is_launch()).map(|call| call.name()));
    let definitions = program.nodes().filter(|it| it.is("function_definition"));
    definitions.filter(|&it| names::function_name(it).is_some_and(|name| called.contains(&name))).find_map(|function| {
        let parameters = names::parameters(function);
        let positions = Vec::from_iter((0..parameters.len()).filter(|&at| is_by_value(&parameters[at])));
        (!positions.is_empty()).then(|| take_by_reference(function, &positions))
    })
}

/// In its definition and its prototypes.
fn take_by_reference(function: Node, positions: &[usize]) -> Vec<Edit> {
    let types =
        |function| Vec::from_iter(names::parameters(function).into_iter().map(|it| it.field("type").map(Node::text)));
    let (name, own_types) = (names::function_name(function), types(function));
    let declarators = function.program.nodes().filter(|it| it.is("function_declarator"));
    let mut edits = Vec::new();
    for declarator in declarators.filter(|&it| names::function_name(it) == name && types(it) == own_types) {
        let parameters = names::parameters(declarator);
        for &parameter in positions.iter().filter_map(|&position| parameters.get(position)) {
            edits.push(match parameter.descendants().find_map(Variable::declared_by) {
                // As in `float* data`, which becomes `float*& data`.
                Some(it) if it.name.code()[..it.name.range().start].ends_with("* ") => {
                    let gap = it.name.range().start - 1;
                    edit::splice(parameter, gap..gap, "&")
                }
                Some(it) => edit::prefix(it.name, "&"),
                None => edit::suffix(parameter, "&"),
            });
        }
    }
    edits
}
