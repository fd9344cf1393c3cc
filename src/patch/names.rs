//! What a name stands for, as far as syntax shows: its declaration, its type, where its value comes from, and that
//! value if it is a constant. These are guesses, which only a run confirms.

use super::syntax::{Node, is_name, is_same_code};
use crate::toolchain::code;

const MAX_ORIGINS: usize = 32;
/// Of operators and names, in evaluating a constant.
const MAX_DEPTH: u32 = 12;

/// A variable, a parameter, or a macro for a number.
#[derive(Clone, Copy, PartialEq)]
pub struct Variable<'a> {
    pub name: Node<'a>,
    /// With its stars, its extents and its initial value.
    pub declarator: Node<'a>,
    pub declaration: Node<'a>,
}

impl<'a> Variable<'a> {
    /// The one that `name` means at `place`.
    pub fn named(name: &str, place: Node<'a>) -> Option<Self> {
        let declared = |node: Node<'a>| if node.text() == name { Self::declared_by(node) } else { None };
        let is_visible = |it: &Self| it.scope().contains(place) && !place.precedes(it.name);
        let in_file = place.ancestors().last()?.descendants().rev().filter_map(declared).find(is_visible);
        let is_in_header = |it: &Self| it.name.file != place.file && it.is_global();
        in_file.or_else(|| place.program.nodes().filter_map(declared).find(is_in_header))
    }

    /// The one that an expression is, if it is only a name.
    pub fn of(expression: Node<'a>) -> Option<Self> {
        let name = expression.bare().text();
        is_name(name).then(|| Self::named(name, expression))?
    }

    pub fn declared_by(name: Node<'a>) -> Option<Self> {
        let is_declarator =
            |node: &Node| node.role() == "declarator" || node.parent().is_some_and(|it| it.is("reference_declarator"));
        if !name.is("identifier") && !name.is("field_identifier") {
            return None;
        }
        let declarator = name.ancestors().take_while(is_declarator).last()?;
        let declaration = declarator.parent().filter(|it| it.kind().ends_with("declaration") || it.is_loop())?;
        Some(Self { name, declarator, declaration })
    }

    pub fn scope(self) -> Node<'a> {
        let is_scope = |node: &Node| {
            let kinds = ["compound_statement", "function_definition", "lambda_expression", "field_declaration_list"];
            // A prototype's parameters end with it.
            let is_prototype = *node != self.declaration && node.kind().ends_with("declaration");
            kinds.contains(&node.kind()) || node.is_loop() || is_prototype || node.parent().is_none()
        };
        self.declaration.ancestors().find(is_scope).unwrap_or(self.declaration)
    }

    pub fn is_global(self) -> bool {
        self.scope().parent().is_none()
    }

    pub fn is_parameter(self) -> bool {
        self.declaration.kind().contains("parameter")
    }

    /// Whether a word such as `const` or `__shared__` is in its declaration, or that is a `define`.
    pub fn is_marked(self, word: &str) -> bool {
        let first = self.declaration.field("declarator").unwrap_or(self.declarator);
        let head = self.name.code().get(self.declaration.range().start..first.range().start);
        head.is_some_and(|head| code::has_word(head, word))
    }

    pub fn is_alone(self) -> bool {
        self.declaration.children().filter(|node| node.role() == "declarator").count() == 1
    }

    /// Its type, less qualifiers, stars and extents.
    pub fn base_type(self) -> Option<&'a str> {
        self.declaration.field("type").map(Node::text).filter(|&name| name != "auto" && name != "void")
    }

    /// Those of its declarators that are of this kind, such as `array_declarator`, innermost first.
    pub fn layers(self, kind: &'a str) -> impl Iterator<Item = Node<'a>> {
        self.name.ancestors().take_while(move |&node| node != self.declaration).filter(move |node| node.is(kind))
    }

    /// How many stars and extents it has.
    pub fn depth(self) -> usize {
        self.layers("pointer_declarator").chain(self.layers("array_declarator")).count()
    }

    /// An expression or a list. `dim3 grid(a, b)` reads as a function, and its parameters are given.
    pub fn initial_value(self) -> Option<Node<'a>> {
        self.declarator.field("value").or(self.declarator.field("parameters"))
    }

    /// The other places in its scope that have its name.
    pub fn uses(self) -> impl Iterator<Item = Node<'a>> {
        let is_use =
            move |node: &Node| node.is("identifier") && node.text() == self.name.text() && self.name.precedes(*node);
        self.scope().descendants().filter(is_use)
    }

    /// What it was last given before `place`, by the order of the text.
    pub fn value_at(self, place: Node<'a>) -> Option<Node<'a>> {
        let assigned =
            |name: Node<'a>| name.parent().filter(|it| is_assigned(name) && it.operator() == "=")?.field("right");
        self.uses().filter_map(assigned).filter(|value| value.precedes(place)).last().or(self.initial_value())
    }
}

/// Whether an expression is the target of an assignment, an increment or a decrement.
pub fn is_assigned(node: Node) -> bool {
    node.parent()
        .is_some_and(|it| it.is("update_expression") || (it.is("assignment_expression") && node.role() == "left"))
}

pub fn variables_in<'a>(expression: Node<'a>) -> impl Iterator<Item = Variable<'a>> {
    let names = expression.descendants().filter(|node| node.is("identifier") || node.is("type_identifier"));
    names.filter(|node| !node.ancestors().any(|it| it.is("sizeof_expression"))).filter_map(Variable::of)
}

/// An expression, and the values of the variables that go into it, nearest first.
pub fn origins(expression: Node) -> Vec<Node> {
    let (mut found, mut next) = (vec![expression], 0);
    while let Some(&node) = found.get(next) {
        for value in variables_in(node).take(MAX_ORIGINS).filter_map(|it| it.value_at(node)) {
            if !found.contains(&value) && found.len() < MAX_ORIGINS {
                found.push(value);
            }
        }
        next += 1;
    }
    found
}

/// Every part of those.
pub fn parts_of_origins(expression: Node) -> impl Iterator<Item = Node> {
    origins(expression).into_iter().flat_map(Node::descendants)
}

/// Follows names to the expression that gives their value.
pub fn definition<'a>(expression: Node<'a>) -> Node<'a> {
    let value = |&node: &Node<'a>| Some(Variable::of(node)?.value_at(node)?.bare());
    std::iter::successors(Some(expression.bare()), value).take(MAX_DEPTH as usize).last().unwrap_or(expression)
}

/// The extents of a grid or a block, where each is written: those of a `dim3`, or else the one number.
pub fn extents(shape: Node) -> Vec<Node> {
    let value = definition(shape);
    let list = value.field("arguments").filter(|_| value.text().starts_with("dim3")).unwrap_or(value);
    let is_list = list.kind().ends_with("_list");
    let mut extents = if is_list { Vec::from_iter(list.children()) } else { vec![shape] };
    let uses = Vec::from_iter(Variable::of(shape).into_iter().flat_map(Variable::uses).filter(|it| it.precedes(shape)));
    for (axis, name) in AXES.into_iter().enumerate() {
        let members =
            uses.iter().filter_map(|it| it.parent()).filter(|it| it.field("field").is_some_and(|it| it.text() == name));
        if let Some(value) =
            members.filter(|&it| is_assigned(it)).filter_map(|it| it.parent()?.field("right")).next_back()
        {
            extents.splice(axis.min(extents.len())..(axis + 1).min(extents.len()), [value]);
        }
    }
    extents
}

pub const AXES: [&str; 3] = ["x", "y", "z"];

pub fn constant(expression: Node) -> Option<i64> {
    evaluate(expression, MAX_DEPTH)
}

fn evaluate(expression: Node, depth: u32) -> Option<i64> {
    let (node, depth) = (expression.bare(), depth.checked_sub(1)?);
    match node.kind() {
        "number_literal" => node.text().trim_end_matches(['u', 'U', 'l', 'L']).parse().ok(),
        "binary_expression" => {
            let (left, right) = node.operands()?;
            let (left, right) = (evaluate(left, depth)?, evaluate(right, depth)?);
            match node.operator() {
                "+" => left.checked_add(right),
                "-" => left.checked_sub(right),
                "*" => left.checked_mul(right),
                "/" => left.checked_div(right),
                "<<" => left.checked_shl(right.try_into().ok()?),
                _ => None,
            }
        }
        "field_expression" => {
            let axis = AXES.iter().position(|&name| node.field("field").is_some_and(|it| it.text() == name))?;
            evaluate(*extents(node.field("argument")?).get(axis)?, depth)
        }
        _ => {
            let is_changed = |name: Node| {
                is_assigned(name)
                    || name.parent().is_some_and(|it| it.is("pointer_expression") || it.operator() == ">>")
            };
            evaluate(Variable::of(node).filter(|it| !it.uses().any(is_changed))?.initial_value()?, depth)
        }
    }
}

/// The type of what `pointer`, as code at `place`, points to.
pub fn element_type<'a>(pointer: &str, place: Node<'a>) -> Option<&'a str> {
    Variable::named(pointer, place).filter(|it| it.depth() == 1)?.base_type()
}

/// As in `sizeof(float)`.
pub fn size_of_element(pointer: &str, place: Node) -> String {
    match (element_type(pointer, place), pointer.strip_suffix(".data()")) {
        (Some(name), _) => format!("sizeof({name})"),
        (None, Some(vector)) => format!("sizeof({vector}[0])"),
        _ if Variable::named(pointer, place).is_some_and(|it| it.layers("array_declarator").count() > 1) => {
            format!("sizeof({pointer}[0][0])")
        }
        _ if pointer.contains(['+', '-']) && !pointer.contains("->") => format!("sizeof(*({pointer}))"),
        _ => format!("sizeof(*{pointer})"),
    }
}

/// The first of `wishes` that means nothing yet in the function at `place`.
pub fn fresh_name(wishes: &[&str], place: Node) -> Option<String> {
    let function = place.function()?;
    let is_free = |name: &&&str| !function.mentions(name) && Variable::named(name, place).is_none();
    wishes.iter().find(is_free).map(|&name| name.into())
}

/// Of a function's definition or declarator, without its class.
pub fn function_name<'a>(function: Node<'a>) -> Option<&'a str> {
    let declarator = function.descendants().find(|node| node.is("function_declarator"))?;
    code::words(declarator.field("declarator")?.text()).next_back()
}

pub fn parameters<'a>(function: Node<'a>) -> Vec<Node<'a>> {
    let list = function.descendants().find(|node| node.is("parameter_list"));
    list.into_iter().flat_map(Node::children).collect()
}

pub fn is_same(a: Node, b: Node) -> bool {
    is_same_code(a.bare().text(), b.bare().text())
}
