//! Where an allocation's pointer is kept, and where and how it is freed.

use crate::patch::calls::{Call, checked, is_null};
use crate::patch::edit::{self, Edit};
use crate::patch::names::{self, Variable};
use crate::patch::syntax::{Node, Program, is_same_code};
use crate::program::Line;

pub fn deallocator<'a>(program: &'a Program<'a>, here: Line, function: &str) -> Option<Vec<Edit>> {
    let pointer_of = |node: Node<'a>| match Call::of(node) {
        Some(call) => call.argument(0).filter(|_| call.is_free()),
        None => node.children().last().filter(|_| node.is("delete_expression")),
    };
    let (free, pointer) = program.at(here).into_iter().find_map(|node| Some((node, pointer_of(node)?)))?;
    let statement = free.statement().filter(|it| it.is("expression_statement"))?;
    Some(vec![edit::replace(statement, freeing(function, pointer.text(), free))])
}

fn freeing(function: &str, pointer: &str, place: Node) -> String {
    match function {
        _ if function.starts_with("delete") => format!("{function} {pointer};"),
        _ if function.starts_with("cuda") => checked(format!("{function}({pointer})"), place),
        _ => format!("{function}({pointer});"),
    }
}

pub fn undeclare<'a>(program: &'a Program<'a>, here: Line, name: &str) -> Option<Vec<Edit>> {
    let variable = Variable::named(name, *program.at(here).last()?).filter(|it| it.declaration.is("declaration"))?;
    let Variable { name, declarator, declaration } = variable;
    let is_declarator = |it: &Node| it.role() == "declarator";
    let edit = match (variable.is_alone(), variable.initial_value().filter(|&it| !is_null(it))) {
        (true, None) => edit::remove(declaration)?,
        (true, Some(_)) => edit::splice(name, declaration.range().start..name.range().start, ""),
        (false, Some(_)) => return None,
        (false, None) => match declarator.later_siblings().find(is_declarator) {
            Some(next) => edit::splice(name, declarator.range().start..next.range().start, ""),
            None => {
                let previous =
                    declaration.children().filter(is_declarator).filter(|it| it.precedes(declarator)).last()?;
                edit::splice(name, previous.range().end..declarator.range().end, "")
            }
        },
    };
    Some(vec![edit])
}

pub fn remove<'a>(program: &'a Program<'a>, here: Line) -> Option<Vec<Edit>> {
    let call = Call::at(program, here).find(|call| call.is_of_runtime() || call.is_free())?;
    Some(vec![edit::remove(call.node.statement().filter(|it| it.is("expression_statement"))?)?])
}

/// The late use is among `lines`.
pub fn free_later<'a>(program: &'a Program<'a>, free: Line, lines: &[Line]) -> Option<Vec<Edit>> {
    let call = Call::at(program, free).find(Call::is_free)?;
    let (statement, pointer) = (call.node.statement().filter(|it| it.is("expression_statement"))?, call.pointer()?);
    let function = statement.function()?;
    let is_freed_again =
        |other: Call| other.is_free() && statement.precedes(other.node) && other.pointer() == Some(pointer);
    if Call::within(function).any(is_freed_again) {
        return Some(vec![edit::remove(statement)?]);
    }
    let uses = |code: &Node| code.mentions(pointer) || lines.iter().any(|&line| line != free && code.covers(line));
    // The free leaves the loops that do not allocate again, since their next round is a use too.
    let reallocates = |code: Node| Call::within(code).any(|it| it.allocates(pointer));
    let from =
        statement.enclosing().take_while(|&it| !reallocates(it)).filter(|it| it.is_loop()).last().unwrap_or(statement);
    let last = from.later_siblings().filter(uses).last().or((from != statement).then_some(from))?;
    if !last.is("return_statement") {
        return edit::move_after(statement, statement.text(), last);
    }
    // The pointer is returned, so it is the one caller that has to free it.
    let name = names::function_name(function)?;
    let callers = Vec::from_iter(program.nodes().filter_map(Call::of).filter(|it| it.name() == name));
    let [caller] = &callers[..] else { return None };
    let holder = caller.node.parent()?.descendants().find_map(Variable::declared_by)?;
    let last = last_use(holder.declaration, holder.name.text())?;
    edit::move_after(statement, &freeing(call.name(), holder.name.text(), last), last)
}

pub fn free<'a>(program: &'a Program<'a>, here: Line, pointer: &str, function: &str) -> Option<Vec<Edit>> {
    let statement = Call::at(program, here).find(|call| call.allocates(pointer))?.node.statement()?;
    let free = freeing(function, pointer, statement);
    let overwrites = |code: &Node| {
        code.descendants().any(|it| {
            names::is_assigned(it)
                && is_same_code(it.text(), pointer)
                && it.parent().is_some_and(|it| it.operator() == "=")
        }) || Call::within(*code).any(|call| call.allocates(pointer))
    };
    if let Some(next) = statement.later_siblings().find(overwrites) {
        // An assignment may be the mistake itself, as where a copy was meant.
        let allocates = next.is("expression_statement") && Call::within(next).any(|call| call.allocates(pointer));
        let is_used = statement.later_siblings().any(|it| it.precedes(next) && it.mentions(pointer));
        return (allocates && is_used).then(|| edit::before(next, free));
    }
    let variable = Variable::named(pointer, statement)?;
    let block = statement.parent()?;
    if !variable.uses().any(|name| block.precedes(name)) && !variable.is_global() {
        return Some(edit::after(last_use(statement, pointer)?, free));
    }
    // The last round's allocation is used after the loop, so each round frees the one before.
    let is_in_loop = statement.enclosing().any(|it| it.is_loop() && !it.contains(variable.name));
    let start = match variable.initial_value() {
        None if !variable.is_parameter() => vec![edit::suffix(variable.declarator, " = nullptr")],
        _ => Vec::new(),
    };
    is_in_loop.then(|| [start, edit::before(statement, free)].concat())
}

/// The last statement of its block to name a pointer, from `first` on. `None` if that one returns.
fn last_use<'a>(first: Node<'a>, pointer: &str) -> Option<Node<'a>> {
    Some(first.later_siblings().filter(|it| it.mentions(pointer)).last().unwrap_or(first))
        .filter(|it| !it.is("return_statement"))
}
