//! Calls and launches in a syntax tree, and what the runtime's functions take where.

use super::syntax::{Node, Program, is_name, is_same_code};
use crate::program::Line;

#[derive(Clone)]
pub struct Call<'a> {
    pub node: Node<'a>,
    /// With any template arguments.
    pub callee: Node<'a>,
    pub arguments: Vec<Node<'a>>,
    /// What a launch has between `<<<` and `>>>`. Empty for any other call.
    pub shape: Vec<Node<'a>>,
}

impl<'a> Call<'a> {
    pub fn of(node: Node<'a>) -> Option<Self> {
        if !node.is("call_expression") {
            return None;
        }
        let shape = node.children().filter(|it| it.is("kernel_call_syntax")).flat_map(Node::children).collect();
        let arguments = node.field("arguments")?.children().collect();
        Some(Self { node, callee: node.field("function")?, arguments, shape })
    }

    /// Outermost first, so a macro such as `CHECK` comes before the call that it checks.
    pub fn at(program: &'a Program<'a>, line: Line) -> impl Iterator<Item = Self> {
        program.at(line).into_iter().filter_map(Self::of)
    }

    pub fn launch_at(program: &'a Program<'a>, line: Line) -> Option<Self> {
        Self::at(program, line).find(Self::is_launch)
    }

    pub fn within(node: Node<'a>) -> impl Iterator<Item = Self> {
        node.descendants().filter_map(Self::of)
    }

    /// With no namespace, object or template arguments.
    pub fn name(&self) -> &'a str {
        let path = self.callee.text().split('<').next().unwrap_or_default();
        path.rsplit([':', '.', '>']).next().unwrap_or_default().trim()
    }

    pub fn argument(&self, position: usize) -> Option<Node<'a>> {
        self.arguments.get(position).copied()
    }

    pub fn is_launch(&self) -> bool {
        self.shape.len() >= 2
    }

    pub fn is_of_runtime(&self) -> bool {
        self.name().strip_prefix("cuda").is_some_and(|rest| rest.starts_with(char::is_uppercase))
    }

    /// The arguments that count bytes.
    pub fn sizes(&self) -> Vec<Node<'a>> {
        let positions: &[usize] = match self.name().trim_end_matches("Async") {
            "malloc" => &[0],
            "cudaMalloc" | "cudaMallocManaged" | "cudaMallocHost" | "cudaHostAlloc" | "cudaHostRegister" => &[1],
            "calloc" | "realloc" | "cudaMemPrefetch" => &[1],
            "cudaMemcpy" | "cudaMemcpyToSymbol" | "cudaMemcpyFromSymbol" | "cudaMemset" | "cudaMallocPitch" => &[2],
            "memcpy" | "memmove" | "memset" => &[2],
            "cudaMemset2D" => &[1, 3],
            "cudaMemcpy2D" => &[1, 3, 4],
            _ => &[],
        };
        positions.iter().filter_map(|&position| self.argument(position)).collect()
    }

    pub fn is_allocation(&self) -> bool {
        self.name().starts_with("cudaMalloc") || ["cudaHostAlloc", "malloc", "calloc"].contains(&self.name())
    }

    /// The pointer that it allocates, or that it takes first.
    pub fn pointer(&self) -> Option<&'a str> {
        if !self.is_allocation() {
            return Some(self.argument(0)?.bare().text());
        } else if self.is_of_runtime() {
            let address = self.argument(0)?.bare();
            return Some(address.field("argument").filter(|_| address.operator() == "&")?.bare().text());
        }
        let holder = self.node.ancestors().find(|it| it.is("init_declarator") || it.is("assignment_expression"))?;
        holder.field("left").or_else(|| holder.descendants().find(|it| it.is("identifier"))).map(Node::text)
    }

    pub fn allocates(&self, pointer: &str) -> bool {
        self.is_allocation() && self.pointer().is_some_and(|own| is_same_code(own, pointer))
    }

    pub fn is_free(&self) -> bool {
        self.name().starts_with("cudaFree") || self.name() == "free"
    }

    /// The stream that it names, unless that is the default one.
    pub fn stream(&self) -> Option<Node<'a>> {
        let stream = match self.name() {
            _ if self.is_launch() => *self.shape.get(3)?,
            "cudaLaunchHostFunc" | "cudaStreamAddCallback" => self.argument(0)?,
            "cudaGraphLaunch" | "cudaEventRecord" | "cudaFreeAsync" => self.argument(1)?,
            "cudaMallocAsync" => self.argument(2)?,
            "cudaMemsetAsync" => self.argument(3)?,
            "cudaMemcpyAsync" => self.argument(4)?,
            "cudaMemcpyToSymbolAsync" | "cudaMemcpyFromSymbolAsync" => self.argument(5)?,
            "cudaMemcpy2DAsync" => self.argument(7)?,
            _ => return None,
        };
        (!is_null(stream)).then_some(stream)
    }

    /// The call that it passes on, if it is a macro or a function such as `CHECK`.
    pub fn checked_call(&self) -> Option<Self> {
        let [only] = self.arguments[..] else { return None };
        Self::of(only).filter(|inner| inner.is_of_runtime() && !self.is_of_runtime() && is_name(self.callee.text()))
    }
}

pub fn is_null(value: Node) -> bool {
    ["0", "NULL", "nullptr"].contains(&value.bare().text())
}

/// A statement that makes a call of the runtime, checked as the function at `place` checks its others.
pub fn checked(call: String, place: Node) -> String {
    let is_statement = |call: &Call| call.node.parent().is_some_and(|it| it.is("expression_statement"));
    let mut calls = place.function().into_iter().flat_map(Call::within).filter(is_statement);
    match calls.find(|it| it.checked_call().is_some()) {
        Some(check) => format!("{}({call});", check.name()),
        None => format!("{call};"),
    }
}
