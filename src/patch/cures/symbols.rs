//! Host code that names a `__device__` or `__constant__` variable, rewritten to go through the variable's symbol.

use crate::patch::calls::{Call, checked};
use crate::patch::edit::{self, Edit};
use crate::patch::names::{self, Variable};
use crate::patch::syntax::{Node, Program};
use crate::program::Line;

pub fn through_symbol<'a>(program: &'a Program<'a>, here: Line, name: &str) -> Option<Vec<Edit>> {
    let uses = Vec::from_iter(program.at(here).into_iter().filter(|it| it.is("identifier") && it.text() == name));
    let first = *uses.first()?;
    // What a pointer on the device should point to is more than an edit can know.
    let variable = Variable::of(first).filter(|it| it.layers("pointer_declarator").next().is_none())?;
    let address = if variable.depth() > 0 { Some(first) } else { first.parent().filter(|it| it.operator() == "&") };
    let takes_address = |call: &Call| call.arguments.iter().any(|it| Some(it.bare()) == address);
    match Call::at(program, here).find(takes_address) {
        Some(call) if call.name().starts_with("cudaMemcpy") => copy(&call, first),
        Some(call) if call.is_launch() || call.is_of_runtime() => device_address(variable, address?),
        Some(_) => None,
        None if uses.iter().any(|&it| is_changed(it)) => store(variable, first).filter(|_| uses.len() == 1),
        None => load(variable, &uses),
    }
}

fn copy(call: &Call, symbol: Node) -> Option<Vec<Edit>> {
    let [to, from, size, kind, ..] = call.arguments[..] else { return None };
    let (way, argument) = if to.contains(symbol) { ("To", to) } else { ("From", from) };
    let ending = call.name().strip_prefix("cudaMemcpy").filter(|it| ["", "Async"].contains(it))?;
    let is_default = ending.is_empty() && kind.text().contains("Host");
    Some(vec![
        edit::replace(call.callee, format!("cudaMemcpy{way}Symbol{ending}")),
        edit::replace(argument, symbol.text()),
        if is_default { edit::splice(kind, size.range().end..kind.range().end, "") } else { edit::prefix(kind, "0, ") },
    ])
}

fn device_address(variable: Variable, address: Node) -> Option<Vec<Edit>> {
    let symbol = variable.name.text();
    let name = names::fresh_name(&[&format!("d_{symbol}"), &format!("{symbol}_address")], address)?;
    let fetch = checked(format!("cudaGetSymbolAddress((void **)&{name}, {symbol})"), address);
    let earlier = [format!("{} *{name};", variable.base_type()?), fetch];
    Some([edit::around(address.statement()?, &earlier, &[]), vec![edit::replace(address, name)]].concat())
}

fn store(variable: Variable, target: Node) -> Option<Vec<Edit>> {
    let assignment = target.parent().filter(|it| it.operator() == "=" && target.role() == "left")?;
    let statement = assignment.parent().filter(|it| it.is("expression_statement"))?;
    let (symbol, name) = (target.text(), host_name(target)?);
    let upload = checked(format!("cudaMemcpyToSymbol({symbol}, &{name}, sizeof({name}))"), target);
    Some(
        [vec![edit::replace(target, format!("{} {name}", variable.base_type()?))], edit::after(statement, upload)]
            .concat(),
    )
}

fn load(variable: Variable, uses: &[Node]) -> Option<Vec<Edit>> {
    // A loop's condition would go on testing the first copy.
    let (first, symbol) = (uses[0], variable.name.text());
    let statement = first.statement().filter(|it| !it.is_loop())?;
    let download = |name: &str| checked(format!("cudaMemcpyFromSymbol(&{name}, {symbol}, sizeof({name}))"), first);
    let receiver = first
        .parent()
        .filter(|_| first.role() == "value")
        .and_then(|it| Variable::declared_by(it.field("declarator")?));
    let is_alike = |it: &Variable| {
        it.is_alone() && it.depth() == 0 && it.base_type() == variable.base_type() && !it.is_marked("const")
    };
    if let Some(receiver) = receiver.filter(is_alike) {
        let without_value = edit::splice(first, receiver.name.range().end..first.range().end, "");
        return Some([vec![without_value], edit::after(statement, download(receiver.name.text()))].concat());
    }
    let name = host_name(first)?;
    let extents: Option<String> =
        variable.layers("array_declarator").map(|it| Some(format!("[{}]", it.field("size")?.text()))).collect();
    let mut edits =
        edit::around(statement, &[format!("{} {name}{};", variable.base_type()?, extents?), download(&name)], &[]);
    edits.extend(uses.iter().map(|&it| edit::replace(it, &name)));
    Some(edits)
}

fn host_name(symbol: Node) -> Option<String> {
    names::fresh_name(&[&format!("h_{}", symbol.text()), &format!("{}_on_host", symbol.text())], symbol)
}

/// Whether it, or an element or a member of it, is assigned or has its address taken.
fn is_changed(name: Node) -> bool {
    let is_part = |it: &Node| {
        it.role() == "argument"
            && it.parent().is_some_and(|it| it.is("subscript_expression") || it.is("field_expression"))
    };
    let whole = name.ancestors().find(|it| !is_part(it));
    whole.is_some_and(|it| {
        names::is_assigned(it) || it.parent().is_some_and(|it| it.is("pointer_expression") || it.operator() == ">>")
    })
}
